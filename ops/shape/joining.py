"""Ops that make one tensor of several."""

from __future__ import annotations

import torch

from atenforge.ops import NO_OPMATH, Builder, Tensor, aten, axis, lowers, opmath, same_shape
from atenforge.ops.shape.views import atleast_1d, atleast_2d, atleast_3d


@lowers(aten.cat.default, aten.concat.default, aten.concatenate.default, promotion=NO_OPMATH)
def cat(g: Builder, tensors: list[Tensor], dim: int) -> Tensor:
    # PyTorch ignores tensors of shape [0], whatever the rank of the others.
    tensors = [x for x in tensors if not same_shape(x.shape, [0])] or tensors[:1]
    rank = max(x.rank for x in tensors)
    tensors = [x for x in tensors if x.rank == rank]
    return tensors[0] if len(tensors) == 1 else g.cat(tensors, dim)


@lowers(aten.stack.default, promotion=NO_OPMATH)
def stack(g: Builder, tensors: list[Tensor], dim: int) -> Tensor:
    return g.stack(tensors, dim)


@lowers(aten.hstack.default)
def hstack(g: Builder, tensors: list[Tensor]) -> Tensor:
    return cat(g, [atleast_1d(g, x) for x in tensors], int(tensors[0].rank > 1))


@lowers(aten.vstack.default, aten.row_stack.default)
def vstack(g: Builder, tensors: list[Tensor]) -> Tensor:
    return cat(g, [atleast_2d(g, x) for x in tensors], 0)


@lowers(aten.dstack.default)
def dstack(g: Builder, tensors: list[Tensor]) -> Tensor:
    return cat(g, [atleast_3d(g, x) for x in tensors], 2)


@lowers(aten.column_stack.default)
def column_stack(g: Builder, tensors: list[Tensor]) -> Tensor:
    return cat(g, [g.unsqueeze(x, *range(x.rank, 2)) for x in tensors], 1)


@lowers(aten._chunk_cat.default)
def chunk_cat(g: Builder, tensors: list[Tensor], dim: int, chunks: int) -> Tensor:
    """Pads each tensor to a whole number of chunks along `dim`, and joins the chunks flattened."""
    dim = axis(dim, tensors[0].rank)
    rows = []
    for x in tensors:
        length = (x.shape[dim] + chunks - 1) // chunks
        padded = g.pad(x, {dim: (0, length * chunks - x.shape[dim])})
        rows.append(g.flatten(g.unflatten(padded, dim, [chunks, length]), dim + 1))
    return g.cat(rows, dim + 1)


@lowers(aten.diff.default)
def diff(g: Builder, x: Tensor, n: int, dim: int, prepend: Tensor | None, append: Tensor | None) -> Tensor:
    if n == 0:
        return x
    x = cat(g, [part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(n):
        wide = x.to(opmath(x.dtype))  # The casts make the runtime round each order of differences, as PyTorch does.
        later = g.slice(wide, dim, 1)
        earlier = g.narrow(wide, dim, 0, later.shape[dim])
        x = later ^ earlier if x.dtype == torch.bool else (later - earlier).to(x.dtype)
    return x
