"""Tensors that mark or list positions."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, aten, lowers, same


@lowers(aten.eye.default, aten.eye.m)
def eye(g: Builder, rows: Dim, columns: Dim | None = None, *, dtype: torch.dtype | None) -> Tensor:
    offsets = _diagonal_offsets(g, rows, rows if columns is None else columns)
    return (offsets == 0).to(dtype or torch.get_default_dtype())


@lowers(aten.tril_indices.default)
def tril_indices(g: Builder, rows: Dim, columns: Dim, offset: Dim, dtype: torch.dtype | None) -> Tensor:
    on_or_above = _triangle_size(rows, columns, offset + 1)
    count = None if on_or_above is None else rows * columns - on_or_above
    return _coordinates(g, _diagonal_offsets(g, rows, columns) <= offset, count).to(dtype)


@lowers(aten.triu_indices.default)
def triu_indices(g: Builder, rows: Dim, columns: Dim, offset: Dim, dtype: torch.dtype | None) -> Tensor:
    count = _triangle_size(rows, columns, offset)
    return _coordinates(g, _diagonal_offsets(g, rows, columns) >= offset, count).to(dtype)


def _diagonal_offsets(g: Builder, rows: Dim, columns: Dim) -> Tensor:
    return g.arange(columns) - g.unsqueeze(g.arange(rows), 1)


def _triangle_size(rows: Dim, columns: Dim, offset: Dim) -> int | None:
    """How many elements lie on or above a diagonal, if that is known before the run."""
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(offset, int):
        return sum(min(max(columns - row - offset, 0), columns) for row in range(rows))
    return None


def _coordinates(g: Builder, mask: Tensor, count: Dim | None) -> Tensor:
    return g.op.NonZero(mask, out=Like(torch.int64, [2, count]))


@lowers(aten.one_hot.default)
def one_hot(g: Builder, labels: Tensor, classes: Dim) -> Tensor:
    if same(classes, -1):
        classes = g.size_from(g.amax(labels), low=0) + 1
    return (g.unsqueeze(labels, -1) == g.arange(classes)).to(torch.int64)
