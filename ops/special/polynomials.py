"""Orthogonal polynomials, whose degree is a tensor too.

As in PyTorch, the degree is truncated, a negative one gives 0, and an overflow turns into NaN two degrees on.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from atenforge.ops import INT_TO_FLOAT, Builder, Dim, Tensor, aten, lowers

# p[k + 1] from k, p[k] and p[k - 1].
Step = Callable[[Tensor, Tensor, Tensor], Tensor]
# The polynomial at a float64 x, for int64 degrees that are not negative, on behalf of a result of this dtype.
Polynomial = Callable[[Builder, Tensor, Tensor, torch.dtype], Tensor]

# PyTorch gives NaN beyond these.
_HIGHEST_HERMITE_DEGREE = {torch.float32: 128, torch.float64: 512}


def _lowering(op: Any, polynomial: Polynomial, *, shifted: bool = False) -> Callable[..., Tensor]:
    @lowers(op.default, op.x_scalar, op.n_scalar, promotion=INT_TO_FLOAT)
    def of_degree(g: Builder, x: Tensor, n: Tensor) -> Tensor:
        valid = (n > -1) & (n < 2.0**63)
        wide, degree = g.broadcast(x.to(torch.float64), g.where(valid, n, 0).to(torch.int64))
        return g.where(valid, polynomial(g, 2 * wide - 1 if shifted else wide, degree, x.dtype), 0).to(x.dtype)

    return of_degree


def _recurrence(g: Builder, n: Tensor, linear: Tensor, step: Step, dtype: torch.dtype) -> Tensor:
    """p[n], from p[0] = 1 and p[1] = `linear`. It stops once every element has reached its degree or NaN."""

    def overflowed(p: Tensor) -> Tensor:
        return p if dtype == p.dtype else g.where(abs(p) > torch.finfo(dtype).max, p * math.inf, p)

    def advance(_: Dim, k: Tensor, current: Tensor, previous: Tensor) -> list[Tensor]:
        return [k + 1, g.where(k < n, overflowed(step(k.to(torch.float64), current, previous)), current), current]

    ones = g.full(n.shape, 1, torch.float64)
    state = [g.tensor(1), g.where(n == 0, ones, overflowed(linear)), ones]
    return g.loop(advance, state, while_=lambda k, current, _: g.any((k < n) & ~g.isnan(current)))[1]


def _chebyshev(slope: int, offset: int) -> Polynomial:
    """The four kinds share a recurrence, and differ in p[1] = slope x + offset."""

    def polynomial(g: Builder, x: Tensor, n: Tensor, dtype: torch.dtype) -> Tensor:
        inside = abs(x) <= 1
        cosine, sine_ratio = _multiple_angle(g, x, g.where(inside, n, 0))
        outside = _recurrence(g, g.where(inside, 0, n), x * slope + offset, lambda _, p, q: 2 * x * p - q, dtype)
        return g.where(inside, cosine + (x * (slope - 1) + offset) * sine_ratio, outside)

    return polynomial


def _multiple_angle(g: Builder, x: Tensor, n: Tensor) -> list[Tensor]:
    """cos(nt) and sin(nt) / sin(t) for x = cos(t), by repeated squaring of exp(it)."""
    sine_squared = (1 - x) * (1 + x)

    def add_angles(c: Tensor, s: Tensor, other_c: Tensor, other_s: Tensor) -> list[Tensor]:
        return [c * other_c - sine_squared * s * other_s, c * other_s + s * other_c]

    def next_bit(_: Dim, rest: Tensor, c: Tensor, s: Tensor, *power: Tensor) -> list[Tensor]:
        odd = rest % 2 == 1
        with_bit = add_angles(c, s, *power)
        return [
            g.op.Div(rest, 2),
            g.where(odd, with_bit[0], c),
            g.where(odd, with_bit[1], s),
            *add_angles(*power, *power),
        ]

    ones, zeros = (g.full(n.shape, value, x.dtype) for value in (1, 0))
    return g.loop(next_bit, [n, ones, zeros, x, ones], while_=lambda rest, *_: g.any(rest > 0))[1:3]


def _hermite(scale: int) -> Polynomial:
    """The physicists' for a scale of 2, and the probabilists' for 1."""

    def polynomial(g: Builder, x: Tensor, n: Tensor, dtype: torch.dtype) -> Tensor:
        linear = g.where(n > _HIGHEST_HERMITE_DEGREE[dtype], math.nan, x * scale)
        return _recurrence(g, n, linear, lambda k, p, q: (x * p - k * q) * scale, dtype)

    return polynomial


def _laguerre(g: Builder, x: Tensor, n: Tensor, dtype: torch.dtype) -> Tensor:
    n = g.where(x == 0, 0, n)
    return _recurrence(g, n, 1 - x, lambda k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1), dtype)


def _legendre(g: Builder, x: Tensor, n: Tensor, dtype: torch.dtype) -> Tensor:
    n = g.where(abs(x) == 1, n % 2, n)
    return _recurrence(g, n, x, lambda k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1), dtype)


_T, _U, _V, _W = _chebyshev(1, 0), _chebyshev(2, 0), _chebyshev(2, -1), _chebyshev(2, 1)
_PLAIN = {
    aten.special_chebyshev_polynomial_t: _T,
    aten.special_chebyshev_polynomial_u: _U,
    aten.special_chebyshev_polynomial_v: _V,
    aten.special_chebyshev_polynomial_w: _W,
    aten.special_hermite_polynomial_h: _hermite(2),
    aten.special_hermite_polynomial_he: _hermite(1),
    aten.special_laguerre_polynomial_l: _laguerre,
    aten.special_legendre_polynomial_p: _legendre,
}
_SHIFTED = {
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
