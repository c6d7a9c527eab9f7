"""What rests on a matrix's numerical rank: the rank itself, the pseudoinverse and least squares."""

from __future__ import annotations

from typing import TypeAlias

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, known, lowers
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.linalg import qr
from atenforge.ops.linalg.blocks import with_shape
from atenforge.ops.linalg.matrices import (
    MATRIX,
    absent,
    adjoint,
    batched_with,
    epsilon,
    hermitian_from_lower,
    identity,
    largest,
    nan_where,
    rounded,
    squared,
    widest,
)
from atenforge.ops.linalg.spectra import singular_values, wide_svd
from atenforge.ops.linalg.systems import as_columns
from atenforge.ops.linalg.triangular import substitute

# One for all matrices, or a tensor with one for each.
Tolerance: TypeAlias = "Tensor | Scalar | None"
# How far below the cutoff a bound on the condition number must stay, since the bound is rounded too.
_MARGIN = 1 / 16


def _real(g: Builder, a: Tensor) -> torch.dtype:
    """The dtype of the singular values of `a`."""
    return g.widest(a.dtype).to_real()


def _default_rtol(g: Builder, a: Tensor) -> Tensor:
    return g.tensor(g.sizes.max(*a.shape[-2:]), _real(g, a)) * torch.finfo(a.dtype).eps


def _significant(g: Builder, a: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance) -> Tensor:
    """Which singular values exceed both tolerances. The relative one has a default, unless the other is positive."""
    absolute = g.tensor(0.0 if atol is None else atol, values.dtype)
    if rtol is None:
        rtol = g.where(absolute > 0, 0, _default_rtol(g, a))
    relative = g.unsqueeze(g.tensor(rtol, values.dtype), -1) * largest(values, -1)
    return values > g.maximum(g.unsqueeze(absolute, -1), relative)


def _rank(g: Builder, significant: Tensor, broken: Tensor) -> Tensor:
    rank = g.sum(significant.to(torch.int64), -1)
    return g.guard(rank, ~broken, "a matrix with a NaN or an infinity in it has no rank")


def _inverted(g: Builder, values: Tensor, significant: Tensor) -> Tensor:
    """The diagonal of S⁺, as a column."""
    return g.unsqueeze(g.where(significant, 1 / values, 0), -1)


@lowers(aten.linalg_matrix_rank.atol_rtol_float, aten.linalg_matrix_rank.atol_rtol_tensor)
def matrix_rank(g: Builder, a: Tensor, *, atol: Tolerance, rtol: Tolerance, hermitian: bool) -> Tensor:
    values = singular_values(g, hermitian_from_lower(a) if hermitian else a)
    return _rank(g, _significant(g, a, values, atol, rtol), g.any(g.isnan(values)))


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
    reject_if(a.rank < 2 or b.rank not in (a.rank - 1, a.rank), "`lstsq` of tensors of these ranks")
    driver = (driver or "gelsy").lower()
    columns, vectors = as_columns(g, a, b)
    columns = batched_with(widest(columns), a)
    a = batched_with(a, columns)
    cutoff = _cutoff(g, a, rcond, driver)
    if driver in ("gelsd", "gelss"):
        x, significant, values = _by_svd(g, a, columns, cutoff)
        broken = g.any(g.isnan(values))
    else:
        x, significant, broken = _by_qr_if_safe(g, a, columns, cutoff)
        values = absent(g, _real(g, a))
    if driver == "gels":
        x = nan_where(g.any(~significant, -1), x)
    residuals = absent(g, _real(g, a))
    if driver != "gelsy":
        full_rank = g.tensor(True) if driver == "gels" else g.all(significant)
        residuals = _residuals(g, widest(a), x, columns, full_rank)
    return (
        rounded(g.squeeze(x, -1) if vectors else x, a),
        rounded(residuals, a),
        absent(g, torch.int64) if driver == "gels" else _rank(g, significant, broken),
        rounded(values, a),
    )


def _by_svd(g: Builder, a: Tensor, b: Tensor, cutoff: Tolerance) -> tuple[Tensor, Tensor, Tensor]:
    """X = V S⁺ Uᴴ B, which singular values count, and all of them."""
    values, u, vh = wide_svd(g, a)
    significant = _significant(g, a, values, None, cutoff)
    return adjoint(vh) @ (_inverted(g, values, significant) * (adjoint(u) @ b)), significant, values


def _by_qr_if_safe(g: Builder, a: Tensor, b: Tensor, cutoff: Tolerance) -> list[Tensor]:
    """X, which singular values count, and whether any is NaN.

    If all count, X = R⁻¹ Qᴴ B, at a fraction of the SVD's cost. The Frobenius norms of R and R⁻¹ tell that: their
    product is at least the ratio of the largest singular value to the smallest.
    """

    def by_svd() -> list[Tensor]:
        x, significant, values = _by_svd(g, a, b, cutoff)
        return [x, significant, g.any(g.isnan(values))]

    *batch, height, width = a.shape
    if a.is_empty or known(height < width):
        return by_svd()
    # A matrix that turns out wide gains rows of zeros, which make R singular.
    filling: dict[int, tuple[Dim, Dim]] = {-2: (0, g.sizes.max(height, width) - height)}
    factors = qr.factor(g, g.pad(widest(a), filling))
    r = factors.r(width)
    inverse = substitute(g, r, identity(r, width, width), upper=True)
    condition = g.sqrt(g.sum(squared(r), MATRIX) * g.sum(squared(inverse), MATRIX))
    level = g.maximum(g.tensor(_default_rtol(g, a) if cutoff is None else cutoff, condition.dtype), epsilon(r))
    shapes: list[list[Dim]] = [[*batch, width, b.shape[-1]], [*batch, g.sizes.min(height, width)], []]

    def by_qr() -> list[Tensor]:
        projected = g.narrow(factors.times(g.pad(b, filling), adjoint=True), -2, 0, width)
        return [substitute(g, r, projected, upper=True), g.full(shapes[1], True, torch.bool), g.tensor(False)]

    results = g.cond(g.all(condition * level < _MARGIN), by_qr, by_svd)
    return [with_shape(x, shape) for x, shape in zip(results, shapes, strict=True)]


def _cutoff(g: Builder, a: Tensor, rcond: Scalar | None, driver: str) -> Tolerance:
    if driver == "gels":
        return torch.finfo(_real(g, a)).eps
    if rcond is None or driver == "gelsy":
        return rcond
    # LAPACK's SVD drivers read a negative one as the unit roundoff.
    given = g.tensor(rcond, _real(g, a))
    return g.where(given < 0, torch.finfo(a.dtype).eps / 2, given)


def _residuals(g: Builder, a: Tensor, x: Tensor, b: Tensor, full_rank: Tensor) -> Tensor:
    """PyTorch has them only if every matrix is tall and of full rank, and returns an empty vector otherwise."""
    tall = a.shape[-2] > a.shape[-1]
    if known(a.shape[-2] <= a.shape[-1]) or (a.rank > 2 and not tall):
        return absent(g, _real(g, a))
    residuals = g.sum(squared(a @ x - b), -2)
    if a.rank > 2:
        return g.guard(residuals, full_rank, "lstsq has no residuals for a batch with a rank-deficient matrix")
    kept = g.size_from((full_rank & g.tensor(tall)).to(torch.int64), low=0)
    return g.narrow(residuals, 0, 0, kept * residuals.shape[0])
