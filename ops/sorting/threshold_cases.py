"""Values on the edge between two bins or two ranks, and one step to either side."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops import FLOATS
from atenforge.ops.sorting import histograms, searching, statistics

_EDGES = (-2, 0, 2, 4)


def _boundaries(make: Make) -> Iterator[Sample]:
    boundaries = torch.tensor([-2, 0, 2, 2, 4], dtype=make.dtype)
    yield from (sample(around(make.dtype, *_EDGES), boundaries, right=right) for right in (False, True))


def _members(make: Make) -> Iterator[Sample]:
    """Few candidates are each compared with, and many are sorted."""
    for last in (4, 80):
        yield sample(around(make.dtype, -2, 2, last), torch.arange(-2, last + 1, 2).to(make.dtype))


def _uneven_crowd(make: Make, *edges: float) -> torch.Tensor:
    """Each value a different number of times, so that two in the wrong bins can't make up for each other."""
    values = around(make.dtype, *edges)
    return values.repeat_interleave(torch.arange(1, len(values) + 1))


def _even_bins(make: Make) -> Iterator[Sample]:
    yield sample(_uneven_crowd(make, *_EDGES), 3, -2, 4)
    yield sample(_uneven_crowd(make, 0.1, 0.2, 0.3, 0.4), 3, 0.1, 0.4)


def _bins(make: Make) -> Iterator[Sample]:
    yield sample(_uneven_crowd(make, *_EDGES), torch.tensor(_EDGES, dtype=make.dtype))
    yield sample(_uneven_crowd(make, *_EDGES), 3, range=[-2.0, 4.0])
    yield sample(_uneven_crowd(make, 0.1, 0.2, 0.3, 0.4), 3, range=[0.1, 0.4])


def _ranks(make: Make) -> Iterator[Sample]:
    """Of five values, a quantile at an even number of eighths is one of them, and at an odd number lies halfway."""
    levels = around(make.dtype, *(n / 8 for n in range(9))).clamp(0, 1)
    for interpolation in ("lower", "higher", "nearest", "midpoint"):
        yield sample(torch.tensor([3, 1, 9, 27, 81], dtype=make.dtype), levels, interpolation=interpolation)


CASES = [
    at_thresholds("bucketize", torch.bucketize, _boundaries, searching.bucketize, dtypes=[*FLOATS, torch.int32]),
    at_thresholds("isin", torch.isin, _members, searching.isin),
    at_thresholds("histc", torch.histc, _even_bins, histograms.histc, dtypes=FLOATS),
    at_thresholds("histogram", torch.histogram, _bins, histograms.histogram),
    at_thresholds("quantile", torch.quantile, _ranks, statistics.quantile),
]
