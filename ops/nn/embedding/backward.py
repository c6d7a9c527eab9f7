"""The gradient of a table: each row that was looked up adds its own gradient, a block of rows at a time."""

from __future__ import annotations

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, Unpromoted, UnsupportedError, aten, known, lowers
from atenforge.ops.nn.embedding.bags import MAX, MEAN, bag_of_each, combine, combine_rows, looked_up
from atenforge.ops.reduction.blocks import map_blocks, whole_or_in_blocks


def _rows_written(g: Builder, indices: Tensor, rows: Dim, padding_idx: Dim) -> Tensor:
    """The padding row gets no gradient: that goes to a row after the last, which is dropped."""
    indices = g.flatten(indices).to(torch.int64)
    return indices if known(padding_idx < 0) else g.where(indices == padding_idx, rows, indices)


@lowers(aten.embedding_dense_backward.default, promotion=PROMOTE)
def embedding_backward(
    g: Builder, gradient: Tensor, indices: Unpromoted, rows: Dim, padding_idx: Dim, scale_grad_by_freq: bool
) -> Tensor:
    written, width = _rows_written(g, indices, rows, padding_idx), gradient.shape[-1]
    each = g.reshape(gradient, [indices.numel, width])
    zeros = g.full([rows, width], 0, gradient.dtype)
    table = combine_rows(g, lambda first, length: g.narrow(each, 0, first, length), written, zeros, "add")
    if not scale_grad_by_freq:
        return table
    uses = combine(g, g.full(written.shape, 1, torch.int64), written, rows, 0, "add")
    return table / g.unsqueeze(g.maximum(uses, 1), 1).to(table.dtype)


@lowers(aten._embedding_bag_backward.default, promotion=PROMOTE)
def embedding_bag_backward(
    g: Builder,
    gradient: Tensor,
    indices: Unpromoted,
    offsets: Unpromoted,
    owners: Unpromoted,
    sizes: Unpromoted,
    argmax: Unpromoted,
    rows: Dim,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    padding_idx: Dim,
) -> Tensor:
    """The forward kernel does not always keep each index's bag, so `owners` is worked out again."""
    if sparse:
        raise UnsupportedError("the gradient of a table with sparse=True is a sparse tensor: use sparse=False")
    if scale_grad_by_freq:
        raise UnsupportedError("with scale_grad_by_freq=True, PyTorch's CPU kernel divides by another row's count")
    bags, width = gradient.shape
    zeros, sizes = g.full([rows, width], 0, gradient.dtype), g.unsqueeze(g.narrow(sizes, 0, 0, bags), 1)
    if mode == MAX:
        return g.scatter(zeros, 0, argmax.to(torch.int64), g.where(sizes > 0, gradient, 0), "add")
    if mode == MEAN:
        gradient = gradient / g.maximum(sizes, 1).to(gradient.dtype)
    owners, gradient = _owners(g, indices, offsets), g.pad(gradient, {0: (0, 1)})

    def weighted(first: Dim, length: Dim) -> Tensor:
        each = looked_up(g, gradient, owners, first, length)
        return each if weights is None else each * g.unsqueeze(g.narrow(g.flatten(weights), 0, first, length), 1)

    return combine_rows(g, weighted, _rows_written(g, indices, rows, padding_idx), zeros, "add")


@lowers(aten._embedding_bag_per_sample_weights_backward.default, promotion=PROMOTE)
def sample_weights_backward(
    g: Builder,
    gradient: Tensor,
    table: Tensor,
    indices: Unpromoted,
    offsets: Unpromoted,
    owners: Unpromoted,
    mode: int,
    padding_idx: Dim,
) -> Tensor:
    owners, gradient = _owners(g, indices, offsets), g.pad(gradient, {0: (0, 1)})
    count, width = indices.shape[0], table.shape[1]

    def products(bag: Tensor, row: Tensor) -> Tensor:
        return g.sum(g.take(gradient, 0, bag) * g.take(table, 0, row), 1)

    def in_blocks() -> Tensor:
        return map_blocks(g, lambda some: products(g.take(owners, 0, some), g.take(indices, 0, some)), count, width)

    slopes = whole_or_in_blocks(g, count * width, [count], lambda: products(owners, indices), in_blocks)
    return g.where(indices.to(torch.int64) == padding_idx, 0, slopes)


def _owners(g: Builder, indices: Tensor, offsets: Tensor) -> Tensor:
    """With `include_last_offset`, the indices from the last offset on are in a bag that the result does not have."""
    return bag_of_each(g, offsets.to(torch.int64), indices.numel)
