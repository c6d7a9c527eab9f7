"""TorchScript's ops on numbers and strings. torch computes those whose arguments are known."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.converters.engine import scalars, schemas
from atenforge.converters.engine.control.values import Raised, every, negation, scalar_kind
from atenforge.converters.engine.torch_internals import OpOverload, pytree, schema
from atenforge.converters.errors import first_line
from atenforge.converters.frontends.torchscript import limits
from atenforge.converters.frontends.torchscript.values import Message
from atenforge.ops import Builder, Dim, Number, Sym, UnsupportedError
from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.numbers import sources_of

_PYTHON: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in "abs add eq floordiv ge gt le lt mul ne neg sub".split()},
    **{name: getattr(math, name) for name in "acos asin atan ceil cos cosh exp floor log sin sinh sqrt tan".split()},
    "__and__": operator.and_,
    "__lshift__": operator.lshift,
    "__not__": operator.not_,
    "__or__": operator.or_,
    "__rshift__": operator.rshift,
    "__xor__": operator.xor,
    "div": operator.truediv,
    "fabs": operator.abs,
    "Float": float,
    "Int": int,
    "pow": operator.pow,
    "remainder": operator.mod,
    "round": round,
    "tanh": math.tanh,
}


@functools.cache
def is_scalar_op(op: OpOverload) -> bool:
    """Whether it is one of TorchScript's built-in functions, and touches no tensor and nothing else."""
    signature = schema(op)
    pure = signature.returns and not signature.is_mutable and signature.name not in ("prim::TimePoint", "aten::seed")
    return bool(pure) and op.namespace in ("aten", "prim") and "Tensor" not in str(signature).partition("(")[2]


def apply(g: Builder, op: OpOverload, inputs: Sequence[Any]) -> Any:
    name = schema(op).name.partition("::")[2]
    leaves = pytree.tree_leaves(list(inputs))
    if any(isinstance(x, Message) for x in leaves):
        if name != "add":
            raise UnsupportedError("its argument is text that depends on values known only at run time")
        return Message("".join(x.text if isinstance(x, Message) else x for x in inputs))
    if not any(isinstance(x, Sym | Number) for x in leaves):
        limits.require_size(_text_length(name, inputs))
        return _in_torch(op, inputs)
    if name in _SPECIAL:
        result = _SPECIAL[name](g, *inputs)
    elif name in _PYTHON and not (name == "log" and len(inputs) > 1):
        result = scalars.apply(g, _PYTHON[name], inputs)
    else:
        raise NeedsFixedSizeError([source for x in leaves if scalar_kind(x) for source in sources_of(x)])
    declared = str(schema(op).returns[0].type)
    if declared == "float" and scalar_kind(result) is not float:
        return g.number(result) if isinstance(result, Sym | Number) else float(result)
    return g.size_from(result.value) if declared == "int" and isinstance(result, Number) else result


def _text_length(name: str, inputs: Sequence[Any]) -> int:
    """A bound on the result, for the string functions that can give far more than they take."""
    match name, *inputs:
        case "center" | "ljust" | "rjust" | "zfill", str(), int(width), *_:
            return width
        case "expandtabs", str(text), int(width):
            return text.count("\t") * width
        case "replace", str(text), str(old), str(new), *_:
            return text.count(old) * len(new)
        case "join", str(separator), list(items):
            return len(separator) * len(items)
        case ("mul", str(text), int(times)) | ("mul", int(times), str(text)):
            return len(text) * times
    return 0


def _in_torch(op: OpOverload, inputs: Sequence[Any]) -> Any:
    args, kwargs = schemas.split(op, {p.name: x for p, x in zip(schemas.parameters(op), inputs, strict=True)})
    try:
        return op(*args, **kwargs)
    except RuntimeError as error:
        if "Expected a value of type" in str(error):
            raise UnsupportedError(first_line(error)) from None
        raise Raised(first_line(error)) from None


def equal(a: Any, b: Any) -> Any:
    """`a == b`, for scalars and lists of them."""
    if not isinstance(a, list | tuple):
        return a == b
    return len(a) == len(b) and every([equal(*pair) for pair in zip(a, b, strict=True)])


def _some(conditions: Sequence[Any]) -> Any:
    return negation(every([*map(negation, conditions)]))


def _extreme(function: Callable[..., Any], g: Builder, *inputs: Any) -> Any:
    values = inputs[0] if len(inputs) == 1 else inputs
    if any(isinstance(x, list) for x in values):
        raise UnsupportedError("lists of run-time sizes can't be ordered")
    return functools.reduce(lambda a, b: scalars.apply(g, function, [a, b]), values)


def _range_length(g: Builder, start: Dim, stop: Dim, step: Dim) -> Dim:
    return g.sizes.max(-((start - stop) // step), 0)


def _adaptive_size(g: Builder, size: list[Dim | None], defaults: list[Dim]) -> list[Dim]:
    return [own if n is None else n for n, own in zip(size, defaults[-len(size) :], strict=True)]


_SPECIAL: dict[str, Callable[..., Any]] = {
    "__contains__": lambda g, items, x: _some([equal(item, x) for item in items]),
    "__derive_index": lambda g, index, start, step: start + index * step,
    "__not__": lambda g, x: negation(x),
    "__range_length": _range_length,
    "_infer_size": lambda g, a, b: g.broadcast_shape(a, b),
    "all": lambda g, items: every([x != 0 for x in items]),
    "any": lambda g, items: _some([x != 0 for x in items]),
    "Bool": lambda g, x: x != 0,
    "divmod": lambda g, a, b: (a // b, a % b),
    "eq": lambda g, a, b: equal(a, b),
    "isinf": lambda g, x: abs(x) == math.inf,
    "isnan": lambda g, x: x != x,
    "list_with_default": _adaptive_size,
    "max": functools.partial(_extreme, torch.sym_max),
    "min": functools.partial(_extreme, torch.sym_min),
    "ne": lambda g, a, b: negation(equal(a, b)),
    "Size": lambda g, sizes: list(sizes),
    "sum": lambda g, items: sum(items),
}
