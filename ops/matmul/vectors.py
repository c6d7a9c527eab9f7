"""Inner, outer, Kronecker and cross products."""

from __future__ import annotations

from atenforge.ops import NO_OPMATH, PROMOTE, Builder, Scalar, Tensor, aten, axis, lowers
from atenforge.ops.core.arguments import differ, reject_if, shapes_differ
from atenforge.ops.matmul.matrices import blend
from atenforge.ops.reduction.blocks import over_pairs


@lowers(aten.dot.default)
def dot(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    reject_if(a.rank != 1 or shapes_differ(a.shape, b.shape), "a dot product of anything but two vectors of one length")
    return a @ b


@lowers(aten.vdot.default)
def vdot(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    return dot(g, a.conj(), b)


@lowers(aten.linalg_vecdot.default, promotion=PROMOTE)
def vecdot(g: Builder, a: Tensor, b: Tensor, *, dim: int) -> Tensor:
    return over_pairs(g, lambda u, v, along: g.sum(u * v, along), a.conj(), b, dim)


@lowers(aten.outer.default, aten.ger.default, promotion=NO_OPMATH)
def outer(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    return g.unsqueeze(a, 1) * b


@lowers(aten.addr.default, promotion=PROMOTE)
def addr(g: Builder, addend: Tensor, a: Tensor, b: Tensor, *, beta: Scalar, alpha: Scalar) -> Tensor:
    return blend(g, addend, outer(g, a, b), beta, alpha)


@lowers(aten.kron.default, promotion=NO_OPMATH)
def kron(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    rank = max(a.rank, b.rank)
    a, b = (g.unsqueeze(x, *range(rank - x.rank)) for x in (a, b))
    blocks = g.unsqueeze(a, *range(1, 2 * rank, 2)) * g.unsqueeze(b, *range(0, 2 * rank, 2))
    return g.reshape(blocks, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


@lowers(aten.linalg_cross.default, promotion=PROMOTE)
def linalg_cross(g: Builder, a: Tensor, b: Tensor, *, dim: int) -> Tensor:
    reject_if(a.rank != b.rank or a.rank == 0, "a cross product of tensors of these ranks")
    reject_if(
        any(differ(x.shape[axis(dim, x.rank)], 3) for x in (a, b)), "a cross product along a dim whose size is not 3"
    )
    following, preceding = g.tensor([1, 2, 0]), g.tensor([2, 0, 1])
    return g.take(a, dim, following) * g.take(b, dim, preceding) - g.take(a, dim, preceding) * g.take(b, dim, following)


@lowers(aten.cross.default)
def cross(g: Builder, a: Tensor, b: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        dim = next(i for i, size in enumerate(a.shape) if i == a.rank - 1 or int(size) == 3)
    return linalg_cross(g, a, b, dim=dim)
