"""The built-in functions that count, combine or reduce the items of an iterable."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.converters.engine.control.runs import Run
from atenforge.converters.frontends.eager.overrides import construction
from atenforge.converters.frontends.eager.runtime.branches import either, truth
from atenforge.converters.frontends.eager.runtime.callees.table import Replacement, callee, replaces
from atenforge.converters.frontends.eager.runtime.comprehensions import Stream, collected
from atenforge.converters.frontends.eager.runtime.loops import as_indexed, for_
from atenforge.converters.frontends.eager.runtime.operators import is_traced
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList, is_open_list, raw_items
from atenforge.converters.frontends.eager.values.scalars import TracedScalar, as_scalar, compute
from atenforge.converters.frontends.eager.values.sequences import Indexed, Once, traced_range


@replaces(len)
def _len(trace: Trace, value: Any) -> Any:
    sequence = None if isinstance(value, Once) or is_open_list(value) else as_indexed(value)
    return value.length() if is_open_list(value) else len(value) if sequence is None else sequence.length


@replaces(range)
def _range(trace: Trace, *args: Any) -> Any:
    bounds = [trace.number(x) for x in args]
    if not any(isinstance(x, TracedScalar) for x in bounds):
        return range(*bounds)
    if not all(isinstance(x, int) for x in bounds):
        raise TypeError("range() takes integers")
    return traced_range(*[0] * (len(bounds) == 1), *bounds)


replaces(list)(lambda trace, iterable=(): collected(iterable))


@replaces(tuple)
def _tuple(trace: Trace, iterable: Any = ()) -> Any:
    if type(iterable) is tuple:
        return iterable
    items: Any = collected(iterable)
    if not is_open_list(items):
        return tuple(items)
    items.is_tuple = True
    return items


@replaces(enumerate)
def _enumerate(trace: Trace, iterable: Any, start: Any = 0) -> Any:
    if (sequence := as_indexed(iterable)) is None:
        return ((start + i, x) for i, x in enumerate(iterable)) if is_traced(start) else enumerate(iterable, start)
    return Once(sequence.length, lambda i: (start + i, sequence.item(i)), sequence.limit)


@replaces(reversed)
def _reversed(trace: Trace, sequence: Any) -> Any:
    if isinstance(sequence, torch.Tensor) or (indexed := as_indexed(sequence)) is None:
        return reversed(sequence)
    return Once(indexed.length, indexed.reversed().item)


@replaces(zip)
def _zip(trace: Trace, *iterables: Any, strict: bool = False) -> Any:
    sequences = [as_indexed(x) for x in iterables]
    plain = [x for x, sequence in zip(iterables, sequences, strict=True) if sequence is None]
    if len(plain) == len(iterables) or not all(hasattr(x, "__len__") for x in plain):
        return zip(*iterables, strict=strict)
    known = [_at_hand(x) if sequence is None else sequence for x, sequence in zip(iterables, sequences, strict=True)]
    lengths = [sequence.length for sequence in known]
    if strict and not all(trace.sites.expect(length == lengths[0]) for length in lengths):
        raise ValueError("zip() arguments have different lengths")
    limit = min((sequence.limit for sequence in known if sequence.limit is not None), default=None)
    length = limit if strict and plain else functools.reduce(functools.partial(compute, min), lengths)
    return Once(length, lambda i: tuple(sequence.item(i) for sequence in known), limit)


def _at_hand(iterable: Any) -> Indexed:
    items = list(iterable)
    return Indexed(len(items), items.__getitem__, len(items))


@replaces(map)
def _map(trace: Trace, function: Any, *iterables: Any) -> Any:
    sequence = _zip(trace, *iterables)
    if isinstance(sequence, Once):
        return Once(sequence.length, lambda i: callee(function)(*sequence.item(i)), sequence.limit)
    return (callee(function)(*items) for items in sequence)


def _reduced(items: Any, reduce: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """One value from a list that holds a Run: a number if its items are numbers."""
    whole = items.packed()
    if whole.of_scalars:
        # Not `torch.tensor`, which has no override inside the functions of `torch.nn.functional`.
        return reduce(construction.tensor(items.trace, items, whole.flat.dtype)).item()
    return reduce(construction.stacked_items(items))


@replaces(sum)
def _sum(trace: Trace, iterable: Any, start: Any = 0) -> Any:
    items = collected(iterable)
    if not is_open_list(items):
        return sum(items, start)
    return start + _reduced(items, lambda x: x.sum(0, dtype=torch.int64 if x.dtype == torch.bool else x.dtype))


def _extreme(function: Callable[..., Any]) -> Replacement:
    """`min` or `max`. As in Python, an item takes the lead only if it is strictly better."""

    def leader(best: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
        """Each is a key and its item."""
        keys, is_keyed = (best[0], other[0]), best[0] is not best[1]
        if not is_keyed and all(isinstance(as_scalar(x), int | float) for x in keys):
            return (winner := compute(function, *keys)), winner
        wins = other[0] < best[0] if function is min else other[0] > best[0]
        if not is_keyed and all(isinstance(x, torch.Tensor) and x.ndim == 0 and x.dtype == keys[0].dtype for x in keys):
            return (winner := torch.where(wins, other[0], best[0])), winner
        return either(truth(wins), lambda: other, lambda: best)

    def search(items: Sequence[Any], key: Callable[[Any], Any]) -> Any:
        best = key(first := items[0]), first

        def compare(item: Any) -> None:
            nonlocal best
            best = leader(best, (key(item), item))

        for_(items[1:], compare, None, ())
        return best[1]

    def replacement(trace: Trace, *args: Any, key: Any = None, **default: Any) -> Any:
        items: Sequence[Any] = collected(args[0]) if len(args) == 1 else args
        if not is_open_list(items) and (not items or (key is None and not any(map(is_traced, items)))):
            return function(items, **default)
        key = (lambda item: item) if key is None else callee(key)
        if default:
            return either(truth(items), lambda: search(items, key), lambda: default["default"])
        return search(items, key)

    return replacement


replaces(min)(_extreme(min))
replaces(max)(_extreme(max))


@replaces(sorted)
def _sorted(trace: Trace, iterable: Any, *, key: Any = None, reverse: bool = False) -> Any:
    items = collected(iterable)
    if key is None and _are_traced_ints(items):
        return torch.tensor(items).sort(descending=reverse).values.tolist()
    return sorted(items, key=key, reverse=reverse)


def _are_traced_ints(items: Any) -> bool:
    if is_open_list(items):
        return bool(items.packed().of_scalars and items.packed().flat.dtype == torch.int64)
    return any(map(is_traced, items)) and all(item.__class__ is int for item in items)


def _quantifier(decisive: bool) -> Replacement:
    """`any` or `all`. It stops at an item that decides it in every run, and evaluates the others."""

    def replacement(trace: Trace, iterable: Any) -> Any:
        is_indexed = as_indexed(iterable) is not None
        raw = (
            iterable.raw if isinstance(iterable, Stream) else raw_items(collected(iterable)) if is_indexed else iterable
        )
        result: Any = not decisive
        for item in raw:
            if isinstance(item, Run):
                item = _reduced(TracedList.of(trace, [item]), torch.any if decisive else torch.all)
            if (value := truth(item)) is decisive:
                return decisive
            result = result | value if decisive else result & value
        return result

    return replacement


replaces(any)(_quantifier(True))
replaces(all)(_quantifier(False))
