"""The Cholesky factorization A = L Lᴴ, in its outer-product form (Golub and Van Loan, Matrix Computations, 4.2)."""

from __future__ import annotations

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg.matrices import (
    adjoint,
    cancellation_level,
    column,
    diagonal,
    first_failure,
    grid,
    identity,
    lower_triangle,
    nan_where,
    repeat,
    rounded,
    row,
    squared,
    wide,
)
from atenforge.ops.linalg.triangular import substitute


@lowers(aten.linalg_cholesky_ex.default)
def cholesky_ex(g: Builder, a: Tensor, *, upper: bool, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    if upper:
        lower, info = cholesky_ex(g, adjoint(a), upper=False)
        return adjoint(lower), info
    i, j = grid(a)

    def eliminate(k: Dim, a: Tensor) -> list[Tensor]:
        entries = column(a, k)
        root = g.sqrt(row(entries.real, k))
        entries = g.where(i == k, root.to(a.dtype), entries / root)
        return [g.where(j > k, a - entries * adjoint(entries), g.where(j == k, entries, a))]

    (lower,) = repeat(g, a.shape[-1], eliminate, wide(a))
    positive = squared(diagonal(lower.real)) > cancellation_level(a) * abs(diagonal(wide(a).real))
    info = first_failure(~positive)
    return rounded(nan_where(info != 0, lower_triangle(lower)), a), info


@lowers(aten.linalg_cholesky.default, "aten::cholesky")
def cholesky(g: Builder, a: Tensor, upper: bool) -> Tensor:
    return cholesky_ex(g, a, upper=upper)[0]


@lowers(aten.cholesky_solve.default)
def cholesky_solve(g: Builder, b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = wide(adjoint(factor) if upper else factor)
    return rounded(substitute(g, adjoint(lower), substitute(g, lower, wide(b), upper=False), upper=True), b)


@lowers(aten.cholesky_inverse.default)
def cholesky_inverse(g: Builder, factor: Tensor, upper: bool) -> Tensor:
    inverse = cholesky_solve(g, identity(factor, *factor.shape[-2:]), factor, upper)
    return nan_where(first_failure(diagonal(factor) == 0) != 0, inverse)
