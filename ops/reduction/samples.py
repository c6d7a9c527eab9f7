"""Samples for the overloads and the corners that no OpInfo reaches."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.conformance import Make, Sample, sample


def unbiased_or_not(make: Make) -> Iterator[Sample]:
    for unbiased in (True, False):
        yield sample(make(3, 4), unbiased)
        yield sample(make(3, 4, 2), [0, 2], unbiased, True)
        yield sample(make(3, 1), [1], unbiased)
