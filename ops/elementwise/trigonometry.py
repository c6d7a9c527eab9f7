"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

from atenforge.ops import INT_TO_FLOAT, Builder, Tensor, aten, lowers


@lowers(aten.sin.default, promotion=INT_TO_FLOAT)
def sin(g: Builder, x: Tensor) -> Tensor:
    return g.op.Sin(x)


@lowers(aten.cos.default, promotion=INT_TO_FLOAT)
def cos(g: Builder, x: Tensor) -> Tensor:
    return g.op.Cos(x)


@lowers(aten.tanh.default, promotion=INT_TO_FLOAT)
def tanh(g: Builder, x: Tensor) -> Tensor:
    return g.op.Tanh(x)
