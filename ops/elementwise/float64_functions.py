"""The elementary functions that ONNX Runtime lacks in float64, or has only roughly, to full relative accuracy."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Like, Tensor, expands
from atenforge.ops.elementwise.numerics import negated_where, with_sign_of

_FLOAT64 = [torch.float64]
# Beyond this, 1 + x rounds to x, and x^2 is still finite.
_LARGE = 1e20
# Below this, the runtime's Sin and Cos subtract a rounded multiple of pi, and lose every digit near their zeros.
_ROUGHLY_REDUCED = 16.0
# Pi in three pieces. The first two are short enough for their small multiples to be exact (Cody and Waite).
_PI_HEAD = round(math.pi * 2**26) / 2**26
_PI_PIECES = (_PI_HEAD, math.pi - _PI_HEAD, math.sin(math.pi))


@expands("Sin", _FLOAT64, repair=True)
def sin_near_zeros(g: Builder, x: Tensor) -> Tensor:
    affected = (abs(x) > 1) & (abs(x) < _ROUGHLY_REDUCED)
    return _sin_from_zero(g, x, g.where(affected, g.op.Round(x / math.pi), 0), 0.0)


@expands("Cos", _FLOAT64, repair=True)
def cos_near_zeros(g: Builder, x: Tensor) -> Tensor:
    return g.where(abs(x) < _ROUGHLY_REDUCED, _sin_from_zero(g, x, g.op.Ceil(x / math.pi), 0.5), g.op.Cos(x))


def _sin_from_zero(g: Builder, x: Tensor, half_turns: Tensor, phase: float) -> Tensor:
    """sin(x + phase pi), from the distance between x and the zero at (half_turns - phase) pi."""
    multiple = half_turns - phase if phase else half_turns
    for piece in _PI_PIECES:
        x = x - multiple * piece
    (sine,) = g.append("Sin", [x], {}, [Like(x.dtype, x.shape)])
    return negated_where(g, g.fmod(abs(half_turns), 2) == 1, sine)


@expands("Cos", _FLOAT64)
def cos_by_sin(g: Builder, x: Tensor) -> Tensor:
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
