"""Python's arithmetic on numbers that only the run knows, where it differs from that of the builder's scalars."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.converters.engine import scalars
from atenforge.converters.engine.control.values import negation, scalar_kind
from atenforge.ops import Builder, Number, Scalar
from atenforge.ops.core.numbers import sources_of

_LOGICAL = (operator.and_, operator.or_, operator.xor)


def apply(g: Builder, function: Callable[..., Any], operands: Sequence[Scalar]) -> Any:
    """Raises UnsupportedError if ONNX can't compute it as Python does."""
    kinds = [scalar_kind(x) for x in operands]
    if function is operator.not_:
        return negation(operands[0]) if kinds[0] is bool else operands[0] == 0
    if function is bool:
        return operands[0] if kinds[0] is bool else operands[0] != 0
    if not (function in _LOGICAL and set(kinds) == {bool}):
        operands = [g.pick(x, 1, 0) if kind is bool else x for x, kind in zip(operands, kinds, strict=True)]  # type: ignore[arg-type]
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](g, *operands)
    return scalars.apply(g, function, operands)


def _real(g: Builder, function: Callable[..., Any], *operands: Scalar) -> Number:
    """`function` takes and gives float64 tensors."""
    value = function(*(g.tensor(x, torch.float64) for x in operands))
    return Number(value, [source for x in operands for source in sources_of(x)])


def _power(g: Builder, base: Any, exponent: Any) -> Any:
    if scalar_kind(base) is not int or scalar_kind(exponent) is not int or isinstance(exponent, int):
        return base**exponent
    # An int to a negative power is a float, and one value of the graph can't be both.
    power = g.op.Round(g.tensor(base**exponent))
    return g.size_from(g.guard(power, exponent >= 0, "an int is raised to a negative power"))


def _logarithm(g: Builder, x: Scalar, base: Scalar | None = None) -> Number:
    return _real(g, g.op.Log, x) if base is None else _real(g, lambda a, b: g.op.Log(a) / g.op.Log(b), x, base)


def _exact_logarithm(base: int) -> Callable[[Builder, Scalar], Number]:
    """`math.log2` and `math.log10` are exact at the powers of their base, which `ceil` and `int` rely on."""

    def logarithm(g: Builder, x: Scalar) -> Number:
        rough = _logarithm(g, x, base).value
        whole = g.op.Round(rough)
        return _real(g, lambda value: g.where(float(base) ** whole == value, whole, rough), x)

    return logarithm


def _shift(function: Callable[[Any, Any], Any]) -> Callable[[Builder, Any, Any], Any]:
    return lambda g, x, bits: function(x, _power(g, 2, bits))


def _bit_length(g: Builder, n: Any) -> Any:
    powers = g.tensor([2**bit for bit in range(63)])
    return g.size_from(g.sum((powers <= g.tensor(abs(n))).to(torch.int64)), low=0)


def _extreme(function: Callable[..., Any]) -> Callable[[Builder, Any, Any], Any]:
    def extreme(g: Builder, a: Any, b: Any) -> Any:
        if scalar_kind(a) is int and scalar_kind(b) is int:
            return scalars.apply(g, function, [a, b])
        # Python keeps its first argument if either is NaN.
        return _real(g, lambda x, y: g.where(y < x if function is min else y > x, y, x), a, b)

    return extreme


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    operator.pow: _power,
    operator.invert: lambda g, x: -x - 1,
    operator.lshift: _shift(operator.mul),
    operator.rshift: _shift(operator.floordiv),
    min: _extreme(min),
    max: _extreme(max),
    int.bit_length: _bit_length,
    float.is_integer: lambda g, x: x % 1 == 0,
    math.fabs: lambda g, x: abs(g.number(x)),
    math.isnan: lambda g, x: _real(g, g.op.IsNaN, x),
    math.isinf: lambda g, x: abs(g.number(x)) == math.inf,
    math.isfinite: lambda g, x: abs(g.number(x)) < math.inf,
    math.log: _logarithm,
    math.log2: _exact_logarithm(2),
    math.log10: _exact_logarithm(10),
    math.pow: lambda g, x, y: g.number(x) ** y,
    math.hypot: lambda g, *sides: scalars.apply(g, math.sqrt, [sum(g.number(x) * x for x in sides)]),
    math.isqrt: lambda g, n: scalars.apply(g, math.floor, [scalars.apply(g, math.sqrt, [n])]),
}
