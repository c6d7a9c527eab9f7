"""Sums, products and quotients.

Beside a half tensor, PyTorch's CPU kernels keep a scalar factor or divisor in float32, but round a scalar summand.
"""

from __future__ import annotations

import torch

from atenforge.ops import INT_TO_FLOAT, NO_OPMATH, PROMOTE, Builder, Scalar, Tensor, aten, lowers, same
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.elementwise.numerics import literal, widened


def scaled(g: Builder, x: Tensor, factor: Scalar) -> Tensor:
    return x if same(factor, 1) else x * g.tensor(factor, x.dtype)


@lowers(aten.add.Tensor, aten.add.Scalar, promotion=NO_OPMATH)
def add(g: Builder, x: Tensor, y: Tensor, alpha: Scalar = 1) -> Tensor:
    if x.dtype == torch.bool:
        return x | scaled(g, y, alpha)
    return x + y if same(alpha, 1) else (widened(x) + scaled(g, widened(y), alpha)).to(x.dtype)


@lowers(aten.sub.Tensor, aten.sub.Scalar, promotion=NO_OPMATH)
def sub(g: Builder, x: Tensor, y: Tensor, alpha: Scalar = 1) -> Tensor:
    return x - y if same(alpha, 1) else (widened(x) - scaled(g, widened(y), alpha)).to(x.dtype)


@lowers(aten.rsub.Tensor, aten.rsub.Scalar)
def rsub(g: Builder, x: Tensor, y: Tensor, alpha: Scalar = 1) -> Tensor:
    return sub(g, y, x, alpha)


@lowers(aten.mul.Tensor, aten.mul.Scalar, promotion=PROMOTE)
def mul(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    if literal(y) == 1:
        return x
    return x & y if x.dtype == torch.bool else x * y


@lowers(aten.div.Tensor, aten.div.Scalar, aten.true_divide.Tensor, aten.true_divide.Scalar, promotion=INT_TO_FLOAT)
def div(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x if literal(y) == 1 else x / y


@lowers(aten.neg.default, aten._neg_view.default, promotion=NO_OPMATH)
def neg(g: Builder, x: Tensor) -> Tensor:
    reject_if(x.dtype == torch.bool, "the negation of a bool tensor")
    return -x


@lowers(aten.abs.default)
def abs_(g: Builder, x: Tensor) -> Tensor:
    return abs(x)


@lowers(aten.reciprocal.default, promotion=INT_TO_FLOAT)
def reciprocal(g: Builder, x: Tensor) -> Tensor:
    return 1 / x


@lowers(aten.positive.default)
def positive(g: Builder, x: Tensor) -> Tensor:
    return x


@lowers(aten.addcmul.default, promotion=PROMOTE)
def addcmul(g: Builder, x: Tensor, a: Tensor, b: Tensor, value: Scalar = 1) -> Tensor:
    return x + scaled(g, a, value) * b


@lowers(aten.addcdiv.default, promotion=PROMOTE)
def addcdiv(g: Builder, x: Tensor, a: Tensor, b: Tensor, value: Scalar = 1) -> Tensor:
    return x + scaled(g, a, value) / b


@lowers(aten.lerp.Scalar, aten.lerp.Tensor, promotion=PROMOTE)
def lerp(g: Builder, start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """Measured from the nearer end, so that weights of 0 and 1 give the ends exactly."""
    near_start = abs(weight) < 0.5
    if (certain := literal(near_start)) is not None:
        origin = start if certain else end
    else:
        origin = g.where(near_start, start, end)
    return origin + g.where(near_start, weight, weight - 1) * (end - start)
