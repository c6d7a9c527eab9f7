"""Triangular systems."""

from __future__ import annotations

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg.blocks import first, peel, rest, with_shape
from atenforge.ops.linalg.matrices import batched_with, column, rounded, wide


def substitute(g: Builder, a: Tensor, b: Tensor, *, upper: bool, unit: bool = False) -> Tensor:
    """Solves A X = B, reading one triangle of A, and its diagonal unless that is `unit`."""
    if upper:
        return g.flip(substitute(g, g.flip(a, -2, -1), g.flip(b, -2), upper=False, unit=unit), -2)
    size, b = b.shape[-2], batched_with(b, a)
    if b.is_empty:
        return b
    row_shape = [*b.shape[:-2], b.shape[-1]]

    def eliminate(k: Dim, unsolved: Tensor) -> list[Tensor]:
        coefficients = g.narrow(column(a, k), -2, k, size - k)
        solved = first(unsolved, -2) if unit else first(unsolved, -2) / first(coefficients, -2)
        return [rest(unsolved, -2) - rest(coefficients, -2) * solved, with_shape(g.squeeze(solved, -2), row_shape)]

    return with_shape(peel(g, size, eliminate, b, dims=[-2])[1], b.shape)


@lowers(aten.linalg_solve_triangular.default)
def solve_triangular(g: Builder, a: Tensor, b: Tensor, *, upper: bool, left: bool, unitriangular: bool) -> Tensor:
    if left:
        return rounded(substitute(g, wide(a), wide(b), upper=upper, unit=unitriangular), b)
    a, b = g.transpose(a), g.transpose(b)
    return g.transpose(solve_triangular(g, a, b, upper=not upper, left=True, unitriangular=unitriangular))


@lowers("aten::triangular_solve")
def triangular_solve(
    g: Builder, b: Tensor, a: Tensor, upper: bool, transpose: bool, unitriangular: bool
) -> tuple[Tensor, Tensor]:
    system = g.transpose(a) if transpose else a
    x = solve_triangular(g, system, b, upper=upper != transpose, left=True, unitriangular=unitriangular)
    return x, batched_with(a, b)
