"""Diagonals and triangles of matrices."""

from __future__ import annotations

import functools
import operator

from atenforge.ops import NO_OPMATH, Builder, Dim, Scalar, Tensor, aten, axis, lowers
from atenforge.ops.core.arguments import reject_if


@lowers(aten.tril.default)
def tril(g: Builder, x: Tensor, offset: Dim) -> Tensor:
    reject_if(x.rank < 2, "an input of fewer than two dims")
    return g.op.Trilu(x, g.tensor(offset), upper=0)


@lowers(aten.triu.default)
def triu(g: Builder, x: Tensor, offset: Dim) -> Tensor:
    reject_if(x.rank < 2, "an input of fewer than two dims")
    return g.op.Trilu(x, g.tensor(offset), upper=1)


def _matrices_last(rank: int, dim1: int, dim2: int) -> list[int]:
    pair = [axis(dim1, rank), axis(dim2, rank)]
    reject_if(pair[0] == pair[1], "a diagonal between a dim and itself")
    return [dim for dim in range(rank) if dim not in pair] + pair


def _restored(x: Tensor, order: list[int]) -> Tensor:
    """Undoes a permutation."""
    return x.g.permute(x, map(order.index, range(x.rank)))


def _flat_positions(g: Builder, matrices: Tensor, offset: int) -> Tensor:
    """Where a diagonal lies in a flattened matrix."""
    rows, columns = matrices.shape[-2:]
    top, left = max(-offset, 0), max(offset, 0)
    return g.arange(g.sizes.min(rows - top, columns - left)) * (columns + 1) + (top * columns + left)


def _with_diagonal(g: Builder, matrices: Tensor, values: Tensor, offset: int) -> Tensor:
    positions = g.expand(_flat_positions(g, matrices, offset), values.shape)
    return g.reshape(g.scatter(g.flatten(matrices, -2), -1, positions, values), matrices.shape)


@lowers(aten.diagonal.default, aten.linalg_diagonal.default)
def diagonal(g: Builder, x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    matrices = g.permute(x, _matrices_last(x.rank, dim1, dim2))
    return g.take(g.flatten(matrices, -2), -1, _flat_positions(g, matrices, offset))


@lowers(aten.diagonal_scatter.default)
def diagonal_scatter(g: Builder, x: Tensor, source: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    order = _matrices_last(x.rank, dim1, dim2)
    return _restored(_with_diagonal(g, g.permute(x, order), source.to(x.dtype), offset), order)


@lowers(aten.fill_diagonal_.default)
def fill_diagonal(g: Builder, x: Tensor, value: Scalar, wrap: bool) -> Tensor:
    """With `wrap`, the diagonal of a tall matrix starts again after a gap of one row."""
    first, *others = (g.positions(x, dim) for dim in range(x.rank))
    first = first % (x.shape[1] + 1) if wrap and x.rank == 2 else first
    on_diagonal = functools.reduce(operator.and_, (first == other for other in others))
    return g.where(on_diagonal, g.tensor(value, x.dtype), x)


@lowers(aten.diag_embed.default)
def diag_embed(g: Builder, x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    size = x.shape[-1] + abs(offset)
    zeros = g.full([*x.shape[:-1], size, size], 0, x.dtype)
    return _restored(_with_diagonal(g, zeros, x, offset), _matrices_last(zeros.rank, dim1, dim2))


@lowers(aten.diag.default)
def diag(g: Builder, x: Tensor, offset: int) -> Tensor:
    reject_if(x.rank not in (1, 2), "an input that is neither a vector nor a matrix")
    return (diag_embed if x.rank == 1 else diagonal)(g, x, offset, 0, 1)


@lowers(aten.diagflat.default)
def diagflat(g: Builder, x: Tensor, offset: int) -> Tensor:
    return diag(g, g.flatten(x), offset)


@lowers(aten.block_diag.default, promotion=NO_OPMATH)
def block_diag(g: Builder, blocks: list[Tensor]) -> Tensor:
    blocks = [g.unsqueeze(x, *range(2 - x.rank)) for x in blocks]
    widths = [x.shape[1] for x in blocks]
    rows = []
    for i, x in enumerate(blocks):
        left, right = (g.full([x.shape[0], sum(side)], 0, x.dtype) for side in (widths[:i], widths[i + 1 :]))
        rows.append(g.cat([left, x, right], 1))
    return g.cat(rows, 0)


@lowers(aten.diagonal_backward.default)
def diagonal_backward(g: Builder, gradient: Tensor, shape: list[Dim], offset: int, dim1: int, dim2: int) -> Tensor:
    return diagonal_scatter(g, g.full(shape, 0, gradient.dtype), gradient, offset, dim1, dim2)
