"""Gaussian elimination with partial pivoting (Golub and Van Loan, Matrix Computations, 3.4)."""

from __future__ import annotations

from typing import NamedTuple

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg import matrices
from atenforge.ops.linalg.blocks import first, full_length, peel, rest
from atenforge.ops.linalg.matrices import (
    absent,
    batched_with,
    cancellation_level,
    column,
    corner,
    diagonal,
    exchange,
    first_failure,
    grid,
    lower_triangle,
    repeat,
    rounded,
    take_rows,
    taxicab,
    upper_triangle,
    wide,
)
from atenforge.ops.linalg.triangular import substitute


class LU(NamedTuple):
    """A[order] = L U, in a wide dtype."""

    packed: Tensor  # U, and below its diagonal L, whose own diagonal is ones.
    pivots: Tensor  # The row that step k exchanged with row k, counting from 1.
    order: Tensor

    @property
    def info(self) -> Tensor:
        return first_failure(diagonal(self.packed) == 0)

    def solve(self, b: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
        """X in A X = B, or else in X A = B; with `adjoint`, Aᴴ takes the place of A."""
        g = b.g
        if not left:
            return matrices.adjoint(self.solve(matrices.adjoint(b), adjoint=not adjoint))
        b = batched_with(wide(b), self.packed)
        if not adjoint:
            y = substitute(g, self.packed, take_rows(b, self.order), upper=False, unit=True)
            return substitute(g, self.packed, y, upper=True)
        flipped = matrices.adjoint(self.packed)
        x = substitute(g, flipped, substitute(g, flipped, b, upper=False), upper=True, unit=True)
        return g.scatter(x, -2, g.expand(g.unsqueeze(self.order, -1), x.shape), x)


def factor(g: Builder, a: Tensor, *, pivot: bool = True) -> LU:
    *batch, height, width = a.shape
    steps = g.sizes.min(height, width)
    rows = g.arange(height)
    unmoved = g.expand(rows, [*batch, height])
    if a.is_empty:
        return LU(wide(a), g.full([*batch, steps], 1, torch.int32), unmoved)

    def eliminate(k: Dim, block: Tensor, order: Tensor) -> list[Tensor]:
        best = g.full([*batch, 1], 0, torch.int64)
        if pivot:
            best = g.argmax(taxicab(g.select(block, -1, 0)), -1, keepdim=True)
            block = take_rows(block, exchange(g.arange(height - k), best, 0))
            order = g.gather(order, -1, exchange(rows, best + k, k))
        top, entries = first(block, -2), rest(first(block, -1), -2)
        multipliers = g.where(entries == 0, 0, entries / first(top, -1))
        # Later steps move these rows again, so each multiplier is filed under the row of A that it belongs to.
        filed = full_length(g, multipliers, -2, height)
        filed = g.scatter(filed, -1, order, filed)
        trailing = rest(block, -2, -1) - multipliers * rest(top, -1)
        return [trailing, order, filed, full_length(g, top, -1, width), best + k]

    _, order, lower, upper, pivots = peel(g, steps, eliminate, wide(a), unmoved)
    lower = g.pad(take_rows(g.transpose(lower), order), {-1: (0, width - steps)})
    i, j = grid(a)
    packed = g.where(i > j, lower, g.pad(upper, {-2: (0, height - steps)}))
    return LU(_with_exact_zeros(g, packed, cancellation_level(a)), (g.squeeze(pivots, -1) + 1).to(torch.int32), order)


def _with_exact_zeros(g: Builder, packed: Tensor, level: float) -> Tensor:
    """Zeroes the pivots that are only rounding error, so that a singular matrix is found to be one."""
    steps = g.sizes.min(*packed.shape[-2:])
    magnitudes = taxicab(corner(packed, steps, steps))
    i, j = grid(magnitudes)
    terms = g.sum(g.where(j < i, magnitudes * g.transpose(magnitudes), 0), -1, keepdim=True)
    terms = g.pad(terms, {-2: (0, packed.shape[-2] - steps)})
    i, j = grid(packed)
    return g.where((i == j) & (taxicab(packed) < level * terms), 0, packed)


def _order(g: Builder, pivots: Tensor, height: Dim) -> Tensor:
    """Where the exchanges leave the rows."""
    rows, targets = g.arange(height), pivots.to(torch.int64) - 1

    def swap(k: Dim, order: Tensor) -> list[Tensor]:
        return [g.gather(order, -1, exchange(rows, column(targets, k), k))]

    return repeat(g, pivots.shape[-1], swap, g.expand(rows, [*pivots.shape[:-1], height]))[0]


def _permutation_matrix(g: Builder, order: Tensor, dtype: torch.dtype) -> Tensor:
    return (g.unsqueeze(g.arange(order.shape[-1]), 1) == g.unsqueeze(order, -2)).to(dtype)


def _triangles(g: Builder, packed: Tensor) -> tuple[Tensor, Tensor]:
    height, width = packed.shape[-2:]
    steps = g.sizes.min(height, width)
    lower = corner(packed, height, steps)
    i, j = grid(lower)
    return g.where(i == j, 1, lower_triangle(lower)), upper_triangle(corner(packed, steps, width))


@lowers(aten.linalg_lu_factor_ex.default, "aten::_lu_with_info")
def lu_factor_ex(g: Builder, a: Tensor, pivot: bool, check_errors: bool) -> tuple[Tensor, Tensor, Tensor]:
    lu = factor(g, a, pivot=pivot)
    packed = matrices.nan_where(lu.info != 0, lu.packed) if check_errors else lu.packed
    return rounded(packed, a), lu.pivots, lu.info


@lowers(aten.linalg_lu_factor.default)
def lu_factor(g: Builder, a: Tensor, *, pivot: bool) -> tuple[Tensor, Tensor]:
    return lu_factor_ex(g, a, pivot, check_errors=True)[:2]


@lowers(aten.linalg_lu.default)
def linalg_lu(g: Builder, a: Tensor, *, pivot: bool) -> tuple[Tensor, Tensor, Tensor]:
    lu = factor(g, a, pivot=pivot)
    permutation = _permutation_matrix(g, lu.order, a.dtype) if pivot else absent(g, a.dtype)
    return permutation, *_triangles(g, rounded(lu.packed, a))


@lowers(aten.lu_unpack.default)
def lu_unpack(
    g: Builder, packed: Tensor, pivots: Tensor, unpack_data: bool, unpack_pivots: bool
) -> tuple[Tensor, Tensor, Tensor]:
    permutation = lower = upper = absent(g, packed.dtype)
    if unpack_pivots:
        permutation = _permutation_matrix(g, _order(g, pivots, packed.shape[-2]), packed.dtype)
    if unpack_data:
        lower, upper = _triangles(g, packed)
    return permutation, lower, upper


@lowers(aten.linalg_lu_solve.default)
def linalg_lu_solve(g: Builder, packed: Tensor, pivots: Tensor, b: Tensor, *, left: bool, adjoint: bool) -> Tensor:
    lu = LU(wide(packed), pivots, _order(g, pivots, packed.shape[-2]))
    return rounded(lu.solve(b, left=left, adjoint=adjoint), b)


@lowers("aten::lu_solve")
def lu_solve(g: Builder, b: Tensor, packed: Tensor, pivots: Tensor) -> Tensor:
    return linalg_lu_solve(g, packed, pivots, b, left=True, adjoint=False)
