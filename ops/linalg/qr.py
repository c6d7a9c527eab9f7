"""Householder reflections H = I - τ v vᴴ, with LAPACK's choice of signs, and the QR factorization."""

from __future__ import annotations

from typing import NamedTuple

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.core.arguments import below, differ, reject_if
from atenforge.ops.linalg.blocks import first, full_length, peel, rest
from atenforge.ops.linalg.matrices import (
    absent,
    adjoint,
    binary_scale,
    corner,
    grid,
    identity,
    rounded,
    squared,
    upper_triangle,
    wide,
)
from atenforge.ops.linalg.triangular import substitute


def reflector(g: Builder, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """v, τ and the real β for which Hᴴ leaves the column `x` with β in its first row and zeros below."""
    scale = binary_scale(x, -2)
    x = x / scale
    head, below = first(x, -2), rest(x, -2)
    tail = g.sum(squared(below), -2, keepdim=True)
    norm = g.sqrt(squared(head) + tail)
    in_place = (tail == 0) & (head.imag == 0) if x.is_complex else tail == 0
    # β = ∓|x|, v = (x - β e₀) / (x₀ - β) and τ = (β - x₀) / β. The sign opposite to x₀'s keeps the gap from cancelling.
    beta = g.where(in_place, head.real, g.where(g.signbit(head.real), norm, -norm))
    gap = g.where(in_place, 1, head - beta.to(x.dtype))
    v = g.cat([g.full(head.shape, 1, x.dtype), below / gap], -2)
    return v, g.where(in_place, 0, -gap / beta), beta * scale


class QR(NamedTuple):
    """A = H₀ H₁ ... R, as LAPACK stores it."""

    packed: Tensor  # R, and below its diagonal each v, whose leading 1 is left out.
    tau: Tensor

    def times(self, b: Tensor, *, adjoint: bool = False) -> Tensor:
        """Q B, or Qᴴ B, for the square Q.

        That is B - V Y, where row k of Y is τₖ vₖᴴ times what the reflections before it have left of B. So Y solves a
        triangular system in Vᴴ V, and the tall matrices meet only in products (Joffrain et al. 2006).
        """
        g = b.g
        if self.tau.is_empty or b.is_empty:
            return b
        v = g.narrow(self.packed, -1, 0, self.tau.shape[-1])
        i, j = grid(v)
        v = g.where(i > j, v, (i == j).to(v.dtype))
        weighted = g.unsqueeze(self.tau.conj() if adjoint else self.tau, -1) * g.transpose(v).conj()
        return b - v @ substitute(g, weighted @ v, weighted @ b, upper=not adjoint, unit=True)

    def q(self, width: Dim) -> Tensor:
        return self.times(identity(self.packed, self.packed.shape[-2], width))

    def r(self, height: Dim) -> Tensor:
        return upper_triangle(corner(self.packed, height, self.packed.shape[-1]))


def factor(g: Builder, a: Tensor) -> QR:
    *batch, height, width = a.shape
    steps = g.sizes.min(height, width)
    if a.is_empty:
        return QR(a, g.full([*batch, steps], 0, a.dtype))

    def annihilate(_: Dim, block: Tensor) -> list[Tensor]:
        v, tau, beta = reflector(g, first(block, -1))
        change = adjoint(v) @ block * tau.conj()
        top = g.cat([beta.to(a.dtype), rest(first(block, -2) - change, -1)], -1)
        trailing = rest(block, -2, -1) - rest(v, -2) * rest(change, -1)
        return [trailing, full_length(g, v, -2, height), full_length(g, top, -1, width), g.squeeze(tau, -1)]

    _, vs, r, taus = peel(g, steps, annihilate, a)
    i, j = grid(a)
    packed = g.where(i > j, g.pad(g.transpose(vs), {-1: (0, width - steps)}), g.pad(r, {-2: (0, height - steps)}))
    return QR(packed, g.squeeze(taus, -1))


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
    reject_if(packed.rank < 2 or b.rank < 2 or tau.rank != packed.rank - 1, "`ormqr` of tensors of these ranks")
    if not left:
        return adjoint(ormqr(g, packed, tau, adjoint(b), True, not transpose))
    reject_if(differ(packed.shape[-2], b.shape[-2]), "reflectors of another length than what they multiply")
    reject_if(below(g.sizes.min(*packed.shape[-2:]), tau.shape[-1]), "more factors in `tau` than reflectors")
    return rounded(QR(wide(packed), wide(tau)).times(wide(b), adjoint=transpose), b)
