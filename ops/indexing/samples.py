"""Samples for the overloads and the corners that no OpInfo covers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample

Indices = list[torch.Tensor | None]
_SHAPE = (4, 5, 6, 3)


def _mask(*shape: int) -> torch.Tensor:
    return (torch.randperm(math.prod(shape)) % 2 == 0).reshape(shape)


def _selections(make: Make) -> Iterator[Indices]:
    """Indices for a tensor of `_SHAPE`. Some are negative, and some repeat."""

    def index(*shape: int) -> torch.Tensor:
        return make.index(*shape, low=-3, high=3)

    yield [index(7)]
    yield [None, index(2, 7).int()]
    yield [None, None, None, index()]
    yield [index(7), index(7)]
    yield [index(), index()]
    yield [None, index(2, 1), index(7)]
    yield [None, index(7), index(2, 1).int()]
    yield [index(2, 1, 1), index(1, 1, 7)]
    yield [index(7), None, index(2, 7)]
    yield [None, index(2, 1), None, index(7)]
    yield [None, index(), None, index(7)]
    yield [index(2, 7), index(7), index(1), index(2, 1)]
    yield [None, index(0)]
    yield [index(0), None, index(2, 1)]
    yield [_mask(4)]
    yield [_mask(*_SHAPE)]
    yield [None, _mask(5, 6)]
    yield [None, None, None, _mask(3)]
    yield [_mask(4), None, index(2)]
    yield [_mask(4, 5), None, index(7, 1)]
    yield [_mask(4), None, None, _mask(3)]
    yield [torch.zeros(4, 5, dtype=torch.bool)]


def reads(make: Make) -> Iterator[Sample]:
    for indices in _selections(make):
        yield sample(make(*_SHAPE), indices)
    yield sample(make(3, 4, 0), [make.index(2, high=3), make.index(2, high=3)])
    yield sample(make(0, 3), [torch.zeros(0, dtype=torch.bool)])


def integer_reads(make: Make) -> Iterator[Sample]:
    return itertools.islice(reads(make), 10)


def writes(make: Make) -> Iterator[Sample]:
    """PyTorch leaves open which of two writes to one position wins, so there they write the same value."""
    for indices in _selections(make):
        values = torch.ops.aten.index(make(*_SHAPE), indices)
        yield sample(make(*_SHAPE), indices, values)
        yield sample(make(*_SHAPE), indices, make())
        yield sample(make(*_SHAPE), indices, make(*values.shape), True)
        yield sample(make(*_SHAPE), indices, make(*values.shape[-1:]), True)
    yield sample(make(*_SHAPE), [None, _mask(5)], make(1, 6, 1))
    yield sample(make(*_SHAPE), [None, _mask(5, 6)], make(4, 1, 3))


def integer_writes(make: Make) -> Iterator[Sample]:
    return itertools.islice(writes(make), 16)


def scalar_scatters(make: Make) -> Iterator[Sample]:
    for reduce in ("add", "multiply"):
        yield sample(make(3, 4), 1, make.index(2, 5, high=4), 2, reduce=reduce)


def scatters_of_nan(make: Make) -> Iterator[Sample]:
    index = torch.tensor([0, 0, 1, 1, 2, 3])
    x = torch.tensor([1, 2, math.nan, -math.inf, math.nan, 3], dtype=make.dtype)
    source = torch.tensor([math.nan, 5, 5, math.nan, 4, math.inf], dtype=make.dtype)
    for reduce, include_self in itertools.product(("amax", "amin", "sum", "prod", "mean"), (True, False)):
        yield sample(x, 0, index, source, reduce, include_self=include_self)


def slice_writes(make: Make) -> Iterator[Sample]:
    for dim, start, end, step in ((0, None, None, 1), (1, -4, -2, 1), (1, 2, 99, 1), (-1, 4, 2, 1), (0, -9, None, 2)):
        x = make(5, 7)
        yield sample(x, torch.ops.aten.slice(make(5, 7), dim, start, end, step), dim, start, end, step)


def windows(make: Make) -> Iterator[Sample]:
    """That overlap, touch, and leave gaps."""
    for step in (1, 3, 4):
        yield sample(make(2, 11, 5), 1, 3, step)
