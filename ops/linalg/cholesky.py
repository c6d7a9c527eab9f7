"""The Cholesky factorization A = L Lᴴ, in its outer-product form (Golub and Van Loan, Matrix Computations, 4.2)."""

from __future__ import annotations

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg.blocks import first, full_length, peel, rest
from atenforge.ops.linalg.matrices import (
    adjoint,
    cancellation_level,
    diagonal,
    first_failure,
    identity,
    nan_where,
    rounded,
    squared,
    wide,
)
from atenforge.ops.linalg.triangular import substitute


@lowers(aten.linalg_cholesky_ex.default)
def cholesky_ex(g: Builder, a: Tensor, *, upper: bool, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    if upper:
        lower, info = cholesky_ex(g, adjoint(a), upper=False)
        return adjoint(lower), info

    def eliminate(_: Dim, block: Tensor) -> list[Tensor]:
        """[[d, bᴴ], [b, C]] gives L the column (√d, b / √d), and leaves C - b bᴴ / d."""
        entries = first(block, -1)
        root = g.sqrt(first(entries.real, -2))
        below = rest(entries, -2) / root
        whole = full_length(g, g.cat([root.to(block.dtype), below], -2), -2, a.shape[-1])
        return [rest(block, -2, -1) - below * adjoint(below), whole]

    lower = wide(a) if a.is_empty else g.transpose(peel(g, a.shape[-1], eliminate, wide(a))[1])
    positive = squared(diagonal(lower.real)) > cancellation_level(a) * abs(diagonal(wide(a).real))
    info = first_failure(~positive)
    return rounded(nan_where(info != 0, lower), a), info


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
