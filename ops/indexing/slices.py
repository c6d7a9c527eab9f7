"""Reads and writes of whole slices along one dim."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, axis, lowers, opmath, same
from atenforge.ops.indexing.reductions import at_least_1d, scatter_reduced


@lowers(aten.index_select.default)
def index_select(g: Builder, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return g.take(x, dim, at_least_1d(index)) if x.rank else x


def replace_slices(g: Builder, x: Tensor, dim: int, index: Tensor, slices: Tensor) -> Tensor:
    """The inverse of `g.take`, for an index of rank 1."""
    if index.is_empty or x.is_empty:
        return x
    if axis(dim, x.rank) == 0:  # ScatterND copies whole rows, but only along the leading dims.
        return g.op.ScatterND(x, g.unsqueeze(index.to(torch.int64), 1), slices)
    return g.scatter(x, dim, spread(index, dim, slices), slices)


def spread(index: Tensor, dim: int, slices: Tensor) -> Tensor:
    """For each element of `slices`, the index of its slice."""
    g, dim = index.g, axis(dim, slices.rank)
    return g.expand(g.unsqueeze(at_least_1d(index), *range(1, slices.rank - dim)), slices.shape)


@lowers(aten.index_copy.default)
def index_copy(g: Builder, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return g.reshape(replace_slices(g, at_least_1d(x), dim, at_least_1d(index), at_least_1d(source)), x.shape)


@lowers(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(g: Builder, x: Tensor, dim: int, index: Tensor, value: Scalar | Tensor) -> Tensor:
    index, dim = at_least_1d(index), axis(dim, x.rank)
    nowhere = g.full([at_least_1d(x).shape[dim]], False, torch.bool)
    chosen = g.scatter(nowhere, 0, index, g.full(index.shape, True, torch.bool))
    return g.reshape(g.where(g.unsqueeze(chosen, *range(1, x.rank - dim)), g.tensor(value, x.dtype), x), x.shape)


@lowers(aten.index_add.default)
def index_add(g: Builder, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Scalar) -> Tensor:
    if not same(alpha, 1):
        source = source.to(opmath(x.dtype)) * g.tensor(alpha, opmath(x.dtype))
    return index_reduce(g, x.to(source.dtype), dim, index, source, "sum", True).to(x.dtype)


@lowers(aten.index_reduce.default)
def index_reduce(
    g: Builder, x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool
) -> Tensor:
    source = at_least_1d(source)
    reduced = scatter_reduced(g, at_least_1d(x), dim, spread(index, dim, source), source, reduce, include_self)
    return g.reshape(reduced, x.shape)


@lowers(aten.slice_scatter.default)
def slice_scatter(
    g: Builder, x: Tensor, source: Tensor, dim: int, start: Dim | None, end: Dim | None, step: Dim
) -> Tensor:
    source, size = source.to(x.dtype), x.shape[dim]
    if not same(step, 1):
        return replace_slices(g, x, dim, g.slice(g.arange(size), 0, start, end, step), source)
    before = g.slice(x, dim, 0, 0 if start is None else start)
    resume = before.shape[dim] + source.shape[dim]
    return g.cat([before, source, g.narrow(x, dim, resume, size - resume)], dim)


@lowers(aten.select_scatter.default)
def select_scatter(g: Builder, x: Tensor, source: Tensor, dim: int, index: Dim) -> Tensor:
    return replace_slices(g, x, dim, g.vector([index]), g.unsqueeze(source.to(x.dtype), dim))
