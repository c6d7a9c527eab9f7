"""Joins and splits."""

from __future__ import annotations

import torch

from atenforge.ops import NO_OPMATH, Builder, Dim, Tensor, aten, lowers, same, same_shape


@lowers(aten.cat.default, promotion=NO_OPMATH)
def cat(g: Builder, tensors: list[Tensor], dim: int) -> Tensor:
    # PyTorch ignores tensors of shape [0], whatever the rank of the others.
    tensors = [x for x in tensors if not same_shape(x.shape, [0])] or tensors[:1]
    rank = max(x.rank for x in tensors)
    tensors = [x for x in tensors if x.rank == rank]
    return tensors[0] if len(tensors) == 1 else g.cat(tensors, dim)


@lowers(aten.stack.default, promotion=NO_OPMATH)
def stack(g: Builder, tensors: list[Tensor], dim: int) -> Tensor:
    return g.stack(tensors, dim)


@lowers(aten.split_with_sizes.default)
def split_with_sizes(g: Builder, x: Tensor, sizes: list[Dim], dim: int) -> list[Tensor]:
    return g.split(x, dim, sizes)


@lowers(aten.split.Tensor)
def split(g: Builder, x: Tensor, size: Dim, dim: int) -> list[Tensor]:
    total = x.shape[dim]
    if same(total, 0):
        return [x]
    whole = int((total - 1) // size if not same(total % size, 0) else total // size - 1)
    return g.split(x, dim, [*[size] * whole, total - whole * size])


@lowers(aten.unbind.int)
def unbind(g: Builder, x: Tensor, dim: int) -> list[Tensor]:
    return [g.select(x, dim, index) for index in range(x.shape[dim])]


@lowers(aten.chunk.default, aten.unsafe_chunk.default)
def chunk(g: Builder, x: Tensor, chunks: int, dim: int) -> list[Tensor]:
    total = x.shape[dim]
    if same(total % chunks, 0):
        return g.split(x, dim, [total // chunks] * chunks)
    return split(g, x, (total + chunks - 1) // chunks, dim)


@lowers(aten.diff.default)
def diff(g: Builder, x: Tensor, n: int, dim: int, prepend: Tensor | None, append: Tensor | None) -> Tensor:
    if n == 0:
        return x
    x = cat(g, [part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(n):
        later = g.slice(x, dim, 1)
        earlier = g.narrow(x, dim, 0, later.shape[dim])
        x = later ^ earlier if x.dtype == torch.bool else later - earlier
    return x
