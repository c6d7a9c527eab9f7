"""Samples for what the OpInfos leave out."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.conformance import Make, Sample, sample


def fractions(make: Make, rank: int) -> Iterator[Sample]:
    sizes, kernel = (9, 11, 8)[:rank], (2, 3, 2)[:rank]
    for counts in ((4, 5, 6), (1, 7, 2)):
        yield sample(make(2, 4, *sizes), kernel, counts[:rank], make(2, 4, rank, low=0, high=0.99))
    yield sample(make(4, *sizes), kernel, (3,) * rank, make(1, 4, rank, low=0, high=0.99))
