"""Samples for the overloads that no OpInfo calls."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.conformance import Make, Sample, sample


def lookups(make: Make) -> Iterator[Sample]:
    for shape in ((), (0,), (4,), (2, 4)):
        yield sample(make(5, 3), make.index(*shape, high=5))
    yield sample(make(5, 3), make.index(4, high=5).int(), 2)
