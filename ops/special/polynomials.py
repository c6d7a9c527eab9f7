"""Orthogonal polynomials, whose degree is a tensor too.

As in PyTorch, the degree is truncated, a negative one gives 0, and an overflow turns into NaN two degrees on.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from atenforge.ops import INT_TO_FLOAT, Builder, Dim, Tensor, aten, lowers
from atenforge.ops.special.precision import is_single

# p[k + 1] from k, p[k] and p[k - 1].
Step = Callable[[Tensor, Tensor, Tensor], Tensor]


class Request(NamedTuple):
    """What a polynomial is computed for."""

    dtype: torch.dtype  # Of the result.
    highest: int | None  # The highest degree, if the degrees are constants.


# The polynomial at a wide x, for degrees that are not negative: int64, or float32 for `_Chebyshev.by_doubling`.
Polynomial = Callable[[Builder, Tensor, Tensor, Request], Tensor]

# PyTorch gives NaN beyond these.
_HIGHEST_HERMITE_DEGREE = {torch.float32: 128, torch.float64: 512}
# Beyond this degree, one rounding of a float32 x moves a Chebyshev polynomial through a whole period.
_SINGLE_BITS = 24


def _lowering(op: Any, polynomial: Polynomial, *, shifted: bool = False) -> Callable[..., Tensor]:
    @lowers(op.default, op.x_scalar, op.n_scalar, promotion=INT_TO_FLOAT)
    def of_degree(g: Builder, x: Tensor, n: Tensor) -> Tensor:
        valid = (n > -1) & (n < 2.0**63)
        highest = _highest_degree(n)
        # A recurrence of unknown length is a loop, which leaves the device in any case.
        is_straight = isinstance(polynomial, _Chebyshev) or highest is not None
        wide = x.to(g.precise(x.dtype) if is_straight else g.widest(x.dtype))
        by_doubling = isinstance(polynomial, _Chebyshev) and is_single(wide)
        wide, degree = g.broadcast(wide, g.where(valid, n, 0).to(wide.dtype if by_doubling else torch.int64))
        values = polynomial(g, 2 * wide - 1 if shifted else wide, degree, Request(x.dtype, highest))
        return g.where(valid, values, 0).to(x.dtype)

    return of_degree


def _highest_degree(n: Tensor) -> int | None:
    if n.constant is None or n.is_empty:
        return None
    return int(n.constant.nan_to_num(0, 0, 0).max().clamp(min=0))


def _recurrence(g: Builder, n: Tensor, linear: Tensor, step: Step, request: Request) -> Tensor:
    """p[n], from p[0] = 1 and p[1] = `linear`. It stops once every element has reached its degree or NaN."""
    dtype = request.dtype

    def overflowed(p: Tensor) -> Tensor:
        return p if dtype == p.dtype else g.where(abs(p) > torch.finfo(dtype).max, p * math.inf, p)

    def advance(_: Dim, k: Tensor, current: Tensor, previous: Tensor) -> list[Tensor]:
        return [k + 1, g.where(k < n, overflowed(step(k.to(linear.dtype), current, previous)), current), current]

    ones = g.full(n.shape, 1, linear.dtype)
    state = [g.tensor(1), g.where(n == 0, ones, overflowed(linear)), ones]
    enough = None if request.highest is None else max(request.highest - 1, 1)
    return g.loop(advance, state, while_=lambda k, current, _: g.any((k < n) & ~g.isnan(current)), enough=enough)[1]


@dataclasses.dataclass(frozen=True)
class _Chebyshev:
    """The four kinds share a recurrence, and differ in p[1] = slope x + offset."""

    slope: int
    offset: int

    def __call__(self, g: Builder, x: Tensor, n: Tensor, request: Request) -> Tensor:
        if is_single(x):
            return self.by_doubling(g, x, n, request)
        inside = abs(x) <= 1
        degree_inside = g.where(inside, n, 0)
        cosine, sine_ratio = _multiple_angle(g, x, (1 - x) * (1 + x), degree_inside)
        outside = _recurrence(g, g.where(inside, 0, n), self.linear(x), lambda _, p, q: 2 * x * p - q, request)
        return g.where(inside, self.at_angle(x, cosine, sine_ratio), outside)

    def linear(self, x: Tensor) -> Tensor:
        return x * self.slope + self.offset

    def at_angle(self, x: Tensor, cosine: Tensor, sine_ratio: Tensor) -> Tensor:
        return cosine + (x * (self.slope - 1) + self.offset) * sine_ratio

    def by_doubling(self, g: Builder, x: Tensor, n: Tensor, request: Request) -> Tensor:
        """In a fixed number of steps. Beyond [-1, 1] the angle is imaginary, and the last two degrees are reached one
        at a time, so that an overflow turns into NaN as it does in the recurrence."""
        n, inside = g.op.Floor(abs(n)), abs(x) <= 1
        sine_squared = g.maximum((1 - x) * (1 + x), -torch.finfo(x.dtype).max)
        # The cap is a multiple of the periods at 0 and at 1/2.
        start = g.minimum(g.where(inside, n, g.maximum(n - 2, 0)), 2**_SINGLE_BITS - 4)
        bits = _SINGLE_BITS if request.highest is None else min(request.highest.bit_length(), _SINGLE_BITS)
        cosine, sine_ratio = _multiple_angle(g, x, sine_squared, start, max(bits, 1))
        first = self.at_angle(x, cosine, sine_ratio)
        second = self.at_angle(x, x * cosine - sine_squared * sine_ratio, cosine + x * sine_ratio)
        outside = g.where(n < 2, g.where(n == 0, 1, self.linear(x)), 2 * x * second - first)
        # Each squaring doubles the error in the modulus of exp(int), which is known to be 1.
        modulus = g.sqrt(cosine * cosine + sine_squared * sine_ratio * sine_ratio)
        sine_ratio = g.where(sine_squared == 0, n * cosine * x, sine_ratio)
        return g.where(inside, self.at_angle(x, cosine, sine_ratio) / modulus, outside)


def _multiple_angle(g: Builder, x: Tensor, sine_squared: Tensor, n: Tensor, bits: int | None = None) -> list[Tensor]:
    """cos(nt) and sin(nt) / sin(t) for x = cos(t), by repeated squaring of exp(it). `bits` are enough for any `n`."""

    def add_angles(c: Tensor, s: Tensor, other_c: Tensor, other_s: Tensor) -> list[Tensor]:
        return [c * other_c - sine_squared * s * other_s, c * other_s + s * other_c]

    def next_bit(_: Dim, rest: Tensor, c: Tensor, s: Tensor, *power: Tensor) -> list[Tensor]:
        odd = rest % 2 == 1 if rest.is_integral else g.op.Floor(rest * 0.5) < rest * 0.5
        with_bit = add_angles(c, s, *power)
        return [
            g.op.Div(rest, 2) if rest.is_integral else g.op.Floor(rest * 0.5),
            g.where(odd, with_bit[0], c),
            g.where(odd, with_bit[1], s),
            *add_angles(*power, *power),
        ]

    ones, zeros = (g.full(n.shape, value, x.dtype) for value in (1, 0))
    return g.loop(next_bit, [n, ones, zeros, x, ones], while_=lambda rest, *_: g.any(rest > 0), enough=bits)[1:3]


def _hermite(scale: int) -> Polynomial:
    """The physicists' for a scale of 2, and the probabilists' for 1."""

    def polynomial(g: Builder, x: Tensor, n: Tensor, request: Request) -> Tensor:
        linear = g.where(n > _HIGHEST_HERMITE_DEGREE[request.dtype], math.nan, x * scale)
        return _recurrence(g, n, linear, lambda k, p, q: (x * p - k * q) * scale, request)

    return polynomial


def _laguerre(g: Builder, x: Tensor, n: Tensor, request: Request) -> Tensor:
    n = g.where(x == 0, 0, n)
    return _recurrence(g, n, 1 - x, lambda k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1), request)


def _legendre(g: Builder, x: Tensor, n: Tensor, request: Request) -> Tensor:
    n = g.where(abs(x) == 1, n % 2, n)
    return _recurrence(g, n, x, lambda k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1), request)


_T, _U, _V, _W = _Chebyshev(1, 0), _Chebyshev(2, 0), _Chebyshev(2, -1), _Chebyshev(2, 1)
_PLAIN: dict[Any, Polynomial] = {
    aten.special_chebyshev_polynomial_t: _T,
    aten.special_chebyshev_polynomial_u: _U,
    aten.special_chebyshev_polynomial_v: _V,
    aten.special_chebyshev_polynomial_w: _W,
    aten.special_hermite_polynomial_h: _hermite(2),
    aten.special_hermite_polynomial_he: _hermite(1),
    aten.special_laguerre_polynomial_l: _laguerre,
    aten.special_legendre_polynomial_p: _legendre,
}
_SHIFTED: dict[Any, Polynomial] = {
    aten.special_shifted_chebyshev_polynomial_t: _T,
    aten.special_shifted_chebyshev_polynomial_u: _U,
    aten.special_shifted_chebyshev_polynomial_v: _V,
    aten.special_shifted_chebyshev_polynomial_w: _W,
}
# By their names in `torch.special`.
LOWERINGS = {
    op.__name__.removeprefix("special_"): _lowering(op, polynomial, shifted=op in _SHIFTED)
    for op, polynomial in (_PLAIN | _SHIFTED).items()
}
