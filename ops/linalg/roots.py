"""The square root of a Hermitian matrix, and the polar decomposition (Higham 2008, chapters 6 and 8)."""

from __future__ import annotations

from atenforge.ops import Builder, Tensor, lowers
from atenforge.ops.linalg.matrices import adjoint, rounded, widest
from atenforge.ops.linalg.spectra import eigh, wide_svd


def _with_spectrum(g: Builder, vectors: Tensor, values: Tensor) -> Tensor:
    return (vectors * g.unsqueeze(values, -2)) @ adjoint(vectors)


@lowers("aten::linalg_matrix_sqrth")
def hermitian_root(g: Builder, a: Tensor) -> Tensor:
    """As in PyTorch, a negative eigenvalue counts as 0."""
    values, vectors = eigh(g, widest(a), "L")
    return rounded(_with_spectrum(g, vectors, g.sqrt(g.maximum(values, 0))), a)


@lowers("aten::linalg_polar")
def polar(g: Builder, a: Tensor) -> tuple[Tensor, Tensor]:
    """U S Vᴴ = (U Vᴴ) (V S Vᴴ)."""
    values, u, vh = wide_svd(g, a)
    return rounded(u @ vh, a), rounded(_with_spectrum(g, adjoint(vh), values), a)
