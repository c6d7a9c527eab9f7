"""Ops that make one tensor of several."""

from __future__ import annotations

import torch

from atenforge.ops import NO_OPMATH, Builder, Tensor, aten, axis, lowers, opmath, same_shape
from atenforge.ops.core.arguments import reject_if, shapes_differ
from atenforge.ops.shape.views import atleast_1d, atleast_2d, atleast_3d


@lowers(aten.cat.default, aten.concat.default, aten.concatenate.default, promotion=NO_OPMATH)
def cat(g: Builder, tensors: list[Tensor], dim: int) -> Tensor:
    # PyTorch ignores tensors of shape [0], whatever the rank of the others.
    tensors = [x for x in tensors if not same_shape(x.shape, [0])] or tensors[:1]
    rank = max(x.rank for x in tensors)
    # So a vector of dynamic length, among tensors of another rank, can only be meant to be empty.
    ignored = [x for x in tensors if x.rank == 1 < rank and not x.is_static]
    joined = _joined(g, [x for x in tensors if not any(x is vector for vector in ignored)], dim)
    for vector in ignored:
        joined = g.guard(joined, vector.numel == 0, "a vector that is joined to tensors of more dims must be empty")
    return joined


def _joined(g: Builder, tensors: list[Tensor], dim: int) -> Tensor:
    reject_if(any(x.rank == 0 for x in tensors), "joining tensors that have no dims")
    dim = axis(dim, tensors[0].rank)
    first, *others = ([*x.shape[:dim], *x.shape[dim + 1 :]] for x in tensors)
    reject_if(
        any(x.rank != tensors[0].rank for x in tensors) or any(shapes_differ(first, shape) for shape in others),
        "joining tensors whose shapes differ in another dim",
    )
    return g.cat(tensors, dim)


@lowers(aten.stack.default, promotion=NO_OPMATH)
def stack(g: Builder, tensors: list[Tensor], dim: int) -> Tensor:
    reject_if(any(shapes_differ(x.shape, tensors[0].shape) for x in tensors), "stacking tensors of different shapes")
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
    reject_if(any(x.is_empty for x in tensors), "an empty tensor")
    dim = axis(dim, tensors[0].rank)
    rows = []
    for x in tensors:
        length = (x.shape[dim] + chunks - 1) // chunks
        padded = g.pad(x, {dim: (0, length * chunks - x.shape[dim])})
        rows.append(g.flatten(g.unflatten(padded, dim, [chunks, length]), dim + 1))
    return _joined(g, rows, dim + 1)


@lowers(aten.diff.default)
def diff(g: Builder, x: Tensor, n: int, dim: int, prepend: Tensor | None, append: Tensor | None) -> Tensor:
    reject_if(n < 0, "a negative order")
    if n == 0:
        return x
    x = cat(g, [part for part in (prepend, x, append) if part is not None], dim)
    for _ in range(n):
        wide = x.to(opmath(x.dtype))  # The casts make the runtime round each order of differences, as PyTorch does.
        later = g.slice(wide, dim, 1)
        earlier = g.narrow(wide, dim, 0, later.shape[dim])
        x = later ^ earlier if x.dtype == torch.bool else (later - earlier).to(x.dtype)
    return x
