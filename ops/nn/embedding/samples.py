"""Samples for the overloads that no OpInfo calls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch

from atenforge.conformance import Make, Sample, sample


def lookups(make: Make) -> Iterator[Sample]:
    for shape in ((), (0,), (4,), (2, 4)):
        yield sample(make(5, 3), make.index(*shape, high=5))
    yield sample(make(5, 3), make.index(4, high=5).int(), 2)


def renormed(make: Make) -> Iterator[Sample]:
    for norm_type in (1.0, 2.0, 0.5, math.inf):
        yield sample(make(5, 3), torch.tensor([[4, 0], [4, -3]]), 6.0, norm_type)
    yield sample(make(5, 3), torch.tensor([1], dtype=torch.int32), 0.5, 2.0)
    yield sample(make(5, 3), make.index(0, high=5), 0.5, 2.0)


def _bags(make: Make) -> Iterator[tuple[Any, ...]]:
    """With empty bags in the middle and at the end, repeated indices, and a bag of nothing but index 2."""
    indices, offsets = torch.tensor([0, 1, 2, 4, 4, 1, 2]), torch.tensor([0, 2, 2, 6, 7, 7])
    for mode, include_last_offset in itertools.product(range(3), (False, True)):
        yield make(5, 3), indices, offsets, False, mode, False, None, include_last_offset
    yield make(5, 3), indices.int(), offsets.int(), False, 0, False, make(7), False
    table = make(5, 3)
    table[0, 0] = table[1, 1] = table[4, 2] = math.nan
    yield table, indices, offsets, False, 2, False, None, False


def bags(make: Make) -> Iterator[Sample]:
    return itertools.starmap(sample, _bags(make))


def padded_bags(make: Make) -> Iterator[Sample]:
    for arguments, padding_idx in itertools.product(_bags(make), (-1, 2)):
        yield sample(*arguments, padding_idx)


def well_formed(resized: Sample) -> Sample | None:
    """PyTorch reads out of bounds unless there is a bag, no tensor is empty, and offsets rise within the indices."""
    tensors = resized.tensors
    if not all(x.numel() for x in tensors):
        return None
    if len(tensors) < 3 or tensors[2].is_floating_point():
        return resized
    if len(tensors[2]) == 1 and resized.argument(6, "include_last_offset"):
        return None
    tensors[2] = tensors[2].clamp(max=tensors[1].numel()).sort().values
    return resized.with_tensors(tensors)
