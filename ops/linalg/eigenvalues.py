"""Eigenvalues and eigenvectors of any square matrix, from the Schur form of a balanced one.

They come in the order of the Schur form's diagonal, which need not be LAPACK's.
"""

from __future__ import annotations

import math

import torch

from atenforge.ops import HALVES, Builder, Dim, Tensor, aten, lowers
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.linalg import schur
from atenforge.ops.linalg.matrices import (
    MATRIX,
    adjoint,
    binary_scale,
    column,
    corner,
    epsilon,
    grid,
    identity,
    length,
    nan_where,
    phase,
    repeat,
    rounded,
    row,
    squared,
    taxicab,
    widest,
)

_BALANCING_ROUNDS = 32
# In roundings for each row, an imaginary part that counts as none. Float32 has no digits to spare for a margin.
_TRACE = {torch.float32: 2, torch.float64: 32}


def _balancing(g: Builder, a: Tensor) -> Tensor:
    """Powers of two d for which each row of D⁻¹ A D is about as large as its column (Parlett and Reinsch 1969)."""

    def adjust(_: Dim, d: Tensor) -> list[Tensor]:
        weights = taxicab(a) / d * g.transpose(d)
        ratio = g.sum(weights, -1, keepdim=True) / g.transpose(g.sum(weights, -2, keepdim=True))
        # All move at once, so each goes half the way to the square root.
        exponent = g.op.Round(g.log(ratio) / math.log(16))
        return [d * 2.0 ** g.where(g.isfinite(exponent), exponent, 0)]

    return repeat(g, _BALANCING_ROUNDS, adjust, g.full([*a.shape[:-1], 1], 1, a.real.dtype))[0]


def _triangular_eigenvectors(g: Builder, t: Tensor, values: Tensor) -> Tensor:
    """Back substitution in (T - λ I) y = 0, for the whole row of `values` at once. Reads T above its diagonal."""
    size = t.shape[-1]
    i, j = grid(t)
    t = g.where(i < j, t, 0)

    def substitute(step: Dim, y: Tensor) -> list[Tensor]:
        k = size - 1 - step
        gap = values - column(values, k)
        y = g.where((i == k) & (j > k), row(t, k) @ y / g.where(taxicab(gap) < epsilon(t), epsilon(t), gap), y)
        return [y / binary_scale(y, -2)]

    return repeat(g, size, substitute, identity(t, size, size))[0]


def _turned_real(g: Builder, vectors: Tensor) -> Tensor:
    """Each column in the phase that makes its largest entry real, as LAPACK has it."""
    if vectors.is_empty:
        return vectors
    vectors = vectors / binary_scale(vectors, -2)
    return vectors * phase(g.gather(vectors, -2, g.argmax(squared(vectors), -2, keepdim=True))).conj()


def _decompose(g: Builder, a: Tensor, *, vectors: bool) -> list[Tensor]:
    """[Λ, V], or [Λ] alone."""
    reject_if(a.is_integral or a.dtype in HALVES, f"the eigenvalues of a matrix of {a.dtype}")
    if a.is_empty:
        nothing = rounded(a.to(g.widest(a.dtype).to_complex()), a)
        return [g.reshape(nothing, a.shape[:-1]), nothing]
    balance = _balancing(g, widest(a))
    balanced = widest(a) / balance * g.transpose(balance)
    scale = binary_scale(balanced, *MATRIX)
    scaled = balanced / scale
    # The iteration needs a row, which a dynamic size may lack.
    size = a.shape[-1]
    missing = g.sizes.max(size, 1) - size
    values, z, failed = schur.factor(g, g.pad(scaled, {-2: (0, missing), -1: (0, missing)}), vectors=vectors)
    values = g.unsqueeze(g.narrow(values, -1, 0, size), -2)

    def cleaned(x: Tensor) -> Tensor:
        """Complex arithmetic leaves a trace of an imaginary part on what is real."""
        real = abs(values.imag) <= g.tensor(size, scale.dtype) * (_TRACE[scale.dtype] * epsilon(scale))
        return x if a.is_complex else g.complex(x.real, g.where(real, 0, x.imag))

    results = [g.squeeze(cleaned(values) * scale, -2)]
    if vectors:
        z = corner(z, size, size)
        basis = cleaned(_turned_real(g, z @ _triangular_eigenvectors(g, adjoint(z) @ scaled @ z, values) * balance))
        results.append(basis / length(basis, -2))
    failed |= g.any(~g.isfinite(a), MATRIX)
    return [rounded(nan_where(failed, x), a) for x in results]


@lowers(aten.linalg_eig.default)
def eig(g: Builder, a: Tensor) -> list[Tensor]:
    return _decompose(g, a, vectors=True)


@lowers(aten.linalg_eigvals.default, "aten::_linalg_eigvals")
def eigvals(g: Builder, a: Tensor) -> Tensor:
    return _decompose(g, a, vectors=False)[0]
