"""Samples for the overloads that no OpInfo calls."""

from __future__ import annotations

import math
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


def single_elements(make: Make) -> Iterator[Sample]:
    yield sample(make(1, 1, low=1))
    yield sample(torch.zeros((), dtype=make.dtype))


def diagonal_fills(make: Make) -> Iterator[Sample]:
    for shape in ((3, 5), (9, 3), (4, 3), (3, 3, 3), (0, 2)):
        for wrap in (False, True):
            yield sample(make(*shape), 1, wrap)


def resizes(make: Make) -> Iterator[Sample]:
    for old, new in (((4, 5), [2, 3]), ((4, 5), []), ((2, 3), [4, 2]), ((0,), [3]), ((3,), [2, 0])):
        yield sample(make(*old), new)


def sections(make: Make) -> Iterator[Sample]:
    for at in (4, 9, [5, 2, 99], [-5, -1], torch.tensor([-5, 3, 99]), torch.tensor(3)):
        yield sample(make(2, 7), at, 1)


def uneven_chunks(make: Make) -> Iterator[Sample]:
    for size, chunks in ((7, 2), (6, 4), (5, 4), (2, 5), (0, 3)):
        yield sample(make(size, 3), chunks)


def bit_patterns(make: Make) -> Iterator[Sample]:
    """Random bytes, and the numbers at which a float's encoding changes its kind."""
    real = make.dtype.to_real()
    x = torch.randint(2 if real == torch.bool else 256, (6, 64 * real.itemsize), dtype=torch.uint8).view(real)
    if real.is_floating_point:
        info = torch.finfo(real)
        edges = [0, info.tiny * info.eps, info.tiny * (1 - info.eps), info.tiny, 2 * info.tiny, 1 - info.eps / 2, 1]
        x = x.nan_to_num(0)
        x[0, :9] = torch.tensor([*edges, info.max, math.inf], dtype=real)
        x[1] = -x[0]
    for dtype in ALL_DTYPES:
        if dtype != torch.bool or make.dtype == torch.bool:  # A bool of any other byte than 0 or 1 is undefined.
            yield sample(x.view(make.dtype), dtype)
        if dtype.itemsize == make.dtype.itemsize and dtype != torch.bool:
            yield sample(make(), dtype)
