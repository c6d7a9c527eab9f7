"""Ops that pick one of their operands."""

from __future__ import annotations

import math

from atenforge.ops import NO_OPMATH, Builder, Scalar, Tensor, Unpromoted, aten, lowers
from atenforge.ops.elementwise.numerics import literal


@lowers(aten.where.self, aten.where.ScalarSelf, aten.where.ScalarOther, aten.where.Scalar, promotion=NO_OPMATH)
def where(g: Builder, condition: Unpromoted, x: Tensor, y: Tensor) -> Tensor:
    return g.where(condition, x, y)


@lowers(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(g: Builder, x: Tensor, mask: Tensor, value: Tensor | Scalar) -> Tensor:
    return g.where(mask, g.tensor(value, x.dtype), x)


@lowers(aten.maximum.default, aten.max.other, aten.clamp_min.default, aten.clamp_min.Tensor, promotion=NO_OPMATH)
def maximum(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.maximum(x, y)


@lowers(aten.minimum.default, aten.min.other, aten.clamp_max.default, aten.clamp_max.Tensor, promotion=NO_OPMATH)
def minimum(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.minimum(x, y)


@lowers(aten.clamp.default, aten.clamp.Tensor, aten.clip.default, aten.clip.Tensor, promotion=NO_OPMATH)
def clamp(g: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    # Runtimes fuse Clip into a convolution. But it ignores a NaN bound, and takes a missing one for the largest float.
    if all(isinstance(bound, int | float) and not math.isnan(bound) for bound in (literal(low), literal(high))):
        return g.op.Clip(x, low, high)
    return g.clamp(x, low, high)
