"""Comprehensions, as loops and branches that append to a list. Their parts pass on *raw* items, which may be Runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from atenforge.converters.engine.control.runs import Run
from atenforge.converters.frontends.eager.runtime.branches import choose, truth
from atenforge.converters.frontends.eager.runtime.loops import as_indexed, for_
from atenforge.converters.frontends.eager.trace import Trace, current
from atenforge.converters.frontends.eager.values.lists import TracedList, raw_items


def list_(raw: Iterable[Any]) -> list[Any]:
    trace = current()
    return list(raw) if trace is None else TracedList.of(trace, raw)


def each(iterable: Any, results: Callable[[Iterable[Any]], Iterable[Iterable[Any]]]) -> Iterable[Any]:
    """`results` gives the raw items that come of each of its argument's."""
    if (sequence := as_indexed(iterable)) is None:
        return itertools.chain.from_iterable(results(iterable))
    collected = list_(())
    for_(sequence, lambda item: collected.extend(itertools.chain.from_iterable(results([item]))), None, ())
    return raw_items(collected)


def when(test: Any, items: Callable[[], Iterable[Any]]) -> Iterable[Any]:
    if type(condition := truth(test)) is bool:
        return items() if condition else ()
    return raw_items(choose(condition, lambda: list_(items()), lambda: list_(())))


def collected(iterable: Any) -> list[Any]:
    """`list(iterable)`."""
    if isinstance(iterable, Stream):
        return list_(iterable.raw)
    if isinstance(iterable, TracedList):
        return list_(raw_items(iterable))
    if isinstance(iterable, torch.Tensor) and as_indexed(iterable) is not None:
        return list_(raw_items(iterable.unbind(0)))
    return list_(each(iterable, lambda items: ([item] for item in items)))


def spread(*iterables: Any) -> list[Any]:
    return list_(item for iterable in iterables for item in raw_items(collected(iterable)))


def generator(raw: Iterable[Any]) -> Iterator[Any]:
    trace = current()
    return (item for item in raw) if trace is None else Stream(trace, raw)


class Stream:
    """A generator expression. `list`, `sum` and their like take its raw items, and anyone else has to count a Run's."""

    def __init__(self, trace: Trace, raw: Iterable[Any]) -> None:
        self.raw = iter(raw)
        self._items = (
            x for item in self.raw for x in (TracedList.of(trace, [item]) if isinstance(item, Run) else [item])
        )

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Any:
        return next(self._items)
