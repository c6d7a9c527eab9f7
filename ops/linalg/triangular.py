"""Triangular systems."""

from __future__ import annotations

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg.matrices import batched_with, column, grid, repeat, rounded, row, wide


def substitute(g: Builder, a: Tensor, b: Tensor, *, upper: bool, unit: bool = False) -> Tensor:
    """Solves A X = B, reading one triangle of A, and its diagonal unless that is `unit`."""
    size = b.shape[-2]
    i, _ = grid(b)

    def eliminate(step: Dim, x: Tensor) -> list[Tensor]:
        k = size - 1 - step if upper else step
        coefficients = column(a, k)
        solved = row(x, k) if unit else row(x, k) / row(coefficients, k)
        rest = g.where(i < k if upper else i > k, x - coefficients * solved, x)
        return [rest if unit else g.where(i == k, solved, rest)]

    return repeat(g, size, eliminate, batched_with(b, a))[0]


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
