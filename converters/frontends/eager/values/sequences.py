"""Sequences whose length only the run can tell. A rewritten `for` rolls them into a Loop; anyone else who iterates over
one needs its length, which is a site."""

from __future__ import annotations

import dataclasses
import dis
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from atenforge.converters.frontends.eager.values.scalars import TracedInt, TracedScalar, compute, forced

_UNPACK_SEQUENCE = dis.opmap["UNPACK_SEQUENCE"]


@dataclasses.dataclass
class Indexed:
    """`item` takes an index from 0 to below `length`, plain or traced."""

    length: Any
    item: Callable[[Any], Any]
    # A plain bound on the length, where `item` is better given plain indices.
    limit: int | None = None

    def __len__(self) -> int:
        return int(forced(self.length))

    def __iter__(self) -> Iterator[Any]:
        return self.items(sys._getframe(1))

    def __getitem__(self, index: Any) -> Any:
        return self.sliced(index) if isinstance(index, slice) else self.item(position(index, self.length))

    def items(self, caller: FrameType) -> Iterator[Any]:
        """`a, b = ...` says how many items there are. Any other caller has to ask."""
        instruction, count = caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]
        if instruction != _UNPACK_SEQUENCE or not isinstance(self.length, TracedInt):
            return map(self.item, range(len(self)))
        if not self.length.trace.sites.expect(self.length == count):
            raise ValueError(f"{self.length.example} values are unpacked into {count}")
        return map(self.item, range(count))

    def reversed(self) -> Indexed:
        return Indexed(self.length, lambda i: self.item(self.length - 1 - i))

    def sliced(self, bounds: slice) -> Indexed:
        indices = slice_indices(bounds, self.length)
        return Indexed(indices.length, lambda i: self.item(indices.item(i)))


class Once(Indexed):
    """What `zip`, `enumerate` and `reversed` give: an iterator, which can be used up."""

    _iterator: Iterator[Any] | None = None

    @property
    def is_started(self) -> bool:
        return self._iterator is not None

    def __iter__(self) -> Iterator[Any]:
        self._iterator = self._iterator or self.items(sys._getframe(1))
        return self._iterator

    def __next__(self) -> Any:
        return next(iter(self))

    def use_up(self) -> None:
        self._iterator = iter(())


def traced_range(start: Any, stop: Any, step: Any = 1) -> Indexed:
    if isinstance(step, TracedScalar):
        step.trace.sites.expect(step != 0)
        sign = 2 * compute(int, step > 0) - 1
    else:
        sign = 1 if range(0, 0, step).step > 0 else -1
    # As CPython counts: the distance over the step, rounded away from zero.
    length = compute(max, (sign * (stop - start) + sign * step - 1) // (sign * step), 0)
    return Indexed(length, lambda i: start + i * step)


def position(index: Any, length: Any) -> Any:
    """An index counted from the front. The run fails where Python would raise an IndexError."""
    index = index + length * compute(int, index < 0)
    in_range = (index >= 0) & (index < length)
    if not (in_range.trace.sites.expect(in_range) if isinstance(in_range, TracedScalar) else in_range):
        raise IndexError("index out of range")
    return index


def slice_indices(bounds: slice, length: Any) -> Indexed:
    """`range(*bounds.indices(length))`."""
    step = 1 if bounds.step is None else forced(bounds.step)
    lowest, highest = (0, length) if step > 0 else (-1, length - 1)

    def clamped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        return compute(min, compute(max, bound + length * compute(int, bound < 0), lowest), highest)

    first, last = (lowest, highest) if step > 0 else (highest, lowest)
    return traced_range(clamped(bounds.start, first), clamped(bounds.stop, last), step)
