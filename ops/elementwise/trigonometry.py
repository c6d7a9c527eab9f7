"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math

from atenforge.ops import INT_TO_FLOAT, Builder, Tensor, aten, lowers
from atenforge.ops.elementwise.numerics import with_sign_of


@lowers(aten.sin.default, promotion=INT_TO_FLOAT)
def sin(g: Builder, x: Tensor) -> Tensor:
    return g.op.Sin(x)


@lowers(aten.cos.default, promotion=INT_TO_FLOAT)
def cos(g: Builder, x: Tensor) -> Tensor:
    return g.op.Cos(x)


@lowers(aten.tan.default, promotion=INT_TO_FLOAT)
def tan(g: Builder, x: Tensor) -> Tensor:
    return g.op.Tan(x)


@lowers(aten.asin.default, promotion=INT_TO_FLOAT)
def asin(g: Builder, x: Tensor) -> Tensor:
    return g.op.Asin(x)


@lowers(aten.acos.default, promotion=INT_TO_FLOAT)
def acos(g: Builder, x: Tensor) -> Tensor:
    return g.op.Acos(x)


@lowers(aten.atan.default, promotion=INT_TO_FLOAT)
def atan(g: Builder, x: Tensor) -> Tensor:
    return g.op.Atan(x)


@lowers(aten.sinh.default, promotion=INT_TO_FLOAT)
def sinh(g: Builder, x: Tensor) -> Tensor:
    return g.op.Sinh(x)


@lowers(aten.cosh.default, promotion=INT_TO_FLOAT)
def cosh(g: Builder, x: Tensor) -> Tensor:
    return g.op.Cosh(x)


@lowers(aten.tanh.default, promotion=INT_TO_FLOAT)
def tanh(g: Builder, x: Tensor) -> Tensor:
    return g.op.Tanh(x)


@lowers(aten.asinh.default, promotion=INT_TO_FLOAT)
def asinh(g: Builder, x: Tensor) -> Tensor:
    return g.op.Asinh(x)


@lowers(aten.acosh.default, promotion=INT_TO_FLOAT)
def acosh(g: Builder, x: Tensor) -> Tensor:
    return g.op.Acosh(x)


@lowers(aten.atanh.default, promotion=INT_TO_FLOAT)
def atanh(g: Builder, x: Tensor) -> Tensor:
    return g.op.Atanh(x)


@lowers(aten.atan2.default, promotion=INT_TO_FLOAT)
def atan2(g: Builder, y: Tensor, x: Tensor) -> Tensor:
    rise, run = abs(y), abs(x)
    # 0 / 0 counts as 0, and inf / inf as 1.
    acute = g.op.Atan(g.where(rise == run, g.op.Sign(rise), rise / run))
    return with_sign_of(g, g.where(g.signbit(x), math.pi - acute, acute), y)


@lowers(aten.sinc.default, promotion=INT_TO_FLOAT)
def sinc(g: Builder, x: Tensor) -> Tensor:
    angle = x * math.pi
    return g.where(x == 0, 1, g.op.Sin(angle) / angle)


@lowers(aten.deg2rad.default, promotion=INT_TO_FLOAT)
def deg2rad(g: Builder, x: Tensor) -> Tensor:
    return x * (math.pi / 180)


@lowers(aten.rad2deg.default, promotion=INT_TO_FLOAT)
def rad2deg(g: Builder, x: Tensor) -> Tensor:
    return x * (180 / math.pi)
