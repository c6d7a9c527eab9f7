"""What rests on a matrix's numerical rank: the rank itself, the pseudoinverse and least squares."""

from __future__ import annotations

from typing import TypeAlias

import torch

from atenforge.ops import Builder, Scalar, Tensor, aten, known, lowers
from atenforge.ops.linalg.matrices import (
    EPSILON,
    absent,
    adjoint,
    batched_with,
    hermitian_from_lower,
    largest,
    nan_where,
    rounded,
    squared,
    wide,
)
from atenforge.ops.linalg.spectra import singular_values, wide_svd
from atenforge.ops.linalg.systems import as_columns

# One for all matrices, or a tensor with one for each.
Tolerance: TypeAlias = "Tensor | Scalar | None"


def _significant(g: Builder, a: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which singular values exceed both tolerances. The relative one has a default, unless the other is positive."""
    absolute = g.tensor(0.0 if atol is None else atol, torch.float64)
    if rtol is None:
        default = g.tensor(g.sizes.max(*a.shape[-2:]), torch.float64) * torch.finfo(a.dtype).eps
        rtol = g.where(absolute > 0, 0, default)
    relative = g.unsqueeze(g.tensor(rtol, torch.float64), -1) * largest(values, -1)
    return values > g.maximum(g.unsqueeze(absolute, -1), relative)


def _rank(g: Builder, values: Tensor, significant: Tensor) -> Tensor:
    rank = g.sum(significant.to(torch.int64), -1)
    return g.guard(rank, ~g.any(g.isnan(values)), "a matrix with a NaN or an infinity in it has no rank")


def _inverted(g: Builder, values: Tensor, significant: Tensor) -> Tensor:
    """The diagonal of S⁺, as a column."""
    return g.unsqueeze(g.where(significant, 1 / values, 0), -1)


@lowers(aten.linalg_matrix_rank.atol_rtol_float, aten.linalg_matrix_rank.atol_rtol_tensor)
def matrix_rank(g: Builder, a: Tensor, *, atol: Tolerance, rtol: Tolerance, hermitian: bool) -> Tensor:
    values = singular_values(g, hermitian_from_lower(a) if hermitian else a)
    return _rank(g, values, _significant(g, a, values, atol, rtol))


@lowers(aten.linalg_matrix_rank.default, aten.linalg_matrix_rank.tol_tensor)
def matrix_rank_above(g: Builder, a: Tensor, tol: Tolerance, hermitian: bool) -> Tensor:
    return matrix_rank(g, a, atol=tol, rtol=0.0, hermitian=hermitian)


@lowers(aten.linalg_pinv.atol_rtol_float, aten.linalg_pinv.atol_rtol_tensor)
def pinv(g: Builder, a: Tensor, *, atol: Tolerance, rtol: Tolerance, hermitian: bool) -> Tensor:
    values, u, vh = wide_svd(g, hermitian_from_lower(a) if hermitian else a)
    inverted = _inverted(g, values, _significant(g, a, values, atol, rtol))
    return rounded(adjoint(u @ (inverted * vh)), a)


@lowers(aten.linalg_pinv.default, aten.linalg_pinv.rcond_tensor, aten.pinverse.default)
def pinverse(g: Builder, a: Tensor, rcond: Tolerance, hermitian: bool = False) -> Tensor:
    return pinv(g, a, atol=None, rtol=rcond, hermitian=hermitian)


@lowers(aten.linalg_lstsq.default)
def lstsq(
    g: Builder, a: Tensor, b: Tensor, rcond: Scalar | None, *, driver: str | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest solution. The driver decides which other outputs there are; "gels" takes full rank for granted."""
    driver = (driver or "gelsy").lower()
    columns, vectors = as_columns(g, a, b)
    columns = batched_with(wide(columns), a)
    a = batched_with(a, columns)
    values, u, vh = wide_svd(g, a)
    significant = _significant(g, a, values, None, _cutoff(g, a, rcond, driver))
    x = adjoint(vh) @ (_inverted(g, values, significant) * (adjoint(u) @ columns))
    if driver == "gels":
        x = nan_where(g.any(~significant, -1), x)
    residuals = absent(g, torch.float64)
    if driver != "gelsy":
        full_rank = g.tensor(True) if driver == "gels" else g.all(significant)
        residuals = _residuals(g, wide(a), x, columns, full_rank)
    return (
        rounded(g.squeeze(x, -1) if vectors else x, a),
        rounded(residuals, a),
        absent(g, torch.int64) if driver == "gels" else _rank(g, values, significant),
        rounded(values if driver in ("gelsd", "gelss") else absent(g, torch.float64), a),
    )


def _cutoff(g: Builder, a: Tensor, rcond: Scalar | None, driver: str) -> Tolerance:
    if driver == "gels":
        return EPSILON
    if rcond is None or driver == "gelsy":
        return rcond
    # LAPACK's SVD drivers read a negative one as the unit roundoff.
    given = g.tensor(rcond, torch.float64)
    return g.where(given < 0, torch.finfo(a.dtype).eps / 2, given)


def _residuals(g: Builder, a: Tensor, x: Tensor, b: Tensor, full_rank: Tensor) -> Tensor:
    """PyTorch has them only if every matrix is tall and of full rank, and returns an empty vector otherwise."""
    tall = a.shape[-2] > a.shape[-1]
    if known(a.shape[-2] <= a.shape[-1]) or (a.rank > 2 and not tall):
        return absent(g, torch.float64)
    residuals = g.sum(squared(a @ x - b), -2)
    if a.rank > 2:
        return g.guard(residuals, full_rank, "lstsq has no residuals for a batch with a rank-deficient matrix")
    kept = g.size_from((full_rank & g.tensor(tall)).to(torch.int64), low=0)
    return g.narrow(residuals, 0, 0, kept * residuals.shape[0])
