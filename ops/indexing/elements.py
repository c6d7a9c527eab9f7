"""Reads and writes with an index for each element."""

from __future__ import annotations

from collections.abc import Sequence

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, axis, lowers
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.indexing.reductions import at_least_1d, scatter_reduced


@lowers(aten.gather.default)
def gather(g: Builder, x: Tensor, dim: int, index: Tensor, sparse_grad: bool) -> Tensor:
    if index.is_empty:
        return g.full(index.shape, 0, x.dtype)
    return g.reshape(g.gather(at_least_1d(x), dim, at_least_1d(index)), index.shape)


@lowers(aten.take_along_dim.default)
def take_along_dim(g: Builder, x: Tensor, index: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return g.take(g.flatten(x), 0, g.flatten(index))
    if x.rank == 0:
        return x
    dim = axis(dim, x.rank)
    index = index % g.sizes.max(x.shape[dim], 1)  # PyTorch wraps these round, however far out they are.
    common = g.broadcast_shape(*([*t.shape[:dim], 1, *t.shape[dim + 1 :]] for t in (x, index)))
    x, index = (g.expand(t, [*common[:dim], -1, *common[dim + 1 :]]) for t in (x, index))
    return g.gather(x, dim, index)


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce, aten.scatter_reduce.two)
def scatter(
    g: Builder,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor | Scalar,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    if index.is_empty:
        return x
    reject_if(isinstance(source, Tensor) and source.dtype != x.dtype, "a source of another dtype")
    index = at_least_1d(index)
    updates = (
        corner(at_least_1d(source), index.shape) if isinstance(source, Tensor) else g.full(index.shape, source, x.dtype)
    )
    if reduce is None:
        return g.reshape(g.scatter(at_least_1d(x), dim, index, updates), x.shape)
    return g.reshape(scatter_reduced(g, at_least_1d(x), dim, index, updates, reduce, include_self), x.shape)


def corner(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """The part of `x` that has this shape and starts at its first element."""
    for dim, size in enumerate(shape):
        x = x.g.narrow(x, dim, 0, size)
    return x


@lowers(aten.scatter_add.default)
def scatter_add(g: Builder, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter(g, x, dim, index, source, "sum")


@lowers(aten.take.default)
def take(g: Builder, x: Tensor, index: Tensor) -> Tensor:
    return g.take(g.flatten(x), 0, index)


@lowers(aten.put.default)
def put(g: Builder, x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    flat = scatter(g, g.flatten(x), 0, g.flatten(index), g.flatten(source), "sum" if accumulate else None)
    return g.reshape(flat, x.shape)
