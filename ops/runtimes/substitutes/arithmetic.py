"""Elementwise ops and activations that are a few commoner ones."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import FLOATS, Builder, Like, Tensor, opmath
from atenforge.ops.core.rewrites import SUBSTITUTES


@SUBSTITUTES.add("Round", FLOATS)
def round_half_to_even(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor:
    """Adding and subtracting 2^23 is shorter, but depends on the rounding mode, and a compiler may cancel the two."""
    floor = g.op.Floor(x)
    fraction = x - floor
    is_odd = g.op.Floor(floor * 0.5) * 2 < floor
    return g.where(g.where(is_odd, fraction >= 0.5, fraction > 0.5), g.op.Ceil(x), floor)


@SUBSTITUTES.add("Sign", (*FLOATS, torch.int32))
def sign(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor:
    return g.where(x > 0, 1, g.where(x < 0, -1, abs(x)))


@SUBSTITUTES.add("Neg", [torch.int32])
def negate(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor:
    return 0 - x


@SUBSTITUTES.add("Abs", [torch.int32])
def magnitude(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor:
    return g.maximum(x, -x)


@SUBSTITUTES.add("Relu", [torch.int32])
def relu(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor:
    return g.maximum(x, 0)


@SUBSTITUTES.add("Sum", FLOATS)
def unfusable_sum(g: Builder, outs: Sequence[Like], first: Tensor, *others: Tensor) -> Tensor:
    """A Sum is there to hide a value or an addition from ONNX Runtime's fusions, so this has no Add either."""
    if not others:
        return g.maximum(first, first)
    for other in others:
        first = first - -other
    return first


@SUBSTITUTES.add("LogSoftmax", FLOATS)
def log_softmax(g: Builder, outs: Sequence[Like], x: Tensor, axis: int = -1) -> Tensor:
    wide = x.to(opmath(x.dtype))
    shifted = wide - g.reduce("ReduceMax", wide, axis, keepdim=True)
    return (shifted - g.log(g.sum(g.exp(shifted), axis, keepdim=True))).to(x.dtype)


@SUBSTITUTES.add("Celu", FLOATS)
def celu(g: Builder, outs: Sequence[Like], x: Tensor, alpha: float = 1.0) -> Tensor:
    wide = x.to(opmath(x.dtype))
    return g.where(wide > 0, wide, g.expm1(wide / alpha) * alpha).to(x.dtype)


@SUBSTITUTES.add("Selu", FLOATS)
def selu(
    g: Builder, outs: Sequence[Like], x: Tensor, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Tensor:
    unscaled: Tensor = g.op.Elu(x.to(opmath(x.dtype)), alpha=alpha)
    return (unscaled * gamma).to(x.dtype)
