"""The few gradients of elementwise functions that autograd does not write with ordinary ops."""

from __future__ import annotations

import math

from atenforge.ops import PROMOTE, Builder, Tensor, aten, lowers


@lowers(aten.sigmoid_backward.default, promotion=PROMOTE)
def sigmoid_backward(g: Builder, gradient: Tensor, y: Tensor) -> Tensor:
    return gradient * ((1 - y) * y).conj()


@lowers(aten.tanh_backward.default, promotion=PROMOTE)
def tanh_backward(g: Builder, gradient: Tensor, y: Tensor) -> Tensor:
    return gradient * (1 - y * y).conj()


@lowers(aten.logit_backward.default, promotion=PROMOTE)
def logit_backward(g: Builder, gradient: Tensor, x: Tensor, eps: float | None) -> Tensor:
    """A negative `eps` stands for none."""
    slope = gradient / (x * (1 - x))
    margin = g.tensor(-1 if eps is None else eps, x.dtype)
    low = g.maximum(margin, 0)
    return g.where((x < low) | (x > 1 - low), g.where(margin < 0, math.nan, g.tensor(0, x.dtype)), slope)
