"""The built-in functions that would force a traced number or list, and what takes their place."""

from __future__ import annotations

import functools
import math
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.converters.engine.control.runs import Run
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.overrides import construction, pieces
from atenforge.converters.frontends.eager.runtime.branches import either, truth
from atenforge.converters.frontends.eager.runtime.comprehensions import Stream, each, list_
from atenforge.converters.frontends.eager.runtime.loops import as_indexed
from atenforge.converters.frontends.eager.runtime.operators import not_
from atenforge.converters.frontends.eager.trace import Trace, current
from atenforge.converters.frontends.eager.values.lists import TracedList, is_open_list, raw_items
from atenforge.converters.frontends.eager.values.scalars import TracedBool, TracedScalar, as_scalar, compute
from atenforge.converters.frontends.eager.values.sequences import Indexed, Once, traced_range
from atenforge.converters.frontends.eager.values.tensors import Traced

Replacement = Callable[..., Any]

# By the ids of the functions, since a callee need not be hashable. Each takes the trace first.
_REPLACEMENTS: dict[int, Replacement] = {}
_CACHE = type(functools.cache(len))
_LEGACY_CONSTRUCTOR = type(torch.FloatTensor)


def callee(function: Any) -> Any:
    if (trace := current()) is None or internals.is_in_transform():
        return function
    if replacement := _REPLACEMENTS.get(id(function)):
        return functools.partial(replacement, trace)
    kind = type(function)
    if kind is _CACHE or (kind is types.MethodType and type(function.__func__) is _CACHE):
        return functools.partial(_past_the_cache, function)
    if kind is _LEGACY_CONSTRUCTOR or function is torch.Tensor:
        return functools.partial(_construct, trace, function)
    if kind is types.BuiltinFunctionType:
        if type(function.__self__) is torch.Size and function.__name__ == "numel":
            return lambda: math.prod(function.__self__)
        if isinstance(function.__self__, torch.Tensor) or (function.__module__ or "").startswith("torch"):
            return functools.partial(_with_plain_flags, function)
    return function


def _replaces(*functions: Any) -> Callable[[Replacement], Replacement]:
    def register(replacement: Replacement) -> Replacement:
        _REPLACEMENTS.update(dict.fromkeys(map(id, functions), replacement))
        return replacement

    return register


def _is_traced(value: Any) -> bool:
    return isinstance(value, TracedScalar | Traced)


def _past_the_cache(function: Any, *args: Any, **kwargs: Any) -> Any:
    if not any(map(_is_traced, pytree.tree_leaves((args, kwargs), is_leaf=_is_traced))) and torch.Size not in map(
        type, args
    ):
        return function(*args, **kwargs)
    owner = [function.__self__] if isinstance(function, types.MethodType) else []
    return function.__wrapped__(*owner, *args, **kwargs)


def _construct(trace: Trace, kind: Any, *args: Any, **kwargs: Any) -> Any:
    made = construction.new(trace, torch.empty(0, dtype=kind().dtype), *args, **kwargs) if args else NotImplemented
    return kind(*args, **kwargs) if made is NotImplemented else made


def _with_plain_flags(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A flag of one of torch's functions must be plain, so a traced one is a branch."""
    try:
        return function(*args, **kwargs)
    except TypeError:
        flag = next((x for x in (*args, *kwargs.values()) if isinstance(x, TracedBool)), None)
        if flag is None:
            raise

    def call_with(value: bool) -> Any:
        keywords = {name: value if x is flag else x for name, x in kwargs.items()}
        return _with_plain_flags(function, *(value if x is flag else x for x in args), **keywords)

    return either(truth(flag), lambda: call_with(True), lambda: call_with(False))


def _on_numbers(function: Callable[..., Any]) -> Replacement:
    def replacement(trace: Trace, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not any(isinstance(x, TracedScalar | torch.Tensor) for x in args):
            return function(*args, **kwargs)
        return compute(function, *map(trace.number, args))

    return replacement


_MATH = "acos asin atan ceil cos cosh exp fabs floor hypot isfinite isinf isnan isqrt log log10 log2 pow sin sinh sqrt"
for _function in (int, float, *(getattr(math, name) for name in f"{_MATH} tan tanh trunc".split())):
    _replaces(_function)(_on_numbers(_function))
_replaces(operator.index)(lambda trace, x: compute(int, trace.number(x)) if _is_traced(x) else operator.index(x))
_replaces(bool, operator.truth)(lambda trace, value=False: truth(value))
_replaces(operator.not_)(lambda trace, value: not_(value))


@_replaces(type)
def _type(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if len(args) > 1:
        return type(*args, **kwargs)
    (value,) = args
    return {Traced: torch.Tensor, TracedList: list}.get(
        type(value), value.kind if isinstance(value, TracedScalar) else type(value)
    )


@_replaces(len)
def _len(trace: Trace, value: Any) -> Any:
    sequence = None if isinstance(value, Once) or is_open_list(value) else as_indexed(value)
    return value.length() if is_open_list(value) else len(value) if sequence is None else sequence.length


@_replaces(range)
def _range(trace: Trace, *args: Any) -> Any:
    bounds = [trace.number(x) for x in args]
    if not any(isinstance(x, TracedScalar) for x in bounds):
        return range(*bounds)
    if not all(isinstance(x, int) for x in bounds):
        raise TypeError("range() takes integers")
    return traced_range(*[0] * (len(bounds) == 1), *bounds)


def _collected(iterable: Any) -> list[Any]:
    if isinstance(iterable, Stream):
        return list_(iterable.raw)
    if isinstance(iterable, TracedList):
        return list_(raw_items(iterable))
    if isinstance(iterable, torch.Tensor) and as_indexed(iterable) is not None:
        return iterable.unbind(0)  # type: ignore[return-value]
    return list_(each(iterable, lambda items: ([item] for item in items)))


_replaces(list)(lambda trace, iterable=(): _collected(iterable))


@_replaces(tuple)
def _tuple(trace: Trace, iterable: Any = ()) -> Any:
    if type(iterable) is tuple:
        return iterable
    items = _collected(iterable)
    return items if is_open_list(items) else tuple(items)


@_replaces(enumerate)
def _enumerate(trace: Trace, iterable: Any, start: Any = 0) -> Any:
    if (sequence := as_indexed(iterable)) is None:
        return ((start + i, x) for i, x in enumerate(iterable)) if _is_traced(start) else enumerate(iterable, start)
    return Once(sequence.length, lambda i: (start + i, sequence.item(i)), sequence.limit)


@_replaces(reversed)
def _reversed(trace: Trace, sequence: Any) -> Any:
    if isinstance(sequence, torch.Tensor) or (indexed := as_indexed(sequence)) is None:
        return reversed(sequence)
    return Once(indexed.length, indexed.reversed().item)


@_replaces(zip)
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


@_replaces(map)
def _map(trace: Trace, function: Any, *iterables: Any) -> Any:
    sequence = _zip(trace, *iterables)
    if isinstance(sequence, Once):
        return Once(sequence.length, lambda i: callee(function)(*sequence.item(i)), sequence.limit)
    return (callee(function)(*items) for items in sequence)


def _reduced(items: Any, reduce: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """One value from a list that holds a Run: a number if its items are numbers."""
    whole = items.packed()
    if whole.of_scalars:
        return reduce(torch.tensor(items, dtype=whole.flat.dtype)).item()
    return reduce(construction.stacked_items(items))


@_replaces(sum)
def _sum(trace: Trace, iterable: Any, start: Any = 0) -> Any:
    items = _collected(iterable)
    if not is_open_list(items):
        return sum(items, start)
    return start + _reduced(items, lambda x: x.sum(0, dtype=torch.int64 if x.dtype == torch.bool else x.dtype))


def _extreme(function: Callable[..., Any], reduce: Callable[..., torch.Tensor]) -> Replacement:
    def better(best: Any, other: Any) -> Any:
        if not any(isinstance(x, torch.Tensor) for x in (best, other)):
            return compute(function, best, other)
        wins = other < best if function is min else other > best
        if all(isinstance(x, torch.Tensor) and x.ndim == 0 for x in (best, other)) and best.dtype == other.dtype:
            return torch.where(wins, other, best)
        return either(truth(wins), lambda: other, lambda: best)

    def replacement(trace: Trace, *args: Any, **options: Any) -> Any:
        items: Sequence[Any] = _collected(args[0]) if len(args) == 1 else args
        if "key" in options:
            return function(items, **options)
        if is_open_list(items):
            is_filled = truth(items)
            if "default" in options:
                return either(is_filled, lambda: _reduced(items, lambda x: reduce(x, 0)), lambda: options["default"])
            trace.sites.expect(is_filled)
            return _reduced(items, lambda x: reduce(x, 0))
        if not any(map(_is_traced, items)) or not all(
            isinstance(as_scalar(x), int | float | torch.Tensor) for x in items
        ):
            return function(items, **options)
        return functools.reduce(better, items)

    return replacement


_replaces(min)(_extreme(min, torch.amin))
_replaces(max)(_extreme(max, torch.amax))


def _quantifier(decisive: bool) -> Replacement:
    """`any` or `all`. It stops at an item that decides it in every run, and evaluates the others."""

    def replacement(trace: Trace, iterable: Any) -> Any:
        is_traced = as_indexed(iterable) is not None
        raw = (
            iterable.raw if isinstance(iterable, Stream) else raw_items(_collected(iterable)) if is_traced else iterable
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


_replaces(any)(_quantifier(True))
_replaces(all)(_quantifier(False))


def _joining(function: Callable[..., torch.Tensor]) -> Replacement:
    def replacement(trace: Trace, tensors: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        if is_open_list(tensors) and kwargs.get("out") is None:
            return pieces.join(trace, function, tensors, *args, **kwargs)
        return function([*tensors] if is_open_list(tensors) else tensors, *args, **kwargs)

    return replacement


for _join in (torch.cat, torch.concat, torch.concatenate, torch.stack):
    _replaces(_join)(_joining(_join))
