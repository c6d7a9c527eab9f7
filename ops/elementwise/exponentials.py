"""Exponentials and logarithms."""

from __future__ import annotations

import dataclasses
import math

import torch

from atenforge.ops import COMPLEX, INT_TO_FLOAT, PROMOTE, Builder, Tensor, aten, expands, lowers
from atenforge.ops.elementwise.numerics import widened

# Beside a half tensor, a scalar is rounded to half precision too.
_ROUNDING_SCALARS = dataclasses.replace(INT_TO_FLOAT, widen=False)


@lowers(aten.exp.default, promotion=INT_TO_FLOAT)
def exp(g: Builder, x: Tensor) -> Tensor:
    return g.exp(x)


@lowers(aten.log.default, promotion=INT_TO_FLOAT)
def log(g: Builder, x: Tensor) -> Tensor:
    return g.log(x)


@lowers(aten.sigmoid.default, promotion=INT_TO_FLOAT)
def sigmoid(g: Builder, x: Tensor) -> Tensor:
    return g.op.Sigmoid(x)


@expands("Sigmoid", COMPLEX)
@expands("Sigmoid", [torch.float64], repair=True)
def sigmoid_by_exp(g: Builder, x: Tensor) -> Tensor:
    """The runtime's float64 kernel takes 1 - sigmoid(-x), which leaves no correct digit below -37."""
    return 1 / (1 + g.exp(-x))


@lowers(aten.exp2.default, promotion=INT_TO_FLOAT)
def exp2(g: Builder, x: Tensor) -> Tensor:
    return g.exp(x * math.log(2)) if x.is_complex else 2.0**x


@lowers(aten.expm1.default, promotion=INT_TO_FLOAT)
def expm1(g: Builder, x: Tensor) -> Tensor:
    if not x.is_complex:
        return g.expm1(x)
    # cos(b) - 1 = -2 sin(b / 2)^2, which does not cancel.
    half_sine = g.op.Sin(x.imag / 2)
    real = g.expm1(x.real) * g.op.Cos(x.imag) - 2 * half_sine * half_sine
    return g.complex(real, g.exp(x.real) * g.op.Sin(x.imag))


@lowers(aten.log1p.default, promotion=INT_TO_FLOAT)
def log1p(g: Builder, x: Tensor) -> Tensor:
    if not x.is_complex:
        return g.log1p(x)
    # Near zero, |1 + x|^2 - 1 is summed without the 1.
    near_zero = g.log1p(x.real * (2 + x.real) + x.imag * x.imag) / 2
    plain = g.log(g.complex(1 + x.real, x.imag))
    return g.complex(g.where(abs(x) < 0.5, near_zero, plain.real), plain.imag)


@lowers(aten.log2.default, promotion=INT_TO_FLOAT)
def log2(g: Builder, x: Tensor) -> Tensor:
    return _logarithm(g, x, 2.0)


@lowers(aten.log10.default, promotion=INT_TO_FLOAT)
def log10(g: Builder, x: Tensor) -> Tensor:
    return _logarithm(g, x, 10.0)


def _logarithm(g: Builder, x: Tensor, base: float) -> Tensor:
    """Divides out the nearest power of the base first, so that the logarithm of such a power is exactly whole."""
    estimate = g.log(x) / math.log(base)
    if x.is_complex:
        return estimate
    limit = math.floor(-math.log(torch.finfo(x.dtype).tiny, base))
    whole = g.clamp(g.op.Round(estimate), -limit, limit)
    return whole + g.log(x / base**whole) / math.log(base)


@lowers(aten.logaddexp.default, promotion=PROMOTE)
def logaddexp(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    if x.is_complex:
        x_leads = x.real >= y.real
        # In complex128, because terms of opposite phase cancel.
        large, small = (z.to(torch.complex128) for z in (g.where(x_leads, x, y), g.where(x_leads, y, x)))
        return (large + log1p(g, g.exp(small - large))).to(x.dtype)
    return g.maximum(x, y) + g.log1p(g.exp(-_gap(g, x, y)))


@lowers(aten.logaddexp2.default, promotion=PROMOTE)
def logaddexp2(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.maximum(x, y) + g.log1p(2.0 ** -_gap(g, x, y)) / math.log(2)


def _gap(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    """|x - y|, which is zero between equal infinities too."""
    return g.where(x == y, 0, abs(x - y))


@lowers(aten.logit.default, promotion=INT_TO_FLOAT)
def logit(g: Builder, x: Tensor, eps: float | None = None) -> Tensor:
    if eps is not None and eps >= 0:
        low = g.tensor(eps, x.dtype)
        x = g.where(x < low, low, g.minimum(x, 1 - low))
    return g.log(x / (1 - x))


@lowers(aten.xlogy.Tensor, aten.xlogy.Scalar_Other, aten.xlogy.Scalar_Self, promotion=_ROUNDING_SCALARS)
def xlogy(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return _times_logarithm(g, x, y, g.log(widened(y)))


@lowers(
    aten.special_xlog1py.default,
    aten.special_xlog1py.other_scalar,
    aten.special_xlog1py.self_scalar,
    promotion=_ROUNDING_SCALARS,
)
def xlog1py(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return _times_logarithm(g, x, y, g.log1p(widened(y)))


def _times_logarithm(g: Builder, x: Tensor, y: Tensor, logarithm: Tensor) -> Tensor:
    rounded = widened(logarithm.to(x.dtype))  # As in PyTorch.
    return g.where((x == 0) & ~g.isnan(y), 0, widened(x) * rounded).to(x.dtype)
