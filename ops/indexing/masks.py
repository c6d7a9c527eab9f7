"""Ops that find the true elements of a mask."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, aten, lowers
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.indexing.reductions import at_least_1d


def _coordinates(g: Builder, x: Tensor) -> Tensor:
    """A row for each dim, and a column for each nonzero element."""
    mask = at_least_1d(x).to(torch.bool)
    return g.op.NonZero(mask, out=Like(torch.int64, [mask.rank, 0 if mask.is_empty else None]))


@lowers(aten.nonzero.default, aten.argwhere.default)
def nonzero(g: Builder, x: Tensor) -> Tensor:
    return g.narrow(g.transpose(_coordinates(g, x)), 1, 0, x.rank)


@lowers(aten.nonzero_numpy.default, aten.where.default)
def nonzero_by_dim(g: Builder, x: Tensor) -> list[Tensor]:
    coordinates = _coordinates(g, x)
    return [g.select(coordinates, 0, dim) for dim in range(coordinates.shape[0])]


@lowers(aten.nonzero_static.default)
def nonzero_static(g: Builder, x: Tensor, size: Dim, fill_value: int) -> Tensor:
    return g.narrow(g.cat([nonzero(g, x), g.full([size, x.rank], fill_value, torch.int64)], 0), 0, 0, size)


@lowers(aten.masked_select.default)
def masked_select(g: Builder, x: Tensor, mask: Tensor) -> Tensor:
    reject_if(mask.dtype != torch.bool, "a mask that is not of bools")
    x, mask = map(g.flatten, g.broadcast(x, mask))
    return g.take(x, 0, *nonzero_by_dim(g, mask))


@lowers(aten.masked_scatter.default)
def masked_scatter(g: Builder, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    reject_if(mask.dtype != torch.bool, "a mask that is not of bools")
    x, mask = g.broadcast(x, mask)
    if source.is_empty:
        return x
    (positions,) = nonzero_by_dim(g, g.flatten(mask))
    updates = g.narrow(g.flatten(source), 0, 0, positions.shape[0])
    return g.reshape(g.scatter(g.flatten(x), 0, positions, updates), x.shape)
