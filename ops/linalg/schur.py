"""The Schur form A = Z T Zᴴ, by the shifted QR algorithm (Golub and Van Loan, Matrix Computations, 7.4 and 7.5).

Householder reflections make A a Hessenberg matrix H, whose subdiagonal is real and stays so. Steps of
H - s I = Q R, H ← R Q + s I then run until the last row has only its diagonal entry left. That is an eigenvalue, and
the iteration goes on without that row and column.

A step's Givens rotations must be found one after another, and a runtime spends microseconds on each node however
small. So the inner loop rotates a single vector, from whose history Q is read off, and matrix products do the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from atenforge.ops import Builder, Dim, Tensor
from atenforge.ops.linalg import qr
from atenforge.ops.linalg.blocks import full_length, peel, rest, with_shape
from atenforge.ops.linalg.matrices import (
    MATRIX,
    adjoint,
    column,
    corner,
    diagonal,
    epsilon,
    grid,
    identity,
    phase,
    taxicab,
)

# Of the QR steps that one eigenvalue may take. Two to four are usual.
_MOST_STEPS_A_ROW = 400
# A kick is an arbitrary shift in place of Wilkinson's.
_STEPS_BETWEEN_KICKS = 13
# Stands for a subdiagonal entry of zero, so that every rotation is defined.
_LEAST_COUPLING = {torch.float32: 2.0**-50, torch.float64: 2.0**-300}


class Schur(NamedTuple):
    values: Tensor  # The diagonal of T.
    basis: Tensor  # Z, if it was asked for.
    failed: Tensor  # For each matrix, whether it has not converged.


def factor(g: Builder, a: Tensor, *, vectors: bool) -> Schur:
    """For an A that is scaled to about 1, and has a row or more."""
    *batch, size, _ = a.shape
    h, z = (x.to(a.real.dtype.to_complex()) for x in _hessenberg(g, a))

    def deflate(_: Dim, h: Tensor, z: Tensor) -> list[Tensor]:
        active = h.shape[-1]

        def iterate(step: Dim, h: Tensor, z: Tensor) -> list[Tensor]:
            stepped, q = _step(g, h, _shift(g, h, step))
            # A matrix that has converged is spared the rounding of the steps that others still need.
            coupled = _is_coupled(h)
            if vectors:
                turned = g.cat([g.narrow(z, -1, 0, active) @ q, g.narrow(z, -1, active, size - active)], -1)
                z = g.where(coupled, turned, z)
            return [g.where(coupled, stepped, h), z]

        h, z = g.loop(iterate, [h, z], count=_MOST_STEPS_A_ROW, while_=lambda h, _: g.any(_is_coupled(h)))
        value, failed = (g.squeeze(x, -1) for x in (_entry(h, -1, -1), _is_coupled(h)))
        return [corner(h, active - 1, active - 1), z, value, failed]

    last, z, values, failed = peel(g, size - 1, deflate, h, z if vectors else g.full([*batch, 1, 1], 0, z.dtype))
    return Schur(g.squeeze(g.cat([last, g.flip(values, -2)], -2), -1), z, g.any(failed, MATRIX))


def _hessenberg(g: Builder, a: Tensor) -> tuple[Tensor, Tensor]:
    """H and Z in A = Z H Zᴴ."""
    size = a.shape[-1]

    def annihilate(k: Dim, a: Tensor, z: Tensor) -> list[Tensor]:
        v, tau, _ = qr.reflector(g, g.narrow(column(a, k), -2, k + 1, size - k - 1))
        v = g.unsqueeze(full_length(g, v, -2, size), -1)
        a -= v * (adjoint(v) @ a * tau.conj())
        return [x - x @ v * tau * adjoint(v) for x in (a, z)]

    h, z = g.loop(annihilate, [a, identity(a, size, size)], count=size - 1)
    return g.op.Trilu(h, -1), z


def _entry(h: Tensor, i: int, j: int) -> Tensor:
    return h.g.take(h.g.take(h, -2, h.g.vector([i])), -1, h.g.vector([j]))


def _is_coupled(h: Tensor) -> Tensor:
    """Whether the last row has an entry left of the diagonal."""
    return taxicab(_entry(h, -1, -2)) > epsilon(h)


def _shift(g: Builder, h: Tensor, step: Dim) -> Tensor:
    """Wilkinson's: the eigenvalue of the last 2 by 2 block that is nearer to its last entry."""
    a, b, c, d = (_entry(h, i, j) for i in (-2, -1) for j in (-2, -1))
    half_gap = (a - d) * 0.5
    root = g.sqrt(half_gap * half_gap + b * c)
    # The eigenvalues are d - b c / (half_gap ± root). The larger divisor gives the nearer one, and does not cancel.
    divisor = g.where((half_gap * root.conj()).real < 0, half_gap - root, half_gap + root)
    # It makes no progress on some matrices, such as a cyclic permutation, until it is pushed off their symmetry.
    kicked = g.tensor(step + 1) % _STEPS_BETWEEN_KICKS == 0
    return g.where(kicked, d + c * (0.6 + 0.45j), g.where(divisor == 0, d, d - b * c / divisor))


def _step(g: Builder, h: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """R Q + s I, and Q."""
    i, j = grid(h)
    shift = shift * (i == j).to(h.real.dtype)
    shifted = h - shift
    qh = _rotations(g, shifted)
    return g.op.Trilu(qh @ shifted) @ adjoint(qh) + shift, adjoint(qh)


def _rotations(g: Builder, h: Tensor) -> Tensor:
    """The Qᴴ that makes a Hessenberg matrix triangular, with a real diagonal.

    Let u be row k of the product of the rotations before the k-th, p = u H[:, k], b = H[k + 1, k] and r = |(p, b)|.
    Then row k of Qᴴ is (p* u + b eₖ₊₁) / r, and the next u is (p eₖ₊₁ - b u) / r.
    """
    *batch, size, _ = h.shape
    couplings = diagonal(rest(h.real, -2))
    least = _LEAST_COUPLING[couplings.dtype]
    couplings = with_shape(g.where(abs(couplings) < least, least, couplings), [*batch, size - 1])
    # In the loop, u is one real row: its real parts, then its imaginary ones. That takes a quarter of the nodes.
    ht = g.transpose(h)
    columns = g.stack([g.cat([ht.real, -ht.imag], -1), g.cat([ht.imag, ht.real], -1)], -2)
    weights = g.unsqueeze(couplings, -1, -2)
    # units[k] is eₖ₊₁, once for the real part of p and once for the imaginary one.
    slots = g.unsqueeze(g.arange(size - 1), 1, 2) + g.unsqueeze(g.vector([1, size + 1]), 1)
    units = (slots == g.arange(2 * size)).to(h.real.dtype)

    def rotate(k: Dim, u: Tensor) -> list[Tensor]:
        pivot = u @ g.transpose(g.select(columns, -3, k))
        u = pivot @ g.select(units, 0, k) - g.select(weights, -3, k) * u
        radius = g.reduce("ReduceL2", u, -1, keepdim=True)
        u /= radius
        return [u, u, radius]

    start = g.expand((g.arange(2 * size) == 0).to(h.real.dtype), [*batch, 1, 2 * size])
    _, history, radii = g.loop(rotate, [start], count=size - 1)
    history, radii = (g.movedim(g.squeeze(x, -2), 0, -2) for x in (history, radii))
    u = g.complex(*g.split(g.cat([start, history], -2), -1, [size, size]))
    last_pivot = g.take(u, -2, g.vector([-1])) @ column(h, -1)
    # Entry k + 1 of the next u is rotation k's p / r. The last row has no rotation, and only turns its pivot real.
    cosines = g.cat([rest(g.unsqueeze(diagonal(u), -1), -2), phase(last_pivot)], -2)
    sines = g.pad(g.unsqueeze(couplings, -1) / radii, {-2: (0, 1)})
    i, j = grid(h)
    rows = cosines.conj() * u
    return g.complex(rows.real + sines * (j == i + 1).to(h.real.dtype), rows.imag)
