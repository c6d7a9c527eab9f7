"""Samples at the values where a result jumps. Random ones never land there, so they can't tell `<` from `<=`."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import torch

from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Make, Sample

# The default subset runs this many of a case's samples in every dtype.
ALWAYS_RUN = 4


def around(dtype: torch.dtype, *points: float) -> torch.Tensor:
    """A vector of each point as `dtype` rounds it, between the two nearest values that `dtype` has."""
    at = torch.tensor(points, dtype=dtype)
    if dtype.is_floating_point:
        below, above = (at.nextafter(torch.full_like(at, end)) for end in (-math.inf, math.inf))
    else:
        below, above = at - 1, at + 1
    return torch.stack([below, at, above], 1).flatten()


def at_thresholds(
    name: str,
    op: Callable[..., Any],
    samples: Callable[[Make], Iterable[Sample]],
    *lowerings: Callable[..., Any],
    dtypes: Collection[torch.dtype] = (torch.float32, torch.float64),
    exact: bool = False,
    **options: Any,
) -> OpCase:
    """The case `<name>.thresholds`, which is small enough that no subset leaves out a static sample of it.

    `exact` is for results that lie so near each other that the usual tolerance would take one for another.
    """

    def all_run(make: Make) -> Iterator[Sample]:
        drawn = list(samples(make))
        if len(drawn) > ALWAYS_RUN:
            raise ValueError(f"{name}: the default subset would run only {ALWAYS_RUN} of these {len(drawn)} samples")
        yield from drawn

    case = OpCase(f"{name}.thresholds", *lowerings, op=op, samples=all_run, dtypes=dtypes, **options)
    if exact:
        floats = [dtype for dtype in dtypes if dtype.is_floating_point]
        case.tolerance(dict.fromkeys(floats, (0.0, 0.0)), reason="the results of two neighbours may be neighbours too")
    return case
