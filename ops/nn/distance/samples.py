"""Samples for the overloads that no OpInfo calls."""

from __future__ import annotations

import math
from collections.abc import Iterator

from atenforge.conformance import Make, Sample, sample

_ORDERS = (0.0, 0.5, 1.0, 2.0, 3.0, math.inf)


def two_sets(make: Make) -> Iterator[Sample]:
    for p in _ORDERS:
        yield sample(make(2, 1, 4, 3), make(6, 5, 3), p, None)
    # One more row takes PyTorch to the matrix product.
    yield sample(make(25, 6, low=-1, high=0), make(4, 6, low=0.5, high=1), 2.0, None)


def apart(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 4, 3, low=-1, high=0), make(2, 5, 3, low=0.5, high=1))


def one_set(make: Make) -> Iterator[Sample]:
    for p in _ORDERS:
        yield sample(make(4, 3), p)
