"""The elementary functions that ONNX Runtime has only in float32, to the full relative accuracy of float64."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Tensor, expands
from atenforge.ops.elementwise.numerics import with_sign_of

_FLOAT64 = [torch.float64]
# Beyond this, 1 + x rounds to x, and x^2 is still finite.
_LARGE = 1e20


@expands("Cos", _FLOAT64)
def cos(g: Builder, x: Tensor) -> Tensor:
    """1 - 2 sin(x / 2)^2 cancels near the zeros, where sin(2x) / (2 sin x) does not. Halving and doubling are exact."""
    half_sine = g.op.Sin(x / 2)
    rough = 1 - 2 * half_sine * half_sine
    return g.where((abs(rough) < 0.5) & g.isfinite(2 * x), g.op.Sin(2 * x) / (2 * g.op.Sin(x)), rough)


@expands("Tan", _FLOAT64)
def tan(g: Builder, x: Tensor) -> Tensor:
    return g.op.Sin(x) / g.op.Cos(x)


@expands("Atan", _FLOAT64)
def atan(g: Builder, x: Tensor) -> Tensor:
    """Corrects a float32 guess by the tangent of its error, which differs from that error by a third of its cube."""
    x = g.clamp(x, -_LARGE, _LARGE)
    guess = g.op.Atan(x.to(torch.float32)).to(x.dtype)
    sine, cosine = g.op.Sin(guess), g.op.Cos(guess)
    return guess - (sine - x * cosine) / (cosine + x * sine)


@expands("Asin", _FLOAT64)
def asin(g: Builder, x: Tensor) -> Tensor:
    return g.op.Atan(x / g.sqrt((1 - x) * (1 + x)))


@expands("Acos", _FLOAT64)
def acos(g: Builder, x: Tensor) -> Tensor:
    return 2 * g.op.Atan(g.sqrt((1 - x) / (1 + x)))


@expands("Sinh", _FLOAT64)
def sinh(g: Builder, x: Tensor) -> Tensor:
    size = abs(x)
    growth = g.expm1(size)
    return with_sign_of(g, g.where(growth > _LARGE, _half_exp(g, size), (growth + growth / (growth + 1)) / 2), x)


@expands("Cosh", _FLOAT64)
def cosh(g: Builder, x: Tensor) -> Tensor:
    half = _half_exp(g, abs(x))
    return half + 0.25 / half


@expands("Asinh", _FLOAT64)
def asinh(g: Builder, x: Tensor) -> Tensor:
    size, square = abs(x), x * x
    moderate = g.log1p(size + square / (1 + g.sqrt(1 + square)))
    return with_sign_of(g, g.where(size > _LARGE, g.log(size) + math.log(2), moderate), x)


@expands("Acosh", _FLOAT64)
def acosh(g: Builder, x: Tensor) -> Tensor:
    return g.where(x > _LARGE, g.log(x) + math.log(2), g.log1p(x - 1 + g.sqrt(x - 1) * g.sqrt(x + 1)))


@expands("Atanh", _FLOAT64)
def atanh(g: Builder, x: Tensor) -> Tensor:
    size = abs(x)
    return with_sign_of(g, g.log1p(2 * size / (1 - size)) / 2, x)


def _half_exp(g: Builder, x: Tensor) -> Tensor:
    """exp(x) / 2, which is still finite a little after exp(x) has overflowed."""
    root = g.exp(x / 2)
    return root / 2 * root
