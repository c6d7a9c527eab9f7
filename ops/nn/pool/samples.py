"""Samples for what the OpInfos leave out."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch.nn import functional

from atenforge.conformance import Make, Sample, sample


def fractions(make: Make, rank: int) -> Iterator[Sample]:
    sizes, kernel = (9, 11, 8)[:rank], (2, 3, 2)[:rank]
    for counts in ((4, 5, 6), (1, 7, 2)):
        yield sample(make(2, 4, *sizes), kernel, counts[:rank], make(2, 4, rank, low=0, high=0.99))
    yield sample(make(4, *sizes), kernel, (3,) * rank, make(1, 4, rank, low=0, high=0.99))


def _ceil_modes(rank: int) -> Iterator[tuple[tuple[int, ...], ...]]:
    """Sizes, kernel, stride and padding, such that the last window overhangs, fits, or would start in the padding."""
    for row in (
        ((6, 8, 7), (3, 3, 3), (2, 2, 2), (1, 1, 1)),
        ((5, 7, 4), (2, 2, 2), (2, 3, 3), (1, 1, 0)),
        ((9, 4, 10), (4, 1, 5), (3, 2, 4), (2, 0, 1)),
    ):
        yield tuple(column[:rank] for column in row)


def averages(make: Make, rank: int) -> Iterator[Sample]:
    for sizes, *window in _ceil_modes(rank):
        for count_include_pad, *override in ((True,), (False,), (True, 1), (False, -3))[: 2 if rank == 1 else 4]:
            yield sample(make(2, 3, *sizes), *window, True, count_include_pad, *override)


def maxima(make: Make, rank: int) -> Iterator[Sample]:
    lowest = -math.inf if make.dtype.is_floating_point else torch.iinfo(make.dtype).min
    for sizes, *window in _ceil_modes(rank):
        for dilation in (1, 2):
            x = make(2, 3, *sizes)
            yield sample(x, *window, (dilation,) * rank, True)
            yield sample(x.masked_fill(x < 7, lowest), *window, (dilation,) * rank, True)
            yield sample(x.clamp(max=1), *window, (dilation,) * rank, False)


def without_empty_windows(call: Sample) -> Sample | None:
    """A window that holds only padding has an index outside the image, to which PyTorch's backward kernel writes."""
    return call if min(call.input.shape[-2:]) > 1 else None


def negative_images(make: Make) -> Iterator[Sample]:
    for pool in (functional.max_pool2d, functional.avg_pool2d):
        for width, padding in ((1, 0), (1, 1), (4, 0)):
            yield sample(make(2, 3, 6, 7, high=-1), pool, width, padding)


def norms(make: Make, rank: int) -> Iterator[Sample]:
    for power in (1, 2, 3.5):
        yield sample(make(2, 3, *(7, 6, 5)[:rank], low=0.1, high=2), power, 3, stride=2, ceil_mode=True)
