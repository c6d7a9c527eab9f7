"""The symmetric indefinite factorization A = L D Lᵀ (Bunch and Kaufman 1977), stored as by LAPACK's sytrf.

D has blocks of size 1 and 2. Both rows of a block of 2 carry the same pivot, negated.
"""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg.matrices import (
    batched_with,
    column,
    diagonal,
    exchange,
    first_failure,
    grid,
    hermitian_from_lower,
    largest,
    lower_triangle,
    nan_where,
    repeat,
    rounded,
    row,
    take_rows,
    taxicab,
    wide,
)

# The threshold that minimizes the bound on the growth of the entries.
_ALPHA = (1 + math.sqrt(17)) / 8


def _mirror(x: Tensor, hermitian: bool) -> Tensor:
    """What stands across the diagonal from `x`."""
    return x.conj() if hermitian else x


def _whole(g: Builder, a: Tensor, hermitian: bool) -> Tensor:
    i, j = grid(a)
    return hermitian_from_lower(wide(a)) if hermitian else g.where(i < j, g.transpose(wide(a)), wide(a))


def _choose_pivot(g: Builder, a: Tensor, k: Dim) -> tuple[Tensor, Tensor]:
    """The row to bring into the block at k, and whether that block has size 2."""
    rows, magnitudes = g.arange(a.shape[-1]), taxicab(a)
    entries = g.select(magnitudes, -1, k)
    below = g.where(rows > k, entries, 0)
    own, column_max, rival = column(entries, k), largest(below, -1), g.argmax(below, -1, keepdim=True)
    rivals = g.squeeze(g.gather(magnitudes, -2, g.unsqueeze(g.expand(rival, entries.shape), -2)), -2)
    row_max = largest(g.where((rows >= k) & (rows != rival), rivals, 0), -1)
    stays = (column_max == 0) | (own >= _ALPHA * column_max * (column_max / row_max))
    return g.where(stays, k, rival), ~stays & (g.gather(rivals, -1, rival) < _ALPHA * row_max)


def _eliminate(g: Builder, a: Tensor, k: Dim, double: Tensor, hermitian: bool) -> Tensor:
    """A block of 1 is treated as one of 2 whose second row and column are the identity's."""
    i, j = grid(a)
    following = g.sizes.min(k + 1, a.shape[-1] - 1)
    first, second = column(a, k), g.where(double, column(a, following), 0)
    d11, d21 = row(first, k), g.where(double, row(first, following), 0)
    d12, d22 = _mirror(d21, hermitian), g.where(double, row(second, following), 1)
    determinant = d11 * d22 - d21 * d12
    determinant = g.where(determinant == 0, 1, determinant)
    l1, l2 = (first * d22 - second * d21) / determinant, (second * d11 - first * d12) / determinant
    rest = a - l1 * _mirror(g.transpose(first), hermitian) - l2 * _mirror(g.transpose(second), hermitian)
    last = double.to(torch.int64) + k
    return g.where((i > last) & (j >= k), g.where(j > last, rest, g.where(j == k, l1, l2)), a)


@lowers(aten.linalg_ldl_factor_ex.default)
def ldl_factor_ex(g: Builder, a: Tensor, *, hermitian: bool, check_errors: bool) -> tuple[Tensor, Tensor, Tensor]:
    size = a.shape[-1]
    rows = g.arange(size)

    def step(k: Dim, a: Tensor, pivots: Tensor) -> list[Tensor]:
        chosen, double = _choose_pivot(g, a, k)
        last = double.to(torch.int64) + k
        swap = exchange(rows, last, chosen)
        swapped = g.where(rows < k, a, g.transpose(take_rows(g.transpose(take_rows(a, swap)), swap)))
        eliminated = _eliminate(g, swapped, k, g.unsqueeze(double, -1), hermitian)
        # The second row of a block already has its pivot.
        pending = column(pivots, k) == 0
        marked = g.where(pending & (rows >= k) & (rows <= last), g.where(double, -1 - chosen, chosen + 1), pivots)
        return [g.where(g.unsqueeze(pending, -1), eliminated, a), marked]

    packed, pivots = repeat(g, size, step, _whole(g, a, hermitian), g.full(a.shape[:-1], 0, torch.int64))
    info = first_failure((pivots > 0) & (diagonal(packed) == 0))
    packed = lower_triangle(packed)
    return rounded(nan_where(info != 0, packed) if check_errors else packed, a), pivots.to(torch.int32), info


@lowers(aten.linalg_ldl_factor.default)
def ldl_factor(g: Builder, a: Tensor, *, hermitian: bool) -> tuple[Tensor, Tensor]:
    return ldl_factor_ex(g, a, hermitian=hermitian, check_errors=True)[:2]


@lowers(aten.linalg_ldl_solve.default)
def ldl_solve(g: Builder, packed: Tensor, pivots: Tensor, b: Tensor, *, hermitian: bool) -> Tensor:
    size, whole, pivots = packed.shape[-1], _whole(g, packed, hermitian), pivots.to(torch.int64)
    rows = g.arange(size)
    i, _ = grid(whole)
    paired = (pivots < 0).to(torch.int64)
    opens = paired * (g.cumsum(paired, -1) % 2)
    closes = paired - opens
    lasts = rows + opens
    # Each block makes one exchange, at its first step.
    targets = g.where(closes == 1, rows, abs(pivots) - 1)

    def swapped(x: Tensor, k: Dim) -> Tensor:
        return take_rows(x, exchange(rows, column(lasts, k), column(targets, k)))

    def below_block(k: Dim) -> Tensor:
        return i > g.unsqueeze(column(lasts, k), -1)

    def forward(k: Dim, x: Tensor) -> list[Tensor]:
        x = swapped(x, k)
        x = g.where(below_block(k), x - column(whole, k) * row(x, k), x)
        return [g.where(g.unsqueeze(lasts == k, -1), _solve_blocks(g, whole, lasts - closes, x), x)]

    def backward(step: Dim, x: Tensor) -> list[Tensor]:
        k = size - 1 - step
        terms = g.where(below_block(k), _mirror(column(whole, k), hermitian) * x, 0)
        return [swapped(g.where(i == k, x - g.sum(terms, -2, keepdim=True), x), k)]

    (x,) = repeat(g, size, forward, batched_with(wide(b), packed))
    (x,) = repeat(g, size, backward, x)
    return rounded(x, b)


def _solve_blocks(g: Builder, whole: Tensor, partner: Tensor, b: Tensor) -> Tensor:
    """D⁻¹ B, by Cramer's rule. A row that is a block by itself is its own partner."""
    own, coupling = g.unsqueeze(diagonal(whole), -1), g.gather(whole, -1, g.unsqueeze(partner, -1))
    other = take_rows(own, partner)
    in_pairs = (other * b - coupling * take_rows(b, partner)) / (own * other - coupling * take_rows(coupling, partner))
    return g.where(g.unsqueeze(partner, -1) == grid(whole)[0], b / own, in_pairs)
