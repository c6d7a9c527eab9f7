"""Square systems, inverses and determinants, all through the LU factorization."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from atenforge.ops import Builder, Tensor, aten, axis, lowers
from atenforge.ops.linalg.lu import LU, factor
from atenforge.ops.linalg.matrices import diagonal, identity, nan_where, rounded


def as_columns(g: Builder, a: Tensor, b: Tensor) -> tuple[Tensor, bool]:
    """The right-hand sides as matrices, and whether PyTorch takes them for vectors, which it tells by their shape."""
    if b.rank == 1:
        return g.unsqueeze(b, -1), True
    if b.rank != a.rank - 1:
        return b, False
    matches = [p == q for p, q in zip(b.shape, a.shape, strict=False)]
    if all(match is True for match in matches):
        return g.unsqueeze(b, -1), True
    if any(match is False for match in matches):
        return b, False
    vectors = functools.reduce(operator.and_, map(g.tensor, matches))
    return g.guard(b, ~vectors, "at these sizes B is a batch of vectors, but it was exported as a matrix"), False


def _solution(lu: LU, b: Tensor, *, left: bool = True) -> Tensor:
    x = lu.solve(b, left=left)
    return nan_where(b.g.expand(lu.info != 0, x.shape[:-2]), x)


@lowers(aten._linalg_solve_ex.default)
def solve_with_factors(
    g: Builder, a: Tensor, b: Tensor, *, left: bool, check_errors: bool = False
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    columns, vectors = as_columns(g, a, b)
    lu = factor(g, a)
    x = rounded(_solution(lu, columns, left=left), a)
    return g.squeeze(x, -1) if vectors else x, rounded(lu.packed, a), lu.pivots, lu.info


@lowers(aten.linalg_solve_ex.default)
def solve_ex(g: Builder, a: Tensor, b: Tensor, *, left: bool, check_errors: bool) -> tuple[Tensor, Tensor]:
    x, _, _, info = solve_with_factors(g, a, b, left=left)
    return x, info


@lowers(aten.linalg_solve.default)
def solve(g: Builder, a: Tensor, b: Tensor, *, left: bool = True) -> Tensor:
    return solve_with_factors(g, a, b, left=left)[0]


def wide_inverse(g: Builder, a: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse in a wide dtype, and LAPACK's `info`."""
    lu = factor(g, a)
    return _solution(lu, identity(lu.packed, *a.shape[-2:])), lu.info


@lowers(aten.linalg_inv_ex.default)
def inv_ex(g: Builder, a: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    inverse, info = wide_inverse(g, a)
    return rounded(inverse, a), info


@lowers(aten.linalg_inv.default, aten.inverse.default)
def inv(g: Builder, a: Tensor) -> Tensor:
    return inv_ex(g, a)[0]


@lowers(aten.linalg_tensorinv.default)
def tensorinv(g: Builder, a: Tensor, split: int) -> Tensor:
    size = math.prod(a.shape[split:])
    return g.reshape(inv(g, g.reshape(a, [size, size])), [*a.shape[split:], *a.shape[:split]])


@lowers(aten.linalg_tensorsolve.default)
def tensorsolve(g: Builder, a: Tensor, b: Tensor, dims: Sequence[int] | None) -> Tensor:
    moved = [axis(dim, a.rank) for dim in dims or ()]
    a = g.permute(a, [dim for dim in range(a.rank) if dim not in moved] + moved)
    size = b.numel
    return g.reshape(solve(g, g.reshape(a, [size, size]), g.reshape(b, [size])), a.shape[b.rank :])


def _signed_product(g: Builder, lu: LU, factors: Tensor) -> Tensor:
    """The product of one factor for each step of the elimination, negated for each exchange of rows."""
    steps = factors.shape[-1]
    factors = g.where(lu.pivots == (g.arange(steps) + 1).to(lu.pivots.dtype), factors, -factors)
    return g.reduce("ReduceProd", factors, -1)


def _factor_as_saved(g: Builder, a: Tensor) -> LU:
    """What PyTorch keeps for the backward pass: the factors of a real matrix's transpose, which spares it a copy."""
    return factor(g, a if a.is_complex else g.transpose(a))


@lowers(aten._linalg_det.default)
def det_with_factors(g: Builder, a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    lu = _factor_as_saved(g, a)
    return rounded(_signed_product(g, lu, diagonal(lu.packed)), a), rounded(lu.packed, a), lu.pivots


@lowers(aten.linalg_det.default, aten.det.default)
def det(g: Builder, a: Tensor) -> Tensor:
    return det_with_factors(g, a)[0]


def _sign_and_log(g: Builder, lu: LU) -> tuple[Tensor, Tensor]:
    pivots = diagonal(lu.packed)
    signs = g.where(pivots == 0, 0, pivots / abs(pivots)) if pivots.is_complex else g.op.Sign(pivots)
    return _signed_product(g, lu, signs), g.sum(g.log(abs(pivots)), -1)


@lowers(aten._linalg_slogdet.default)
def slogdet_with_factors(g: Builder, a: Tensor) -> list[Tensor]:
    lu = _factor_as_saved(g, a)
    return [*(rounded(x, a) for x in (*_sign_and_log(g, lu), lu.packed)), lu.pivots]


@lowers(aten.linalg_slogdet.default, aten.slogdet.default)
def slogdet(g: Builder, a: Tensor) -> list[Tensor]:
    return slogdet_with_factors(g, a)[:2]


@lowers(aten.logdet.default)
def logdet(g: Builder, a: Tensor) -> Tensor:
    sign, log = _sign_and_log(g, _factor_as_saved(g, a))
    return rounded(g.log(sign) + log.to(sign.dtype), a)
