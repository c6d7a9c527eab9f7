"""Finds what takes a function's place."""

from __future__ import annotations

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.frontends.eager.overrides import construction
from atenforge.converters.frontends.eager.runtime.branches import either, truth
from atenforge.converters.frontends.eager.runtime.operators import get, is_traced
from atenforge.converters.frontends.eager.trace import Trace, current
from atenforge.converters.frontends.eager.values.lists import is_open_list
from atenforge.converters.frontends.eager.values.scalars import TracedBool, as_scalar

Replacement = Callable[..., Any]

# By the ids of the functions, since a callee need not be hashable. Each takes the trace first.
_REPLACEMENTS: dict[int, Replacement] = {}
_CACHE = type(functools.cache(len))
_LEGACY_CONSTRUCTOR = type(torch.FloatTensor)


def callee(function: Any) -> Any:
    if (trace := current()) is None:
        return function
    if trace.is_transformed:
        return functools.partial(_on_sizes_only, trace, function) if id(function) in _REPLACEMENTS else function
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
        if type(function.__self__) is dict and function.__name__ == "get":
            return functools.partial(get, function.__self__)
        if isinstance(function.__self__, torch.Tensor) or (function.__module__ or "").startswith("torch"):
            return functools.partial(_with_plain_flags, function)
    return function


def replaces(*functions: Any) -> Callable[[Replacement], Replacement]:
    def register(replacement: Replacement) -> Replacement:
        _REPLACEMENTS.update(dict.fromkeys(map(id, functions), replacement))
        return replacement

    return register


def _on_sizes_only(trace: Trace, function: Any, *args: Any, **kwargs: Any) -> Any:
    """The replacements would take a tensor apart behind a transform's back."""
    if function is len and len(args) == 1 and isinstance(args[0], torch.Tensor) and args[0].ndim:
        return as_scalar(args[0].shape[0])
    numbers = [*map(as_scalar, args)]
    if function is not range and numbers and all(isinstance(x, int | float) for x in numbers):
        return _REPLACEMENTS[id(function)](trace, *numbers, **kwargs)
    return function(*args, **kwargs)


def _past_the_cache(function: Any, *args: Any, **kwargs: Any) -> Any:
    leaves = pytree.tree_leaves((args, kwargs), is_leaf=is_traced)
    if not any(map(is_traced, leaves)) and torch.Size not in map(type, args):
        return function(*args, **kwargs)
    owner = [function.__self__] if isinstance(function, types.MethodType) else []
    return function.__wrapped__(*owner, *args, **kwargs)


def _construct(trace: Trace, kind: Any, *args: Any, **kwargs: Any) -> Any:
    made = construction.new(trace, torch.empty(0, dtype=kind().dtype), *args, **kwargs) if args else NotImplemented
    return kind(*args, **kwargs) if made is NotImplemented else made


def _with_plain_flags(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A flag of one of torch's functions must be plain, so a traced one is a branch. A list needs all its items."""
    flag = next((x for x in kwargs.values() if isinstance(x, TracedBool)), None)
    if flag is None:  # One that is passed by position may be data.
        try:
            return function(*args, **kwargs)
        except TypeError:
            if any(map(is_open_list, args)):
                return _with_plain_flags(function, *([*x] if is_open_list(x) else x for x in args), **kwargs)
            if (flag := next((x for x in args if isinstance(x, TracedBool)), None)) is None:
                raise

    def call_with(value: bool) -> Any:
        keywords = {name: value if x is flag else x for name, x in kwargs.items()}
        return _with_plain_flags(function, *(value if x is flag else x for x in args), **keywords)

    return either(truth(flag), lambda: call_with(True), lambda: call_with(False))
