"""Samples for the overloads that no OpInfo calls."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import ALL_DTYPES, Make, Sample, sample


def pairs_of_dtypes(make: Make) -> Iterator[Sample]:
    for dtype in (torch.float32, torch.bool, torch.complex64):
        yield sample(make(2, 3), make(3, dtype=dtype))


def copies(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 3), make(2, 3))
    yield sample(make(2, 3), make(3, dtype=torch.uint8))
    yield sample(make(2, 0), make())


def casts(make: Make) -> Iterator[Sample]:
    for dtype in (None, *ALL_DTYPES):
        yield sample(make(2, 3, low=0), dtype=dtype)


def dims(make: Make) -> Iterator[Sample]:
    for dim in (0, 1, -1):
        yield sample(make(2, 0, 3), dim)


def repeats(make: Make) -> Iterator[Sample]:
    for counts in ([0, 2, 0, 0, 3, 1, 0], [4], [0, 0], []):
        yield sample(torch.tensor(counts, dtype=make.dtype))
        yield sample(torch.tensor(counts, dtype=make.dtype), output_size=sum(counts))
