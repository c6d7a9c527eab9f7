"""The normal distribution's CDF and quantiles, the inverse error function, and entropy."""

from __future__ import annotations

import functools
import math

from atenforge.ops import INT_TO_FLOAT, Builder, Tensor, aten, lowers
from atenforge.ops.elementwise.error_function import erfcx, exp_of_square
from atenforge.ops.elementwise.numerics import negated_where
from atenforge.ops.special.precision import is_single, piecewise, polynomial, precisely

_ROOT_HALF = math.sqrt(0.5)
# The constant of Winitzki's approximation to erf, whose inverse is good to 0.4%.
_WINITZKI = 8 * (math.pi - 3) / (3 * math.pi * (4 - math.pi))


@lowers(aten.special_ndtr.default, promotion=INT_TO_FLOAT)
def ndtr(g: Builder, x: Tensor) -> Tensor:
    tail = exp_of_square(g, x, -0.5) * _scaled_tail(g, x)
    return g.where(x < 0, tail, 1 - tail)


@lowers(aten.special_log_ndtr.default, promotion=INT_TO_FLOAT)
def log_ndtr(g: Builder, x: Tensor) -> Tensor:
    scaled = _scaled_tail(g, x)
    return g.where(x < 0, g.log(scaled) - x / 2 * x, g.log1p(-exp_of_square(g, x, -0.5) * scaled))


def _scaled_tail(g: Builder, x: Tensor) -> Tensor:
    """The probability beyond |x|, times exp(x^2 / 2)."""
    return erfcx(g, abs(x) * _ROOT_HALF) / 2


@lowers(aten.erfinv.default, aten.special_erfinv.default, promotion=INT_TO_FLOAT)
@precisely
def erfinv(g: Builder, y: Tensor) -> Tensor:
    return _inverse_erf(g, y, 1 - abs(y))


@lowers(aten.special_ndtri.default, promotion=INT_TO_FLOAT)
@precisely
def ndtri(g: Builder, p: Tensor) -> Tensor:
    return _inverse_erf(g, 2 * p - 1, 2 * g.minimum(p, 1 - p)) * math.sqrt(2)


def _inverse_erf(g: Builder, y: Tensor, tail: Tensor) -> Tensor:
    """`tail` is 1 - |y|, which the caller may know to more digits than y."""
    far = negated_where(g, y < 0, g.where(tail == 0, math.inf, _inverse_erfc(g, tail)))
    return g.where(tail < 0.5, far, y * polynomial(y * y, _inverse_erf_series()[: 11 if is_single(y) else None]))


def _inverse_erfc(g: Builder, tail: Tensor) -> Tensor:
    """Two steps of Halley's method on log erfc(x) = log tail, each of which triples the correct digits."""
    target = g.log(tail)
    w = -(target + g.log(2 - tail))
    b = 2 / (math.pi * _WINITZKI) - w / 2
    x = g.sqrt(g.sqrt(b * b + w / _WINITZKI) - b)
    for _ in range(2):
        scaled = erfcx(g, x)
        hazard = 2 / math.sqrt(math.pi) / scaled
        newton = (g.log(scaled) - x * x - target) / hazard
        x = x + newton / (1 + newton * (hazard / 2 - x))
    return x


@functools.cache
def _inverse_erf_series() -> list[float]:
    """The Maclaurin series of erfinv(y) / y in y^2 (Carlitz 1963), as far as float64 needs it for |y| <= 1/2."""
    c = [1.0]
    for k in range(1, 25):
        c.append(math.fsum(c[m] * c[k - 1 - m] / ((m + 1) * (2 * m + 1)) for m in range(k)))
    return [c[k] / (2 * k + 1) * (math.sqrt(math.pi) / 2) ** (2 * k + 1) for k in range(len(c))]


@lowers(aten.special_entr.default, promotion=INT_TO_FLOAT)
def entr(g: Builder, x: Tensor) -> Tensor:
    return piecewise(g, (x < 0, -math.inf), (x == 0, 0), otherwise=-x * g.log(x))
