"""Ops that pick one of their operands."""

from __future__ import annotations

import math
from typing import Any

import torch

from atenforge.ops import NO_OPMATH, Builder, Scalar, Tensor, Unpromoted, aten, lowers, result_type
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.elementwise.numerics import literal


@lowers(aten.where.self, aten.where.ScalarSelf, aten.where.ScalarOther, aten.where.Scalar, promotion=NO_OPMATH)
def where(g: Builder, condition: Unpromoted, x: Tensor, y: Tensor) -> Tensor:
    return g.where(condition, x, y)


@lowers(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(g: Builder, x: Tensor, mask: Tensor, value: Tensor | Scalar) -> Tensor:
    filler = g.tensor(value)
    reject_if(filler.rank > 0, "a fill value that is not 0-d")
    if filler.is_complex and not x.is_complex and x.dtype != torch.bool:
        reject_if(literal(filler.imag) not in (None, 0), "a complex fill value for a real tensor")
        x = g.guard(x, filler.imag == 0, "a real tensor can't be filled with a complex value")
    return g.where(mask, g.tensor(value, x.dtype), x)


@lowers(aten.maximum.default, aten.max.other, aten.clamp_min.Tensor, promotion=NO_OPMATH)
def maximum(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.maximum(x, y)


@lowers(aten.minimum.default, aten.min.other, aten.clamp_max.Tensor, promotion=NO_OPMATH)
def minimum(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.minimum(x, y)


@lowers(aten.clamp.Tensor, aten.clip.Tensor, promotion=NO_OPMATH)
def clamp(g: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    # Runtimes fuse Clip into a convolution. But it ignores a NaN bound, and takes a missing one for the largest float.
    if all(isinstance(bound, int | float) and not math.isnan(bound) for bound in (literal(low), literal(high))):
        return g.op.Clip(x, low, high)
    return g.clamp(x, low, high)


@lowers(aten.clamp.default, aten.clip.default, aten.clamp_min.default)
def clamp_to_scalars(g: Builder, x: Tensor, low: Scalar | None = None, high: Scalar | None = None) -> Tensor:
    dtype = result_type(x, *(bound for bound in (low, high) if bound is not None))
    bounds: list[Any] = [None if bound is None else g.saturated(bound, dtype) for bound in (low, high)]
    return clamp(g, x, *bounds)


@lowers(aten.clamp_max.default)
def clamp_below_scalar(g: Builder, x: Tensor, high: Scalar) -> Tensor:
    return clamp_to_scalars(g, x, None, high)


@lowers(aten.fmax.default, promotion=NO_OPMATH)
def fmax(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.maximum(_unless_nan(g, x, y), _unless_nan(g, y, x))


@lowers(aten.fmin.default, promotion=NO_OPMATH)
def fmin(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.minimum(_unless_nan(g, x, y), _unless_nan(g, y, x))


@lowers(aten.nan_to_num.default)
def nan_to_num(
    g: Builder, x: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    if x.parts:
        return g.complex(*(nan_to_num(g, part, nan, posinf, neginf) for part in x.parts))
    if x.is_integral:
        return x
    largest = torch.finfo(x.dtype).max
    result = _unless_nan(g, x, 0 if nan is None else nan)
    result = g.where(x == math.inf, largest if posinf is None else posinf, result)
    return g.where(x == -math.inf, -largest if neginf is None else neginf, result)


def _unless_nan(g: Builder, x: Tensor, substitute: Tensor | Scalar) -> Tensor:
    return x if x.is_integral else g.where(g.isnan(x), substitute, x)
