"""Powers and roots."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.ops import INT_TO_FLOAT, NO_OPMATH, PROMOTE, Builder, Scalar, Tensor, aten, lowers, result_type
from atenforge.ops.elementwise.numerics import literal


@lowers(aten.sqrt.default, promotion=INT_TO_FLOAT)
def sqrt(g: Builder, x: Tensor) -> Tensor:
    return g.sqrt(x)


@lowers(aten.rsqrt.default, promotion=INT_TO_FLOAT)
def rsqrt(g: Builder, x: Tensor) -> Tensor:
    # Div, not Reciprocal: ONNX Runtime turns y * (1 / root) into y / root, and then recognizes an RMS norm.
    return 1 / g.sqrt(x)


@lowers(aten.pow.Tensor_Tensor, aten.pow.Scalar, promotion=NO_OPMATH)
def pow_(g: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    return _integer_power(g, x, exponent) if x.is_integral else x**exponent


@lowers(aten.pow.Tensor_Scalar, promotion=NO_OPMATH)
def pow_scalar(g: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    """PyTorch takes the same shortcuts, which show: pow(-inf, 0.5) is NaN here, and inf for a tensor exponent."""
    value = literal(exponent)
    if value == 0:
        return g.full(x.shape, 1, x.dtype)
    if value == 1:
        return x
    if x.dtype == torch.float16:
        return x**exponent
    if isinstance(value, int) and value > 0:
        return repeated_product(x, value)
    if value in (0.5, -0.5):
        return sqrt(g, x) if value == 0.5 else rsqrt(g, x)
    if value in (-1, -2):
        return 1 / (x if value == -1 else x * x)
    if x.is_complex and value in (2, 3):
        return repeated_product(x, 2 if value == 2 else 3)
    power = pow_(g, x, exponent)
    return g.where(exponent == 0, 1, power) if x.is_complex and value is None else power


@lowers(aten.square.default)
def square(g: Builder, x: Tensor) -> Tensor:
    return pow_scalar(g, x, g.tensor(2, result_type(x, 2)))


@lowers(aten.float_power.Tensor_Tensor, aten.float_power.Tensor_Scalar, aten.float_power.Scalar)
def float_power(g: Builder, x: Tensor | Scalar, exponent: Tensor | Scalar) -> Tensor:
    dtype = torch.promote_types(result_type(x, exponent), torch.float64)
    power = pow_ if isinstance(exponent, Tensor) else pow_scalar
    return power(g, g.tensor(x, dtype), g.tensor(exponent, dtype))


@lowers(aten.hypot.default, promotion=PROMOTE)
def hypot(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.hypot(x, y)


def repeated_product(x: Tensor, count: int) -> Tensor:
    if count == 1:
        return x
    rest = repeated_product(x * x, count // 2)
    return rest * x if count % 2 else rest


def _integer_power(g: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    """By squaring, which wraps round as PyTorch does. The runtime's integer Pow goes through float64."""
    if x.dtype == torch.bool:
        return x | ~exponent

    def step(_: Any, product: Tensor, square: Tensor, bits: Tensor) -> list[Tensor]:
        return [g.where((bits & 1) == 1, product * square, product), square * square, g.op.Div(bits, 2)]

    ones = g.full(g.broadcast_shape(x.shape, exponent.shape), 1, x.dtype)
    power, _, _ = g.loop(step, [ones, x, exponent], while_=lambda _product, _square, bits: g.any(bits != 0))
    # 1 / power truncates to zero, unless the power is 1 or -1.
    return g.where((exponent < 0) & (abs(x) != 1), 0, power) if x.dtype.is_signed else power
