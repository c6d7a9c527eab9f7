"""Bounds on the lists, tuples, dicts and strings that a graph builds, as a few nodes can make one of any size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from atenforge.converters.errors import ExportError

MAX_DEPTH = 32
# Items and characters. What a value holds twice counts twice, since whatever walks it meets it twice.
MAX_ITEMS = 2**20
MAX_TOTAL_ITEMS = 2**24

_SIZED = (list, tuple, dict, str)


def require_size(items: int) -> None:
    if items > MAX_ITEMS:
        raise ExportError(f"a list, tuple, dict or string holds more than {MAX_ITEMS} items, which is the limit")


def require_bounded(values: Sequence[Any]) -> None:
    """The values count together, as one node may join them."""
    measured: dict[tuple[int, int], int] = {}

    def size(value: Any, depth: int) -> int:
        if isinstance(value, str):
            return len(value)
        if depth > MAX_DEPTH:
            raise ExportError(f"lists, tuples and dicts nest more than {MAX_DEPTH} deep, which is the limit")
        if (key := (id(value), depth)) not in measured:
            items, count = value.values() if isinstance(value, dict) else value, len(value)
            if any(issubclass(kind, _SIZED) for kind in set(map(type, items))):
                count += sum(size(item, depth + 1) for item in items if isinstance(item, _SIZED))
            require_size(count)
            measured[key] = count
        return measured[key]

    require_size(sum(size(value, 1) for value in values if isinstance(value, _SIZED)))


class Budget:
    """Counts the items that a graph's nodes make in all."""

    def __init__(self) -> None:
        self._lengths: dict[int, int] = {}  # By id. One that is used again belonged to a value that has been freed.
        self._total = 0

    def charge(self, values: Sequence[Any]) -> None:
        for value in values:
            if isinstance(value, _SIZED):
                self._total += len(value) - self._lengths.get(id(value), 0)
                self._lengths[id(value)] = len(value)
        if self._total > MAX_TOTAL_ITEMS:
            raise ExportError(f"the graph's lists and strings hold more than {MAX_TOTAL_ITEMS} items in all, the limit")
