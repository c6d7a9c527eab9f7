"""Bessel functions of orders 0 and 1, and Airy's: a power series near zero, and an envelope beyond."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

from atenforge.ops import INT_TO_FLOAT, Builder, Tensor, aten, lowers
from atenforge.ops.elementwise.numerics import negated_where
from atenforge.ops.special import envelopes
from atenforge.ops.special.constants import digamma_at
from atenforge.ops.special.envelopes import DECAY_START, WAVE_START
from atenforge.ops.special.precision import is_single, piecewise, polynomial, precisely

# The series of I has no cancellation, so it serves until the asymptotic one is exact: from here on, with so many terms.
_GROWTH = {torch.float32: (9.0, 14), torch.float64: (20.0, 24)}
_ORDINARY, _MODIFIED = -1, 1
# A term this small, where the first is 1, is lost.
_NEGLIGIBLE = {torch.float32: 1e-9, torch.float64: 1e-18}


def first_kind(g: Builder, x: Tensor, order: int) -> Tensor:
    """J."""
    size = abs(x)
    far = _oscillating(g, size, order, 0)
    return g.where(size > WAVE_START, _with_parity(g, far, x, order), _power_series(x, order, _ORDINARY, WAVE_START))


def second_kind(g: Builder, x: Tensor, order: int) -> Tensor:
    """Y (DLMF 10.8.1)."""
    near = _logarithmic_series(g, x, order, _ORDINARY, WAVE_START)
    near = (near - 1 / x if order else near) * (2 / math.pi)
    return piecewise(g, (x == 0, -math.inf), (x > WAVE_START, _oscillating(g, x, order, math.pi / 2)), otherwise=near)


def growing(g: Builder, x: Tensor, order: int, *, scaled: bool = False) -> Tensor:
    """I, or if `scaled`, exp(-|x|) I."""
    size = abs(x)
    start, count = _GROWTH[x.dtype]
    coefficients = [1.0]  # DLMF 10.40.1
    for k in range(1, count):
        coefficients.append(coefficients[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    far = _with_parity(g, polynomial(1 / size, coefficients) / (g.sqrt(size) * math.sqrt(math.tau)), x, order)
    near = _power_series(x, order, _MODIFIED, start)
    near, far = (near * g.exp(-size), far) if scaled else (near, far * g.exp(size))
    return g.where(size > start, far, near)


def decaying(g: Builder, x: Tensor, order: int, *, scaled: bool = False) -> Tensor:
    """K (DLMF 10.31.1), or if `scaled`, exp(x) K."""
    near = _logarithmic_series(g, x, order, _MODIFIED, DECAY_START)
    near = 1 / x + near if order else -near
    far = envelopes.decaying(x, order) * math.sqrt(math.pi / 2) / g.sqrt(x)
    near, far = (near * g.exp(x), far) if scaled else (near, far * g.exp(-x))
    return piecewise(g, (x == 0, math.inf), (x > DECAY_START, far), otherwise=near)


def _power_series(
    x: Tensor, order: int, sign: int, reach: float, weight: Callable[[int], float] = lambda _: 1
) -> Tensor:
    """J or I for |x| <= reach (DLMF 10.2.2, 10.25.2), with term k multiplied by `weight(k)`."""
    terms = [1.0]
    while abs(terms[-1]) * (reach / 2) ** (2 * len(terms) - 2) > _NEGLIGIBLE[x.dtype]:
        terms.append(terms[-1] * sign / (len(terms) * (len(terms) + order)))
    half = x / 2
    total = polynomial(half * half, [term * weight(k) for k, term in enumerate(terms)])
    return total * half if order else total


def _logarithmic_series(g: Builder, x: Tensor, order: int, sign: int, reach: float) -> Tensor:
    """What Y and K have in common."""
    weighted = _power_series(x, order, sign, reach, lambda k: (digamma_at(k + 1) + digamma_at(k + 1 + order)) / 2)
    return (g.log(x) - math.log(2)) * _power_series(x, order, sign, reach) - weighted


def _oscillating(g: Builder, x: Tensor, order: int, lag: float) -> Tensor:
    """J, or with a lag of a quarter turn Y: the parts of a Hankel function (DLMF 10.27.8)."""
    return envelopes.wave(g, x, order, (2 * order + 1) * math.pi / 4 + lag) * math.sqrt(2 / math.pi) / g.sqrt(x)


def _with_parity(g: Builder, value: Tensor, x: Tensor, order: int) -> Tensor:
    return negated_where(g, x < 0, value) if order else value


def _lowering(function: Callable[..., Tensor], order: int, *ops: object, **options: bool) -> Callable[..., Tensor]:
    @lowers(*ops, promotion=INT_TO_FLOAT)
    @precisely
    def of_order(g: Builder, x: Tensor) -> Tensor:
        return function(g, x, order, **options)

    return of_order


j0 = _lowering(first_kind, 0, aten.special_bessel_j0.default)
j1 = _lowering(first_kind, 1, aten.special_bessel_j1.default)
y0 = _lowering(second_kind, 0, aten.special_bessel_y0.default)
y1 = _lowering(second_kind, 1, aten.special_bessel_y1.default)
i0 = _lowering(growing, 0, aten.i0.default, aten.special_i0.default, aten.special_modified_bessel_i0.default)
i1 = _lowering(growing, 1, aten.special_i1.default, aten.special_modified_bessel_i1.default)
i0e = _lowering(growing, 0, aten.special_i0e.default, scaled=True)
i1e = _lowering(growing, 1, aten.special_i1e.default, scaled=True)
k0 = _lowering(decaying, 0, aten.special_modified_bessel_k0.default)
k1 = _lowering(decaying, 1, aten.special_modified_bessel_k1.default)
k0e = _lowering(decaying, 0, aten.special_scaled_modified_bessel_k0.default, scaled=True)
k1e = _lowering(decaying, 1, aten.special_scaled_modified_bessel_k1.default, scaled=True)


@lowers(aten.special_spherical_bessel_j0.default, promotion=INT_TO_FLOAT)
@precisely
def spherical_j0(g: Builder, x: Tensor) -> Tensor:
    return piecewise(g, (x == 0, 1), (g.isinf(x), 0), otherwise=g.op.Sin(x) / x)


@lowers(aten.special_airy_ai.default, promotion=INT_TO_FLOAT)
def airy_ai(g: Builder, x: Tensor) -> Tensor:
    """In the widest float, since the phase of its waves grows faster than x, and is rounded."""
    return _airy_ai(g, x.to(g.widest(x.dtype))).to(x.dtype)


def _airy_ai(g: Builder, x: Tensor) -> Tensor:
    """Away from zero, a Bessel function of order 1/3 (DLMF 9.6.2, 9.6.6)."""
    root = g.sqrt(abs(x))
    zeta = abs(x) * root / 1.5
    scale = g.sqrt(root * math.pi)
    cube = x * x * x
    return piecewise(
        g,
        (g.isinf(x), math.nan),
        ((x > 0) & (zeta > DECAY_START), envelopes.decaying(zeta, 1 / 3) * g.exp(-zeta) / (2 * scale)),
        (zeta > WAVE_START, envelopes.wave(g, zeta, 1 / 3, math.pi / 4) / scale),
        otherwise=polynomial(cube, _airy_series(x, 0)) - x * polynomial(cube, _airy_series(x, 1)),
    )


def _airy_series(x: Tensor, power: int) -> list[float]:
    """The sizes of the Maclaurin coefficients of x^power, x^(power + 3) and so on (DLMF 9.4.1)."""
    third = (2 - power) / 3
    terms = [3**-third / math.gamma(third)]
    for n in range(power + 3, 33 if is_single(x) else 48, 3):
        terms.append(terms[-1] / (n * (n - 1)))
    return terms
