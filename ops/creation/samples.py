"""Samples for the overloads and arguments that no OpInfo covers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from atenforge.conformance import Make, Sample, sample


def fills(make: Make) -> Iterator[Sample]:
    for shape in ((), (2, 3), (2, 0)):
        yield sample(make(*shape), make())


def inferred_fills(make: Make) -> Iterator[Sample]:
    for value in (True, 2**40 + 1, -2.5, 1 + 2j):
        yield sample([2, 3], value)


def ranges(make: Make) -> Iterator[Sample]:
    for dtype in (None, make.dtype):
        yield sample(2, 9, dtype=dtype)
        yield sample(9, 2, -3, dtype=dtype)
        yield sample(4, 4, 2, dtype=dtype)
        yield sample(1.5, 9.25, 2.5, dtype=dtype)
        yield sample(0, 7.5, 2, dtype=dtype)
    yield sample(2**53 + 1, 2**53 + 8, 3)


def inclusive_ranges(make: Make) -> Iterator[Sample]:
    for start, end, step in ((2, 8, 2), (9, 2, -3), (4, 4, 1), (1.5, 9, 2.5)):
        yield sample(start, end, step, dtype=make.dtype)


def dims(make: Make) -> Iterator[Sample]:
    for dim in (0, 1, -1):
        yield sample(make(2, 0, 3), dim)


def scalars(value: complex) -> Callable[[Make], Iterator[Sample]]:
    return lambda make: iter([sample(value), sample(value, dtype=make.dtype)])


def ends(op: Any, make: Make) -> Iterator[Sample]:
    """For an overload of `linspace` or `logspace` whose name says which ends are tensors."""
    kinds = str(op).rpartition(".")[2].split("_")
    start, end = (make(low=-2, high=2) if kind == "Tensor" else 1.5 for kind in kinds)
    yield from (sample(start, end, steps, dtype=make.dtype) for steps in (1, 6))
