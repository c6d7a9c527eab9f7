"""Singular values, and the eigenvalues of Hermitian matrices. The signs of their vectors need not be LAPACK's."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Tensor, aten, lowers
from atenforge.ops.linalg import jacobi, qr, tridiagonal
from atenforge.ops.linalg.blocks import with_shape
from atenforge.ops.linalg.matrices import (
    MATRIX,
    absent,
    adjoint,
    binary_scale,
    diagonal,
    grid,
    hermitian_from_lower,
    identity,
    length,
    nan_where,
    phase,
    ranked,
    rounded,
    take_rows,
    widest,
)

# Up to this many rows, Jacobi's method is the faster one.
_SMALL = 8
# Rows this close to orthogonal give a single-precision result that is right to a hundredth of its rounding.
_SINGLE_COSINE = 2.0**-30


def _is_broken(g: Builder, a: Tensor) -> Tensor:
    return g.any(~g.isfinite(a), MATRIX)


def _finite(g: Builder, a: Tensor) -> Tensor:
    """For what sorts its values, and so can't take NaN."""
    return g.where(g.isfinite(a), a, 0)


def _suits_reduction(a: Tensor) -> bool:
    """The tridiagonal method needs the range of float64."""
    return not a.is_empty and a.real.dtype == torch.float64


def _orthogonalize_rows(g: Builder, r: Tensor, *, vectors: bool, cosine: float) -> list[Tensor]:
    """J R, J and whether that failed.

    The eigenvectors of R Rᴴ would be J but for rounding, which the product magnifies by the condition number squared.
    They leave Jacobi's method nothing to do for a well-conditioned R, and less than its usual ten sweeps otherwise.
    """

    def from_eigenvectors() -> list[Tensor]:
        gram = _finite(g, r @ adjoint(r))
        start = adjoint(tridiagonal.diagonalize(g, gram / binary_scale(gram, *MATRIX))[1])
        rows, rotations, failed = jacobi.orthogonalize_rows(g, start @ r, vectors=vectors, cosine=cosine)
        return [rows, rotations @ start if vectors else rotations, failed]

    large = _suits_reduction(r) and r.shape[-2] > _SMALL
    rows, rotations, failed = g.cond(
        large, from_eigenvectors, lambda: jacobi.orthogonalize_rows(g, r, vectors=vectors, cosine=cosine)
    )
    return [with_shape(rows, r.shape), with_shape(rotations, [*r.shape[:-1], r.shape[-2] if vectors else 1]), failed]


def wide_svd(g: Builder, a: Tensor, *, full_matrices: bool = False, vectors: bool = True) -> list[Tensor]:
    """[S, U, Vᴴ] in the widest float, or [S] alone.

    A = Q R, and rotations make the rows of J R = S Vᴴ orthogonal, so U = Q Jᴴ. Starting from R suits tall and wide
    matrices alike, and saves sweeps (Drmač and Veselić 2008).
    """
    height, width = a.shape[-2:]
    inner = g.sizes.min(height, width)
    scale = binary_scale(widest(a), *MATRIX)
    left = qr.factor(g, widest(a) / scale)
    cosine = 0 if a.dtype.to_real() == torch.float64 else _SINGLE_COSINE
    rows, rotations, failed = _orthogonalize_rows(g, left.r(inner), vectors=vectors, cosine=cosine)
    values, order = ranked(g.squeeze(length(rows, -1) * scale, -1), descending=True)
    results = [values]
    if vectors:
        # Normalizing would leave a zero row zero. A second QR yields the same directions, and completes the basis.
        right = qr.factor(g, adjoint(take_rows(rows, order)))
        core = adjoint(take_rows(rotations, order)) * g.unsqueeze(phase(diagonal(right.packed).real), -2)
        columns = height if full_matrices else inner
        core = g.pad(core, {-2: (0, height - inner), -1: (0, columns - inner)})
        u = left.times(g.where(grid(core)[1] < inner, core, identity(core, height, columns)))
        results += [u, adjoint(right.q(width if full_matrices else inner))]
    return [nan_where(failed | _is_broken(g, a), x) for x in results]


def singular_values(g: Builder, a: Tensor) -> Tensor:
    """In the widest float, largest first."""
    return wide_svd(g, a, vectors=False)[0]


@lowers(aten.linalg_svd.default)
def svd(g: Builder, a: Tensor, full_matrices: bool, *, driver: str | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and Vᴴ in the precision of `a`. A driver only chooses among cuSOLVER's algorithms."""
    s, u, vh = (rounded(x, a) for x in wide_svd(g, a, full_matrices=full_matrices))
    return u, s, vh


@lowers(aten.linalg_svdvals.default)
def svdvals(g: Builder, a: Tensor, *, driver: str | None = None) -> Tensor:
    return rounded(singular_values(g, a), a)


@lowers(aten._linalg_svd.default)
def svd_or_values(
    g: Builder, a: Tensor, full_matrices: bool, compute_uv: bool, *, driver: str | None
) -> tuple[Tensor, Tensor, Tensor]:
    return svd(g, a, full_matrices) if compute_uv else (absent(g, a.dtype), svdvals(g, a), absent(g, a.dtype))


@lowers("aten::svd")
def legacy_svd(g: Builder, a: Tensor, some: bool, compute_uv: bool) -> tuple[Tensor, Tensor, Tensor]:
    if compute_uv:
        u, s, vh = svd(g, a, not some)
        return u, s, adjoint(vh)
    u, v = (g.full([*a.shape[:-2], size, size], 0, a.dtype) for size in a.shape[-2:])
    return u, svdvals(g, a), v


@lowers(aten._linalg_eigh.default, aten.linalg_eigh.default)
def eigh(g: Builder, a: Tensor, triangle: str, vectors: bool = True) -> tuple[Tensor, Tensor]:
    whole = hermitian_from_lower(widest(a if triangle.upper() == "L" else adjoint(a)))
    scale = binary_scale(whole, *MATRIX)
    scaled = _finite(g, whole / scale)

    def by_rotations() -> list[Tensor]:
        settled, rotations, failed = jacobi.diagonalize(g, scaled, vectors=vectors)
        values, order = ranked(diagonal(settled.real), descending=False)
        return [failed, values, adjoint(take_rows(rotations, order))] if vectors else [failed, values]

    def by_reduction() -> list[Tensor]:
        values, basis = tridiagonal.diagonalize(g, scaled)
        failed = g.any(g.isnan(values), -1)
        return [failed, values, basis] if vectors else [failed, values]

    failed, values, *bases = g.cond(_suits_reduction(scaled) and a.shape[-1] > _SMALL, by_reduction, by_rotations)
    failed = with_shape(failed, a.shape[:-2]) | _is_broken(g, whole)
    values = with_shape(values, a.shape[:-1]) * g.squeeze(scale, -1)
    basis = nan_where(failed, with_shape(bases[0], a.shape)) if vectors else absent(g, a.dtype)
    return rounded(nan_where(failed, values), a), rounded(basis, a)


@lowers(aten.linalg_eigvalsh.default)
def eigvalsh(g: Builder, a: Tensor, triangle: str) -> Tensor:
    return eigh(g, a, triangle, vectors=False)[0]
