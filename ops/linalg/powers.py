"""Powers of matrices and of their entries, and the matrix exponential."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers, same
from atenforge.ops.linalg.matrices import MATRIX, identity, largest, nan_where, repeat, rounded, wide, widest
from atenforge.ops.linalg.systems import wide_inverse

# For a norm of at most 1, the first term left out is below 1 / 19!, or 8e-18.
_TAYLOR_DEGREE = 18


def _power(a: Tensor, exponent: int) -> Tensor:
    if exponent == 1:
        return a
    even = _power(a @ a, exponent // 2)
    return even @ a if exponent % 2 else even


@lowers(aten.linalg_matrix_power.default, aten.matrix_power.default)
def matrix_power(g: Builder, a: Tensor, exponent: int) -> Tensor:
    exponent = int(exponent)
    if exponent == 0:
        return identity(a, *a.shape[-2:])
    return _power(a, exponent) if exponent > 0 else rounded(_power(wide_inverse(g, a)[0], -exponent), a)


@lowers(aten.linalg_matrix_exp.default, aten.matrix_exp.default)
def matrix_exp(g: Builder, a: Tensor) -> Tensor:
    """exp(A) = exp(A / 2ˢ)^(2ˢ), where each matrix has its own s (Moler and Van Loan 2003, method 3)."""
    if a.is_empty:
        return a
    exact = widest(a)  # The number of squarings depends on the data, and each doubles the error.
    norm = largest(g.sum(abs(exact), -2, keepdim=True), -1)
    finite = g.isfinite(norm)
    halvings = g.where(finite & (norm > 1), g.op.Ceil(g.log(norm) / math.log(2)), 0)
    small, one = exact * 0.5**halvings, identity(exact, *a.shape[-2:])

    def horner(step: Dim, series: Tensor) -> list[Tensor]:
        return [one + small @ series / g.tensor(_TAYLOR_DEGREE - step, norm.dtype)]

    def square(step: Dim, power: Tensor) -> list[Tensor]:
        return [g.where(halvings > step, power @ power, power)]

    (series,) = repeat(g, _TAYLOR_DEGREE, horner, one)
    (power,) = repeat(g, g.size_from(largest(halvings, *range(a.rank)), low=0), square, series)
    return rounded(nan_where(~g.squeeze(finite, *MATRIX), power), a)


@lowers(aten.linalg_vander.default)
def linalg_vander(g: Builder, x: Tensor, N: Dim | None) -> Tensor:
    x = g.unsqueeze(x, 0) if x.rank == 0 else x
    count = x.shape[-1] if N is None else N
    base = x.to(torch.int64) if x.is_integral else wide(x)
    if x.is_empty or same(count, 0):
        powers = g.full([*x.shape, count], 0, base.dtype)
    else:
        _, stacked = g.loop(lambda _, power: [power * base, power], [g.full(x.shape, 1, base.dtype)], count=count)
        powers = g.movedim(stacked, 0, -1)
    return powers if x.is_integral else rounded(powers, x)


@lowers(aten.vander.default)
def vander(g: Builder, x: Tensor, count: int | None, increasing: bool) -> Tensor:
    powers = linalg_vander(g, x, count)
    return powers if increasing else g.flip(powers, -1)
