"""Samples with ties and special values, and for the overloads that no OpInfo calls."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample


def _tied(make: Make, *shape: int) -> torch.Tensor:
    """Drawn from a few values, which for floats lie at the ends of the order."""
    pool = [0, 1, 2, 3.0]
    if make.dtype.is_floating_point:
        pool = [-math.inf, -0.0, 0, 1, torch.finfo(make.dtype).max, math.inf, math.nan]
    return torch.tensor(pool, dtype=torch.float64).to(make.dtype)[make.index(*shape, high=len(pool))]


def stable_sorts(make: Make) -> Iterator[Sample]:
    for descending in (False, True):
        yield sample(_tied(make, 3, 300), stable=True, dim=1, descending=descending)
        yield sample(_tied(make, 40, 2), stable=True, dim=0, descending=descending)


def tied_topk(make: Make) -> Iterator[Sample]:
    for largest in (False, True):
        for k in (0, 1, 4, 50):
            yield sample(_tied(make, 3, 60), k, 1, largest)
        yield sample(make(2, 30), 7, 1, largest, False)
        yield sample(make(0, 4), 2, 1, largest)


def tied_rows(make: Make) -> Iterator[Sample]:
    yield sample(_tied(make, 40, 6), 1)
    yield sample(_tied(make, 1, 30), 0, True)


def repeated_rows(make: Make) -> Iterator[Sample]:
    for dim in (0, 1, -1):
        yield sample(make.index(12, 2, high=2).to(make.dtype), dim, return_inverse=True, return_counts=True)


def tied_elements(make: Make) -> Iterator[Sample]:
    yield sample(make.index(4, 5, high=3).to(make.dtype), True, True)
    yield sample(_tied(make, 4, 5), True, False)


def memberships(make: Make) -> Iterator[Sample]:
    for invert in (False, True):
        for candidates in (_tied(make, 3), _tied(make, 5, 8), make(50, low=1, high=5), make(0)):
            yield sample(_tied(make, 4, 6), candidates, invert=invert)
        yield sample(_tied(make, 9), 1, invert=invert)
        yield sample(1, _tied(make, 9), invert=invert)


def scalar_buckets(make: Make) -> Iterator[Sample]:
    for value in (2, 2.5):
        yield sample(value, torch.arange(5).to(make.dtype), right=True)
        yield sample(value, torch.arange(5).to(make.dtype), out_int32=True)


def on_the_edges(make: Make) -> Iterator[Sample]:
    for count in (7, 30, 60):
        yield sample((torch.arange(-13, 48, dtype=torch.float64) / 10).to(make.dtype), count)


def ranged_histograms(make: Make) -> Iterator[Sample]:
    yield from on_the_edges(make)
    yield sample(_tied(make, 30), 4, range=[-1.0, 1.0], weight=make(30))
    yield sample(_tied(make, 30), 3, range=[1.0, 1.0], density=True)


def point_clouds(make: Make) -> Iterator[Sample]:
    yield sample(make(20, 2), [3, 4])
    yield sample(make(20, 2), [3, 4], range=[-5.0, 5.0, 0.0, 9.0], weight=make(20, low=1), density=True)


def point_clouds_with_one_count(make: Make) -> Iterator[Sample]:
    yield sample(make(20, 2), 3, [-5.0, 5.0, 0.0, 9.0])


def point_clouds_with_edges(make: Make) -> Iterator[Sample]:
    yield sample(make(20, 2), [make(4).sort().values, make(5).sort().values], weight=make(20))
