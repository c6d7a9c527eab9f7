"""The regularized incomplete gamma functions P and Q = 1 - P. Whichever is small is computed, and not by difference."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, aten, lowers
from atenforge.ops.elementwise.error_function import erfcx
from atenforge.ops.special import gamma
from atenforge.ops.special.precision import is_single, piecewise, polynomial, precisely

# Near x = a, the series and the continued fraction need about sqrt(a) terms. From this a on, Temme's expansion
# serves there, so that a fixed number of terms is enough everywhere.
_LARGE = 20.0
_TERMS = {torch.float32: 32, torch.float64: 60}
_UNIFORM_TERMS = {torch.float32: 14, torch.float64: 28}
# Below this x, the continued fraction is too slow.
_SMALL = 2.0


@lowers(aten.igamma.default, aten.special_gammainc.default, promotion=PROMOTE)
@precisely
def igamma(g: Builder, a: Tensor, x: Tensor) -> Tensor:
    return _with_limits(g, a, x, _lower_and_upper(g, a, x)[0], at_zero=0.0)


@lowers(aten.igammac.default, aten.special_gammaincc.default, promotion=PROMOTE)
@precisely
def igammac(g: Builder, a: Tensor, x: Tensor) -> Tensor:
    return _with_limits(g, a, x, _lower_and_upper(g, a, x)[1], at_zero=1.0)


def _with_limits(g: Builder, a: Tensor, x: Tensor, inside: Tensor, at_zero: float) -> Tensor:
    undefined = (a < 0) | (x < 0) | ((a == 0) & ~(x > 0)) | (g.isinf(a) & g.isinf(x))
    start, end = (x == 0) | g.isinf(a), (a == 0) | g.isinf(x)
    return piecewise(g, (undefined, math.nan), (start, at_zero), (end, 1 - at_zero), otherwise=inside)


def _lower_and_upper(g: Builder, a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    deviance = _deviance(g, a, x)
    # x^a exp(-x) / gamma(a + 1). For a large a, the large terms of its logarithm are cancelled by hand.
    weight = g.where(
        a < _LARGE,
        g.exp(a * g.log(x) - x - gamma.log_gamma_of_positive(g, a + 1)),
        g.exp(-a * deviance - gamma.stirling_remainder(a)) / (g.sqrt(a) * math.sqrt(math.tau)),
    )
    series, fraction, alternating = _expansions(g, a, x)
    central = (a >= _LARGE) & (deviance <= 0.5)
    is_lower = (x < a) | (x < _SMALL)
    part = piecewise(
        g,
        (central, _uniform_expansion(g, a, x, deviance, weight)),
        (is_lower, weight * series),
        otherwise=weight * a / (x - a + 1 - fraction),
    )
    # As a nears 0, P nears 1 even for a small x (DLMF 8.7.3).
    exponent = a * g.log(x) - (gamma.log_gamma_near_two(a) - g.log1p(a))
    sliver = -g.expm1(exponent) - g.exp(exponent) * a * alternating
    upper = piecewise(g, ((a < 0.5) & (x < _SMALL), sliver), (is_lower, 1 - part), otherwise=part)
    return g.where(is_lower, part, 1 - part), upper


def _expansions(g: Builder, a: Tensor, x: Tensor) -> list[Tensor]:
    """P's series (DLMF 8.7.1), the tail of Legendre's continued fraction for Q, and the sum of (-x)^n / (n! (a + n))
    over n >= 1, each from its last term to its first."""

    def step(i: Dim, series: Tensor, fraction: Tensor, alternating: Tensor) -> list[Tensor]:
        n = g.tensor(_TERMS[a.dtype] - i, a.dtype)
        return [
            1 + series * x / (a + n),
            (n - a) / (x - a + (2 * n + 1) - fraction) * n,
            (1 / (a + n) + alternating) * x / -n,
        ]

    return g.loop(step, [g.full((x - a).shape, 0, a.dtype)] * 3, count=_TERMS[a.dtype])


def _deviance(g: Builder, a: Tensor, x: Tensor) -> Tensor:
    """r - 1 - log r for r = x / a. Near r = 1 the terms cancel, so log r is expanded as 2 atanh((r - 1) / (r + 1))."""
    excess = (x - a) / a
    t = excess / (2 + excess)
    series = t * (excess - t * t * polynomial(t * t, [2 / k for k in range(3, 19 if is_single(a) else 37, 2)]))
    return g.where(abs(excess) < 0.5, series, excess - g.log(x / a))


def _uniform_expansion(g: Builder, a: Tensor, x: Tensor, deviance: Tensor, weight: Tensor) -> Tensor:
    """P where x < a, and otherwise Q: Temme's expansion, as Gil, Segura and Temme (2012) sum it."""
    sign = g.where(x < a, -1, g.tensor(1, a.dtype))
    eta = sign * g.sqrt(2 * deviance)
    count = _UNIFORM_TERMS[a.dtype]
    coefficients = g.tensor(_temme_series(count), a.dtype)

    def step(i: Dim, total: Tensor, current: Tensor, following: Tensor) -> list[Tensor]:
        m = count - i
        term = following * (m + 1) / a + g.select(coefficients, 0, m)
        return [total * eta + term, term, current]

    total, _, _ = g.loop(step, [g.full(eta.shape, 0, a.dtype)] * 3, count=count)
    return g.exp(-a * deviance) * erfcx(g, g.sqrt(a * deviance)) / 2 + sign * weight * total


@functools.cache
def _temme_series(degree: int) -> list[float]:
    """The Taylor series of eta / u, where eta^2 / 2 = u - log(1 + u), and so u u' = eta (1 + u)."""
    u = [Fraction(0), Fraction(1)]
    for k in range(2, degree + 2):
        u.append((u[k - 1] - sum(j * u[j] * u[k + 1 - j] for j in range(2, k))) / (k + 1))
    quotient = [Fraction(1)]
    for k in range(1, degree + 1):
        quotient.append(-sum((u[j + 1] * quotient[k - j] for j in range(1, k + 1)), Fraction(0)))
    return [float(coefficient) for coefficient in quotient]
