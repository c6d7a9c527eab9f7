"""The Python functions that captured graphs apply to sizes and other scalars."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Number, Scalar, Sym, UnsupportedError
from atenforge.ops.core.numbers import sources_of

_OPERATORS = {
    getattr(operator, name) for name in "abs add eq floordiv ge gt le lt mod mul ne neg pow sub truediv".split()
}
_REAL_FUNCTIONS = {
    f"{prefix}{op.lower()}": op
    for op in "Acos Asin Atan Cos Cosh Exp Log Sin Sinh Sqrt Tan Tanh".split()
    for prefix in ("", "sym_", "_sym_")
}


def apply(g: Builder, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """`function(*args)`, where an argument may be known only at run time."""
    flat = [x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg])]
    if function in _OPERATORS or not any(isinstance(x, Sym | Number) for x in flat):
        return function(*args)
    name = getattr(function, "__name__", "")
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](g, *args)
    if name in _REAL_FUNCTIONS:
        return Number(g.emit(_REAL_FUNCTIONS[name], [g.tensor(args[0], torch.float64)])[0], sources_of(args[0]))
    raise UnsupportedError("no lowering for a value known only at run time")


def _round(g: Builder, x: Scalar, digits: int | None = None) -> Scalar:
    """Python's `round`, which takes a half to the even neighbour."""
    if digits is None:
        return _rounded("Round", g, x)
    if not isinstance(x, Sym):
        raise UnsupportedError("Python rounds a float to digits in decimal arithmetic, which ONNX lacks")
    if digits >= 0:
        return x
    unit = 10 ** -int(digits)
    is_odd = x // unit % 2
    return (x + unit // 2 - 1 + is_odd) // unit * unit


def _rounded(op: str | None, g: Builder, x: Scalar) -> Dim:
    if isinstance(x, Sym):
        return x
    value = g.tensor(x, torch.float64)
    return g.size_from(g.emit(op, [value])[0] if op else value)


def _extreme(name: str, g: Builder, a: Scalar, b: Scalar) -> Scalar:
    if isinstance(a, int | Sym) and isinstance(b, int | Sym):
        return g.sizes.max(a, b) if name == "Max" else g.sizes.min(a, b)
    return Number(g.binary(name, g.number(a).value, g.number(b).value), [*sources_of(a), *sources_of(b)])


def _choose(g: Builder, condition: bool | Number, a: Scalar, b: Scalar) -> Scalar:
    if isinstance(a, int | Sym) and isinstance(b, int | Sym) and not isinstance(a, bool):
        return g.pick(condition, a, b)
    return g.item(g.where(condition, g.tensor(a), g.tensor(b)))


def _bitwise(function: Callable[[Any, Any], Any], g: Builder, a: Scalar, b: Scalar) -> Any:
    if isinstance(a, Sym) or isinstance(b, Sym):
        return g.size_from(function(g.tensor(a, torch.int64), g.tensor(b, torch.int64)))
    return function(a, b)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((torch.sym_int, math.trunc, int), functools.partial(_rounded, None)),
    **dict.fromkeys((torch.sym_float, float), lambda g, x: g.number(x)),
    **dict.fromkeys((torch.sym_max, max), functools.partial(_extreme, "Max")),
    **dict.fromkeys((torch.sym_min, min), functools.partial(_extreme, "Min")),
    **dict.fromkeys((torch.sym_not, operator.not_), lambda g, x: x == 0),
    **{function: functools.partial(_bitwise, function) for function in (operator.and_, operator.or_, operator.xor)},
    math.floor: functools.partial(_rounded, "Floor"),
    math.ceil: functools.partial(_rounded, "Ceil"),
    round: _round,
    operator.lshift: lambda g, x, bits: x * 2 ** int(bits),
    operator.rshift: lambda g, x, bits: x // 2 ** int(bits),
    operator.pos: lambda g, x: x,
    torch.sym_ite: _choose,
    torch.sym_sum: lambda g, *terms: sum(terms[0] if isinstance(terms[0], list | tuple) else terms),
}
