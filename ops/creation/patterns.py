"""Tensors that mark or list positions."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers, same


@lowers(aten.eye.default, aten.eye.m)
def eye(g: Builder, rows: Dim, columns: Dim | None = None, *, dtype: torch.dtype | None) -> Tensor:
    offsets = _diagonal_offsets(g, rows, rows if columns is None else columns)
    return (offsets == 0).to(dtype or torch.get_default_dtype())


@lowers(aten.tril_indices.default)
def tril_indices(g: Builder, rows: Dim, columns: Dim, offset: Dim, dtype: torch.dtype | None) -> Tensor:
    on_or_above = _triangle_size(rows, columns, offset + 1)
    count = None if on_or_above is None else rows * columns - on_or_above
    stops = g.clamp(g.arange(rows) + (offset + 1), 0, columns)
    return _coordinates(g, stops, stops, count).to(dtype)


@lowers(aten.triu_indices.default)
def triu_indices(g: Builder, rows: Dim, columns: Dim, offset: Dim, dtype: torch.dtype | None) -> Tensor:
    count = _triangle_size(rows, columns, offset)
    lengths = columns - g.clamp(g.arange(rows) + offset, 0, columns)
    return _coordinates(g, lengths, columns, count).to(dtype)


def _diagonal_offsets(g: Builder, rows: Dim, columns: Dim) -> Tensor:
    return g.arange(columns) - g.unsqueeze(g.arange(rows), 1)


def _triangle_size(rows: Dim, columns: Dim, offset: Dim) -> int | None:
    """How many elements lie on or above a diagonal, if that is known before the run."""
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(offset, int):
        return sum(min(max(columns - row - offset, 0), columns) for row in range(rows))
    return None


def _coordinates(g: Builder, lengths: Tensor, stops: Tensor | Dim, count: Dim | None) -> Tensor:
    """Of the `lengths[i]` elements before column `stops[i]` of each row i. A mask could dwarf a corner's few."""
    if count is None:
        count = g.size_from(g.sum(lengths), low=0)
    ends = g.cumsum(lengths, 0)
    # An element's row is the number of rows that end at or before it.
    endings = g.scatter(g.full([count + 1], 0, torch.int64), 0, ends, g.full(ends.shape, 1, torch.int64), "add")
    row = g.narrow(g.cumsum(endings, 0), 0, 0, count)
    return g.stack([row, g.arange(count) + g.take(stops - ends, 0, row)], 0)


@lowers(aten.one_hot.default)
def one_hot(g: Builder, labels: Tensor, classes: Dim) -> Tensor:
    if same(classes, -1):
        classes = g.size_from(g.amax(labels), low=0) + 1
    return (g.unsqueeze(labels, -1) == g.arange(classes)).to(torch.int64)
