"""Eigenvalues of any square matrix, by the shifted QR algorithm (Golub and Van Loan, Matrix Computations, 7.5).

They come in the order of the Schur form's diagonal, which need not be LAPACK's.
"""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg import qr
from atenforge.ops.linalg.matrices import (
    EPSILON,
    MATRIX,
    adjoint,
    binary_scale,
    column,
    diagonal,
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
    wide,
)

_BALANCING_ROUNDS = 32
# Two or three are usual.
_MOST_STEPS_A_ROW = 100
_STEPS_BETWEEN_KICKS = 13


def _balancing(g: Builder, a: Tensor) -> Tensor:
    """Powers of two d for which each row of D⁻¹ A D is about as large as its column (Parlett and Reinsch 1969)."""

    def adjust(_: Dim, d: Tensor) -> list[Tensor]:
        weights = taxicab(a) / d * g.transpose(d)
        ratio = g.sum(weights, -1, keepdim=True) / g.transpose(g.sum(weights, -2, keepdim=True))
        # All move at once, so each goes half the way to the square root.
        exponent = g.op.Round(g.log(ratio) / math.log(16))
        return [d * 2.0 ** g.where(g.isfinite(exponent), exponent, 0)]

    return repeat(g, _BALANCING_ROUNDS, adjust, g.full([*a.shape[:-1], 1], 1, torch.float64))[0]


def _hessenberg(g: Builder, a: Tensor) -> list[Tensor]:
    """H and Z in A = Z H Zᴴ."""
    size = a.shape[-1]
    i, j = grid(a)

    def annihilate(k: Dim, a: Tensor, zh: Tensor) -> list[Tensor]:
        v, tau, _ = qr.reflector(g, column(a, k), k + 1)
        a = adjoint(qr.reflect(g, v, tau.conj(), adjoint(qr.reflect(g, v, tau.conj(), a))))
        return [g.where((j == k) & (i > k + 1), 0, a), qr.reflect(g, v, tau.conj(), zh)]

    h, zh = repeat(g, g.sizes.max(size - 2, 0), annihilate, a, identity(a, size, size))
    return [h, adjoint(zh)]


def _couplings(g: Builder, h: Tensor) -> Tensor:
    """Which rows have an entry left of the diagonal."""
    i, j = grid(h)
    return g.any((i > j) & (taxicab(h) > 0), -1, keepdim=True)


def _shift(g: Builder, h: Tensor, step: Dim) -> Tensor:
    """Wilkinson's: the eigenvalue of the last unreduced 2 by 2 block that is nearer to its last entry."""
    i, j = grid(h)
    last = g.amax(g.where(_couplings(g, h), i, 0), -2, keepdim=True)
    a, b, c, d = (
        g.sum(g.where((i == last - up) & (j == last - left), h, 0), MATRIX, keepdim=True)
        for up, left in ((1, 1), (1, 0), (0, 1), (0, 0))
    )
    half_gap = (a - d) * 0.5
    root = g.sqrt(half_gap * half_gap + b * c)
    divisor = g.where((half_gap * root.conj()).real < 0, half_gap - root, half_gap + root)
    # It makes no progress on some matrices, such as a cyclic permutation, until it is pushed off their symmetry.
    kicked = g.tensor(step + 1) % _STEPS_BETWEEN_KICKS == 0
    return g.where(kicked, d + c * (0.6 + 0.45j), g.where(divisor == 0, d, d - b * c / divisor))


def _schur(g: Builder, a: Tensor) -> list[Tensor]:
    """T and Z in A = Z T Zᴴ, for an A scaled to about 1. T is triangular unless the iteration has failed."""
    size = a.shape[-1]
    i, j = grid(a)

    def deflated(h: Tensor) -> Tensor:
        return g.where((i > j) & (taxicab(h) <= EPSILON), 0, h)

    def iterate(step: Dim, h: Tensor, z: Tensor) -> list[Tensor]:
        shift = g.where(i == j, _shift(g, h, step), 0)
        factors = qr.factor(g, h - shift)
        q = factors.q(size)
        # A matrix that has converged is spared the rounding of the steps that others still need.
        active = g.any(_couplings(g, h), -2, keepdim=True)
        return [g.where(active, deflated(factors.r(size) @ q + shift), h), g.where(active, z @ q, z)]

    h, z = (x.to(torch.complex128) for x in _hessenberg(g, a))
    if a.is_empty:
        return [h, z]
    return g.loop(
        iterate, [deflated(h), z], count=_MOST_STEPS_A_ROW * size, while_=lambda h, _: g.any(_couplings(g, h))
    )


def _triangular_eigenvectors(g: Builder, t: Tensor) -> Tensor:
    """Back substitution in (T - λ I) y = 0, for all eigenvalues at once."""
    size = t.shape[-1]
    i, j = grid(t)
    values = g.unsqueeze(diagonal(t), -2)

    def substitute(step: Dim, y: Tensor) -> list[Tensor]:
        k = size - 1 - step
        gap = values - column(values, k)
        y = g.where((i == k) & (j > k), row(t, k) @ y / g.where(taxicab(gap) < EPSILON, EPSILON, gap), y)
        return [y / binary_scale(y, -2)]

    return repeat(g, size, substitute, identity(t, size, size))[0]


def _turned_real(g: Builder, vectors: Tensor) -> Tensor:
    """Each column in the phase that makes its largest entry real, as LAPACK has it."""
    if vectors.is_empty:
        return vectors
    vectors = vectors / binary_scale(vectors, -2)
    return vectors * phase(g.gather(vectors, -2, g.argmax(squared(vectors), -2, keepdim=True))).conj()


@lowers(aten.linalg_eig.default)
def eig(g: Builder, a: Tensor) -> tuple[Tensor, Tensor]:
    balance = _balancing(g, wide(a))
    balanced = wide(a) / balance * g.transpose(balance)
    scale = binary_scale(balanced, *MATRIX)
    t, z = _schur(g, balanced / scale)
    values, vectors = g.unsqueeze(diagonal(t), -2), _turned_real(g, z @ _triangular_eigenvectors(g, t) * balance)
    if not a.is_complex:
        # Complex arithmetic leaves a trace of an imaginary part on what is real.
        real = abs(values.imag) <= g.tensor(a.shape[-1], torch.float64) * (32 * EPSILON)
        values, vectors = (g.complex(x.real, g.where(real, 0, x.imag)) for x in (values, vectors))
    failed = g.any(_couplings(g, t), MATRIX) | g.any(~g.isfinite(a), MATRIX)
    values, vectors = g.squeeze(values * scale, -2), vectors / length(vectors, -2)
    return rounded(nan_where(failed, values), a), rounded(nan_where(failed, vectors), a)


@lowers(aten.linalg_eigvals.default, "aten::_linalg_eigvals")
def eigvals(g: Builder, a: Tensor) -> Tensor:
    return eig(g, a)[0]
