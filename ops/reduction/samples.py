"""Samples for the overloads and the corners that no OpInfo reaches."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample


def unbiased_or_not(make: Make) -> Iterator[Sample]:
    for unbiased in (True, False):
        yield sample(make(3, 4), unbiased)
        yield sample(make(3, 4, 2), [0, 2], unbiased, True)
        yield sample(make(3, 1), [1], unbiased)


def long_rows(make: Make) -> Iterator[Sample]:
    for length in (2, 33, 1000):
        yield sample(make(2, length, low=0, high=2), 1)


def long_columns(make: Make) -> Iterator[Sample]:
    yield sample(make(200_000, 2, low=1000, high=1001), 0)


def products_that_regrouping_breaks(make: Make) -> Iterator[Sample]:
    huge = torch.finfo(make.dtype).max / 2
    yield sample(torch.tensor([0, *[huge] * 20], dtype=make.dtype), 0)
    yield sample(torch.tensor([huge, 1 / huge, 1 / huge, huge, huge], dtype=make.dtype), 0)


def far_apart(make: Make) -> Iterator[Sample]:
    yield sample(torch.tensor([-math.inf, -math.inf, -1000, -1001, 0, 1000, 1000, math.inf, 1], dtype=make.dtype), 0)


def norms(make: Make) -> Iterator[Sample]:
    for order in (None, 0, 1, 3):
        yield sample(make(3, 4), order, [1], True)
        yield sample(make(3, 4), order, [0], False, dtype=torch.promote_types(make.dtype, torch.float64))
        yield sample(make(3, 4), order, dtype=make.dtype)
    yield sample(make(3, 4), 3)


def matrix_dims(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 3, 4), [0, 2], True)
    yield sample(make(2, 3, 4), [1], False)


def spacings(make: Make) -> Iterator[Sample]:
    coordinates = [torch.tensor(x, dtype=make.dtype) for x in ([0, 1, 3, 7, 8], [-2, 0, 1, 5])]
    for edge_order in (1, 2):
        yield sample(make(5, 4), spacing=coordinates, edge_order=edge_order)
        yield sample(make(4, 5), spacing=coordinates, dim=[1, 0], edge_order=edge_order)
        yield sample(make(4, 5), spacing=0.5, dim=[-1], edge_order=edge_order)
        yield sample(make(4, 5), dim=[1, 0], edge_order=edge_order)


def segments(make: Make) -> Iterator[Sample]:
    for reduction in ("sum", "mean", "prod", "max", "min"):
        yield sample(make(6, 2), reduction, lengths=torch.tensor([2, 0, 3, 1, 0], dtype=torch.int32))
        yield sample(make(6), reduction, offsets=torch.tensor([1, 1, 4, 5]))


def float_boundaries(make: Make) -> Iterator[Sample]:
    info = torch.finfo(make.dtype)
    values = [0.0, 1, 1 - info.eps / 2, 1.5, info.tiny, info.tiny / 4, info.tiny * (1 - info.eps), info.max, math.inf]
    column = torch.tensor(values, dtype=torch.float64).to(make.dtype).unsqueeze(1)
    yield sample(torch.cat([column, -column]), 1)
