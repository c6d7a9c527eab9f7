"""The symmetric indefinite factorization A = L D Lᵀ (Bunch and Kaufman 1977), stored as by LAPACK's sytrf.

D has blocks of size 1 and 2. Both rows of a block of 2 carry the same pivot, negated.
"""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg.blocks import first, full_length, peel, rest, with_shape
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


def _choose_pivot(g: Builder, a: Tensor) -> tuple[Tensor, Tensor]:
    """The row to bring into the first block of D, and whether that block has size 2."""
    rows, entries = g.arange(a.shape[-1]), taxicab(g.select(a, -1, 0))
    below = g.where(rows > 0, entries, 0)
    own, column_max, rival = first(entries, -1), largest(below, -1), g.argmax(below, -1, keepdim=True)
    rivals = taxicab(g.squeeze(g.gather(a, -2, g.unsqueeze(g.expand(rival, entries.shape), -2)), -2))
    row_max = largest(g.where(rows != rival, rivals, 0), -1)
    # Bunch and Kaufman's test: the first diagonal entry if it is large enough, else the rival's, else both as a block.
    stays = (column_max == 0) | (own >= _ALPHA * column_max * (column_max / row_max))
    return g.where(stays, 0, rival), ~stays & (g.gather(rivals, -1, rival) < _ALPHA * row_max)


def _eliminate(g: Builder, a: Tensor, double: Tensor, skipped: Tensor, hermitian: bool) -> list[Tensor]:
    """What is left of `a` without its first row and column, and the first two columns of the packed result.

    A block of 1 is treated as one of 2 whose second row and column are the identity's.
    """
    i, _ = grid(a)
    following = g.sizes.min(1, a.shape[-1] - 1)
    left, right = first(a, -1), g.where(double, column(a, following), 0)
    d11, d21 = first(left, -2), g.where(double, row(left, following), 0)
    d12, d22 = _mirror(d21, hermitian), g.where(double, row(right, following), 1)
    determinant = d11 * d22 - d21 * d12
    determinant = g.where(determinant == 0, 1, determinant)
    # [l1, l2] = [left, right] D⁻¹, by Cramer's rule.
    l1, l2 = (left * d22 - right * d21) / determinant, (right * d11 - left * d12) / determinant
    below = (i > double.to(torch.int64)) & ~skipped
    multipliers, columns = g.where(below, g.cat([l1, l2], -1), 0), g.cat([left, right], -1)
    trailing = rest(a, -2, -1) - rest(multipliers, -2) @ _mirror(g.transpose(rest(columns, -2)), hermitian)
    return [trailing, g.where(below, l1, left), g.where(below, l2, right)]


def _factor(g: Builder, whole: Tensor, hermitian: bool) -> tuple[Tensor, Tensor]:
    """A block of 2 is eliminated at its first step, which holds its second column and pivot for the next."""
    *batch, size, _ = whole.shape
    if whole.is_empty:
        return whole, g.full([*batch, size], 0, torch.int64)

    def step(k: Dim, block: Tensor, held_column: Tensor, held_pivot: Tensor) -> list[Tensor]:
        held = held_pivot < 0
        chosen, double = _choose_pivot(g, block)
        chosen, double = g.where(held, 0, chosen), double & ~held
        swap = exchange(g.arange(size - k), double.to(torch.int64), chosen)
        swapped = g.transpose(take_rows(g.transpose(take_rows(block, swap)), swap))
        trailing, *columns = _eliminate(g, swapped, g.unsqueeze(double, -1), g.unsqueeze(held, -1), hermitian)
        own_column, next_column = (full_length(g, x, -2, size) for x in columns)
        pivot = g.where(double, -(chosen + k + 1), chosen + k + 1)
        emitted = g.where(held, held_column, own_column), g.where(held, held_pivot, pivot)
        return [trailing, next_column, pivot, *emitted]

    nothing_held = g.full([*batch, size], 0, whole.dtype), g.full([*batch, 1], 0, torch.int64)
    *_, columns, pivots = peel(g, size, step, whole, *nothing_held)
    return with_shape(g.transpose(columns), whole.shape), with_shape(g.squeeze(pivots, -1), [*batch, size])


@lowers(aten.linalg_ldl_factor_ex.default)
def ldl_factor_ex(g: Builder, a: Tensor, *, hermitian: bool, check_errors: bool) -> tuple[Tensor, Tensor, Tensor]:
    packed, pivots = _factor(g, _whole(g, a, hermitian), hermitian)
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
