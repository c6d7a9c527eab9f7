"""The logarithm of the gamma function, its derivatives, and the Hurwitz zeta function."""

from __future__ import annotations

import functools
import math
import operator

import torch

from atenforge.ops import INT_TO_FLOAT, Builder, Dim, Tensor, aten, lowers
from atenforge.ops.elementwise.numerics import literal
from atenforge.ops.elementwise.powers import repeated_product
from atenforge.ops.special.constants import EULER_GAMMA, bernoulli_number, zeta_minus_one
from atenforge.ops.special.precision import is_single, piecewise, polynomial, precisely

# From here on the asymptotic series, with the Bernoulli numbers of these indices, are exact in float64.
_FAR = 10
_EVEN = range(2, 20, 2)
_LARGEST_FACTORIAL = 170
_MOST_FACTORS = 16
# Nearer to zero, log |gamma(x)| is -log |x| on both sides, and the reflection's quotient could overflow.
_NEAR_ZERO = {torch.float32: 1e-20, torch.float64: 1e-100}
# Beyond this s, PyTorch gives NaN for a zeta(s, q) that underflows.
_LARGEST_EXPONENT = 2.5e13


@lowers(aten.lgamma.default, aten.special_gammaln.default, promotion=INT_TO_FLOAT)
@precisely
def lgamma(g: Builder, x: Tensor) -> Tensor:
    """log |gamma(x)|, by reflection for negative x (DLMF 5.5.3)."""
    size = abs(x)
    direct = log_gamma_of_positive(g, size)
    reflected = g.log(math.pi / abs(g.op.Sin(_angle_from_pole(g, x)))) - g.log(size) - direct
    is_infinite = _is_pole(g, x) | g.isinf(x)
    return piecewise(g, (is_infinite, math.inf), (x < -_NEAR_ZERO[x.dtype], reflected), otherwise=direct)


@lowers(aten.mvlgamma.default, aten.special_multigammaln.default, promotion=INT_TO_FLOAT)
@precisely
def mvlgamma(g: Builder, x: Tensor, p: int) -> Tensor:
    terms = lgamma(g, g.unsqueeze(x, -1) - g.arange(p, x.dtype) / 2)
    return g.sum(terms, -1) + p * (p - 1) / 4 * math.log(math.pi)


def log_gamma_of_positive(g: Builder, x: Tensor) -> Tensor:
    """A Taylor series round the zeros at 1 and 2, and Stirling's series beyond them."""
    nearest = g.op.Round(x)
    z = x - nearest
    near = log_gamma_near_two(z) - g.where(nearest < 2, g.log1p(z), 0) - g.where(nearest < 1, g.log(x), 0)
    if is_single(x):
        # Down the recurrence to the Taylor series. On the way up to Stirling's, two digits would cancel.
        falling = functools.reduce(operator.mul, (g.where(nearest > k, z + k, 1) for k in range(2, _FAR)))
        return piecewise(g, (nearest <= 2, near), (x < _FAR, near + g.log(falling)), otherwise=_stirling(g, x))
    shift = _FAR - 2
    stirling = _stirling(g, g.where(x < _FAR, x + shift, x))
    rising = functools.reduce(operator.mul, (x + k for k in range(shift)))
    return piecewise(g, (nearest <= 2, near), (x < _FAR, stirling - g.log(rising)), otherwise=stirling)


def _stirling(g: Builder, x: Tensor) -> Tensor:
    return (x - 0.5) * (g.log(x) - 1) + (stirling_remainder(x) + (math.log(math.tau) - 1) / 2)


def log_gamma_near_two(z: Tensor) -> Tensor:
    """log gamma(2 + z), for |z| <= 1/2 (DLMF 5.7.3)."""
    return z * polynomial(z, _taylor_series_at_two()[: 12 if is_single(z) else None])


@functools.cache
def _taylor_series_at_two() -> list[float]:
    return [1 - EULER_GAMMA, *((-1) ** k * zeta_minus_one(k) / k for k in range(2, 27))]


def stirling_remainder(x: Tensor) -> Tensor:
    """What Stirling's formula leaves out of log gamma(x), for x >= 10 (DLMF 5.11.1)."""
    return polynomial(1 / (x * x), [float(bernoulli_number(k) / (k * (k - 1))) for k in _indices(x)]) / x


def _indices(x: Tensor) -> range:
    return _EVEN[:3] if is_single(x) else _EVEN


@lowers(aten.digamma.default, aten.special_digamma.default, aten.special_psi.default, promotion=INT_TO_FLOAT)
@precisely
def digamma(g: Builder, x: Tensor) -> Tensor:
    """The asymptotic series (DLMF 5.11.2), ten steps of the recurrence away, and by reflection for negative x."""
    y = g.where(x < 0, 1 - x, x)
    far = y + _FAR
    square = 1 / (far * far)
    series = g.log(far) - 0.5 / far - square * polynomial(square, [float(bernoulli_number(k) / k) for k in _indices(x)])
    direct = series - functools.reduce(operator.add, (1 / (y + k) for k in reversed(range(_FAR))))
    angle = _angle_from_pole(g, x)
    reflected = direct - math.pi * g.op.Sin(math.pi / 2 - abs(angle)) / g.op.Sin(angle)
    return piecewise(g, ((x < 0) & _is_pole(g, x), math.nan), (x < 0, reflected), otherwise=direct)


@lowers(aten.polygamma.default, aten.special_polygamma.default, promotion=INT_TO_FLOAT)
def polygamma(g: Builder, n: int, x: Tensor) -> Tensor:
    if n < 2:
        return _trigamma(g, x) if n else digamma(g, x)
    factorial = float(math.factorial(n)) if n <= _LARGEST_FACTORIAL else math.inf
    wide = x.to(g.precise(x.dtype))
    return (zeta(g, g.tensor(n + 1, wide.dtype), wide) * (factorial if n % 2 else -factorial)).to(x.dtype)


@lowers(aten.polygamma_.default)
def polygamma_in_place(g: Builder, x: Tensor, n: int) -> Tensor:
    """Its arguments come in the other order."""
    return polygamma(g, n, x)


def _trigamma(g: Builder, x: Tensor) -> Tensor:
    wide = x.to(g.precise(x.dtype))
    direct = _zeta_of_positive(g, g.tensor(2, wide.dtype), g.where(wide < 0, 1 - wide, wide))
    # At the poles PyTorch's result is finite, because it rounds pi x before it takes the sine.
    angle = g.where(_is_pole(g, wide), (x * math.pi).to(wide.dtype), _angle_from_pole(g, wide))
    cosecant = math.pi / g.op.Sin(angle)
    return g.where(wide < 0, cosecant * cosecant - direct, direct).to(x.dtype)


@lowers(
    aten.special_zeta.default, aten.special_zeta.self_scalar, aten.special_zeta.other_scalar, promotion=INT_TO_FLOAT
)
@precisely
def zeta(g: Builder, s: Tensor, q: Tensor) -> Tensor:
    """The sum of (q + k)^-s over k >= 0."""

    def negative_terms() -> list[Tensor]:
        """They are the difference of two such sums, with bases of the opposite sign."""
        below, beyond = (_zeta_of_positive(g, s, base) for base in (g.op.Ceil(q) - q, 1 - q))
        if not is_single(q):
            return [g.where(q < 0, total + (-1.0) ** s * (below - beyond), total)]
        sign = (-1.0) ** s
        clash = g.isinf(total) & g.isinf(below) & (sign < 0)
        whole = g.where(clash, _across_overflow(g, s, q, beyond), total + sign * (below - beyond))
        return [g.where(q < 0, whole, total)]

    total = _zeta_of_positive(g, s, g.where(q < 0, q - g.op.Floor(q), q))
    (whole,) = g.cond(g.any(q < 0), negative_terms, lambda: [total])
    return piecewise(
        g,
        (s == 1, math.inf),
        (s < 1, math.nan),
        (_is_pole(g, q), math.inf),
        ((q == math.inf) | ((s > _LARGEST_EXPONENT) & (total == 0)), math.nan),
        otherwise=whole,
    )


def _across_overflow(g: Builder, s: Tensor, q: Tensor, beyond: Tensor) -> Tensor:
    """Zeta for an odd s, where the terms on both sides of zero overflow in float32. PyTorch sums in float64, so the
    nearer term decides, unless both overflow there too."""
    side = g.op.Floor(q) + 0.5 - q
    overflows = s * g.log(0.5 + abs(side)) < -math.log(torch.finfo(torch.float64).max)
    return piecewise(g, (overflows, math.nan), (side == 0, beyond), otherwise=side * math.inf)


def _zeta_of_positive(g: Builder, s: Tensor, q: Tensor) -> Tensor:
    """Ten terms, and the Euler-Maclaurin formula for the rest (DLMF 25.11.43)."""
    far = q + _FAR
    square = 1 / (far * far)
    indices = range(2 * _FAR, 0, -2)
    weights = g.tensor([float(bernoulli_number(k) / math.factorial(k)) for k in indices], q.dtype)

    def one_term_of_each(i: Dim, head: Tensor, series: Tensor) -> list[Tensor]:
        k = g.tensor(_FAR - i, q.dtype)
        top = s + 2 * k
        return [head + _inverse_power(q + (k - 1), s), series * (top * (top - 1)) * square + g.select(weights, 0, i)]

    zeros = g.full(g.broadcast_shape(s.shape, q.shape), 0, q.dtype)
    head, series = g.loop(one_term_of_each, [zeros, zeros], count=_FAR)
    power = far ** (1 - s)
    return head + g.where(power == 0, 0, power * (1 / (s - 1) + 0.5 / far + series * s * square))


def _inverse_power(x: Tensor, s: Tensor) -> Tensor:
    """x^-s. A GPU's Pow is exp(-s log x), whose error grows with that logarithm, which float32 can't spare."""
    order = literal(s)
    if is_single(x) and order is not None and order in range(1, _MOST_FACTORS + 1):
        return 1 / repeated_product(x, int(order.real))
    return x**-s


def _is_pole(g: Builder, x: Tensor) -> Tensor:
    return (x <= 0) & (x == g.op.Floor(x))


def _angle_from_pole(g: Builder, x: Tensor) -> Tensor:
    """pi x, less the nearest multiple of pi. The subtraction comes first, where it is exact."""
    return (x - g.op.Round(x)) * math.pi
