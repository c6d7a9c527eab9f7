"""Householder reflections H = I - τ v vᴴ, with LAPACK's choice of signs, and the QR factorization."""

from __future__ import annotations

from typing import NamedTuple

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.linalg.matrices import (
    absent,
    adjoint,
    binary_scale,
    column,
    corner,
    grid,
    identity,
    repeat,
    rounded,
    row,
    squared,
    upper_triangle,
    wide,
)


def reflector(g: Builder, x: Tensor, k: Dim) -> tuple[Tensor, Tensor, Tensor]:
    """v, τ and the real β for which Hᴴ leaves a column with β in row k and zeros below. Rows above k are untouched."""
    i, _ = grid(x)
    x = g.where(i < k, 0, x)
    scale = binary_scale(x, -2)
    x = x / scale
    head = row(x, k)
    tail = g.sum(g.where(i == k, 0, squared(x)), -2, keepdim=True)
    norm = g.sqrt(squared(head) + tail)
    in_place = (tail == 0) & (head.imag == 0) if x.is_complex else tail == 0
    beta = g.where(in_place, head.real, g.where(g.signbit(head.real), norm, -norm))
    gap = g.where(in_place, 1, head - beta.to(x.dtype))
    return g.where(i == k, 1, x / gap), g.where(in_place, 0, -gap / beta), beta * scale


def reflect(g: Builder, v: Tensor, tau: Tensor, a: Tensor) -> Tensor:
    """H A."""
    return a - v * (tau * g.sum(v.conj() * a, -2, keepdim=True))


class QR(NamedTuple):
    """A = H₀ H₁ ... R, as LAPACK stores it."""

    packed: Tensor  # R, and below its diagonal each v, whose leading 1 is left out.
    tau: Tensor

    def times(self, b: Tensor, *, adjoint: bool = False) -> Tensor:
        """Q B, or Qᴴ B, for the square Q."""
        g, count = b.g, self.tau.shape[-1]
        i, _ = grid(b)
        taus = g.unsqueeze(self.tau.conj() if adjoint else self.tau, -2)

        def apply(step: Dim, b: Tensor) -> list[Tensor]:
            k = step if adjoint else count - 1 - step
            v = g.where(i > k, column(self.packed, k), (i == k).to(b.dtype))
            return [reflect(g, v, column(taus, k), b)]

        return repeat(g, count, apply, b)[0]

    def q(self, width: Dim) -> Tensor:
        return self.times(identity(self.packed, self.packed.shape[-2], width))

    def r(self, height: Dim) -> Tensor:
        return upper_triangle(corner(self.packed, height, self.packed.shape[-1]))


def factor(g: Builder, a: Tensor) -> QR:
    steps = g.sizes.min(*a.shape[-2:])
    i, j = grid(a)

    def annihilate(k: Dim, a: Tensor, taus: Tensor) -> list[Tensor]:
        v, tau, beta = reflector(g, column(a, k), k)
        updated = g.where(j == k, g.where(i == k, beta.to(a.dtype), v), reflect(g, v, tau.conj(), a))
        return [g.where((i >= k) & (j >= k), updated, a), g.where(g.arange(steps) == k, g.squeeze(tau, -1), taus)]

    return QR(*repeat(g, steps, annihilate, a, g.full([*a.shape[:-2], steps], 0, a.dtype)))


@lowers(aten.geqrf.default)
def geqrf(g: Builder, a: Tensor) -> list[Tensor]:
    return [rounded(x, a) for x in factor(g, wide(a))]


@lowers(aten.linalg_qr.default)
def linalg_qr(g: Builder, a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    factors = factor(g, wide(a))
    inner = a.shape[-2] if mode == "complete" else factors.tau.shape[-1]
    return absent(g, a.dtype) if mode == "r" else rounded(factors.q(inner), a), rounded(factors.r(inner), a)


@lowers("aten::qr")
def qr(g: Builder, a: Tensor, some: bool) -> tuple[Tensor, Tensor]:
    return linalg_qr(g, a, "reduced" if some else "complete")


@lowers(aten.linalg_householder_product.default, aten.orgqr.default)
def householder_product(g: Builder, packed: Tensor, tau: Tensor) -> Tensor:
    return rounded(QR(wide(packed), wide(tau)).q(packed.shape[-1]), packed)


@lowers(aten.ormqr.default)
def ormqr(g: Builder, packed: Tensor, tau: Tensor, b: Tensor, left: bool, transpose: bool) -> Tensor:
    if not left:
        return adjoint(ormqr(g, packed, tau, adjoint(b), True, not transpose))
    return rounded(QR(wide(packed), wide(tau)).times(wide(b), adjoint=transpose), b)
