"""Reading and setting signs. ONNX can't read the sign of a NaN, so here every NaN is positive."""

from __future__ import annotations

import torch

from atenforge.ops import INT_TO_FLOAT, NO_OPMATH, Builder, Tensor, aten, lowers
from atenforge.ops.elementwise.numerics import with_sign_of


@lowers(aten.sign.default, aten.sgn.default)
def sign(g: Builder, x: Tensor) -> Tensor:
    if x.is_complex:
        size = abs(x)
        return x / g.where(size == 0, 1, size)
    if x.is_integral:
        return x if x.dtype == torch.bool else g.op.Sign(x)
    return g.where(g.isnan(x), 0, g.op.Sign(x))


@lowers(aten.signbit.default)
def signbit(g: Builder, x: Tensor) -> Tensor:
    return g.signbit(x)


@lowers(aten.copysign.Tensor, aten.copysign.Scalar, promotion=INT_TO_FLOAT)
def copysign(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return with_sign_of(g, abs(x), y)


@lowers(aten.heaviside.default, promotion=NO_OPMATH)
def heaviside(g: Builder, x: Tensor, at_zero: Tensor) -> Tensor:
    return g.where(x == 0, at_zero, (x > 0).to(x.dtype))
