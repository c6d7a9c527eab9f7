"""Binds a call's arguments to its schema, and finds the plain twin of an in-place, `out=` or `_copy` op."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import SCALAR_TYPES, OpOverload, find_overload, overloads, schema
from atenforge.ops import Tensor, UnsupportedError

# An ONNX file has no say in these.
_ABOUT_MEMORY = frozenset(
    {"device", "generator", "layout", "memory_format", "non_blocking", "pin_memory", "requires_grad"}
)
# Their schemas say that they write, but they leave the elements alone.
_ONLY_VIEWS = ("prims::as_strided", "prims::resize")
_IRREGULAR_TWINS = {"aten::bernoulli_.float": "aten::bernoulli.p", "aten::normal_": "aten::normal_functional"}


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: Any
    keyword_only: bool
    length: int | None
    written: bool
    aliased: bool
    # Whether a captured graph may pass a scalar known only at run time.
    symbolic: bool


@functools.cache
def parameters(op: OpOverload) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(
            name=argument.name,
            type=str(argument.real_type),
            default=argument.default_value,
            keyword_only=argument.kwarg_only,
            length=argument.N,
            written=argument.alias_info is not None and argument.alias_info.is_write and op.name() not in _ONLY_VIEWS,
            aliased=argument.alias_info is not None,
            symbolic=bool(re.search(rf"\b(SymInt|Scalar|Tensor)\b\S* {argument.name}\b", str(schema(op)))),
        )
        for argument in schema(op).arguments
    )


def bind(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument by its name, in the schema's order."""
    bound = {}
    for position, parameter in enumerate(parameters(op)):
        value = args[position] if position < len(args) else kwargs.get(parameter.name, parameter.default)
        if isinstance(value, int) and "ScalarType" in parameter.type:
            value = SCALAR_TYPES[value]
        elif isinstance(value, list | tuple):
            value = list(value)
        elif parameter.length and value is not None:
            value = [value] * (1 if parameter.name == "dim" else parameter.length)
        bound[parameter.name] = value
    return bound


def split(op: OpOverload, bound: Mapping[str, Any], *, for_lowering: bool = False) -> tuple[list[Any], dict[str, Any]]:
    """Bound arguments as positional and keyword ones again."""
    args, kwargs = [], {}
    for parameter in parameters(op):
        value = bound[parameter.name]
        if for_lowering and parameter.name in _ABOUT_MEMORY:
            if parameter.name == "layout" and "sparse" in op.name():
                kwargs["layout"] = value
            elif parameter.name == "layout" and value not in (None, 0, torch.strided):
                raise UnsupportedError(f"it is not supported for the layout {value}")
        elif parameter.keyword_only:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return args, kwargs


@functools.cache
def twin(op: OpOverload) -> OpOverload | None:
    """The op that computes the same values and writes nothing: `add` for `add_` and `add.out`, `t` for `t_copy`."""
    if op.name() in _IRREGULAR_TWINS:
        return find_overload(_IRREGULAR_TWINS[op.name()])
    name = schema(op).name
    inputs = [p for p in parameters(op) if not (p.written and p.keyword_only)]
    if torch.Tag.view_copy in op.tags:
        name = name.removesuffix("_copy")
    elif not any(p.written for p in parameters(op)):
        return None
    elif re.fullmatch(r"aten::__i\w+__", name):
        name = name.replace("__i", "__")
    else:
        name = name.removesuffix("_")
    ours = [p for p in inputs if p.name not in _ABOUT_MEMORY]
    for candidate in overloads(name):
        left_out = (*_ABOUT_MEMORY, "dtype") if _takes_dtype_from_out(op) else _ABOUT_MEMORY
        theirs = [p for p in parameters(candidate) if p.name not in left_out]
        # An op that also updates an argument, as batch norm does, still does so without `out`.
        writes = [p.written and len(inputs) < len(parameters(op)) for p in ours]
        if [p.written for p in theirs] == writes and [p.type for p in theirs] == [p.type for p in ours]:
            return candidate
    return None


@functools.cache
def _takes_dtype_from_out(op: OpOverload) -> bool:
    """As `ones.out` does, where `ones` has a parameter for it."""
    names = [p.name for p in parameters(op)]
    return "out" in names and "dtype" not in names


def rebind(op: OpOverload, other: OpOverload, bound: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `op`, under the names that its twin gives them."""
    values = (bound[p.name] for p in parameters(op) if p.name not in _ABOUT_MEMORY)
    by_name = {name: bound.get(name) for name in _ABOUT_MEMORY}
    if _takes_dtype_from_out(op) and isinstance(bound["out"], Tensor):
        by_name["dtype"] = bound["out"].dtype
    return {p.name: by_name[p.name] if p.name in by_name else next(values) for p in parameters(other)}
