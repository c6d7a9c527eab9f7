"""Sampling at the pixels' centres and edges, where the nearest pixel changes and the gradient jumps."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.slopes import with_slopes
from atenforge.conformance.spec.thresholds import at_thresholds
from atenforge.ops.nn.upsample import grids

# A smaller step would be rounded away as a coordinate becomes a position.
_STEP = 2.0**-16


def _points(mode: str, make: Make) -> Iterator[Sample]:
    """In eighths, which are whole or half pixels for 4 of them, or for 5 with their corners aligned."""
    line = (torch.arange(-16, 17)[:, None] / 8 + torch.tensor([-_STEP, 0, _STEP])).to(make.dtype)
    grid = torch.stack([line, line.flip(0)], -1)[None]
    for padding, size in (("zeros", 4), ("border", 5), ("reflection", 4), ("reflection", 5)):
        yield sample(grid, make(1, 1, size, size, low=-1, high=1), mode, padding, size == 5)


def _at(grid: torch.Tensor, image: torch.Tensor, *options: Any) -> torch.Tensor:
    return functional.grid_sample(image, grid, *options)


def _same_image(resized: Sample) -> Sample | None:
    """In another image these points are no longer exact, and rounding picks their side."""
    return resized if resized.args[0].shape[2:] == (4 + resized.args[3],) * 2 else None


CASES = [
    at_thresholds(
        f"grid_sample.{mode}", with_slopes(_at), functools.partial(_points, mode), grids.grid_sample, resize=_same_image
    )
    for mode in ("nearest", "bilinear")
]
