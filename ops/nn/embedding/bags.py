"""Sums, means and maxima over bags of embeddings, without a loop over the bags."""

from __future__ import annotations

import math
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, UnsupportedError, aten, known, lowers, opmath

SUM, MEAN, MAX = range(3)


def _bag_of_each(g: Builder, starts: Tensor, count: Dim) -> Tensor:
    """For each of `count` positions, the last bag that starts at or before it."""
    openings = g.scatter(g.full([count + 1], 0, torch.int64), 0, starts, g.full(starts.shape, 1, torch.int64), "add")
    return g.narrow(g.cumsum(openings, 0), 0, 0, count) - 1


def _combine(g: Builder, rows: Tensor, bag: Tensor, bags: Dim, start: Scalar, reduction: str) -> Tensor:
    """Reduces the rows of each bag. The bag numbered `bags` takes those that are left out."""
    index = g.expand(g.unsqueeze(bag, *range(1, rows.rank)), rows.shape)
    combined = g.scatter(g.full([bags + 1, *rows.shape[1:]], start, rows.dtype), 0, index, rows, reduction)
    return g.narrow(combined, 0, 0, bags)


def _maxima(g: Builder, rows: Tensor, indices: Tensor, bag: Tensor, bags: Dim) -> tuple[Tensor, Tensor]:
    """The maxima, and the first index that attains each. PyTorch keeps a NaN only from a bag's first row."""
    count = indices.shape[0]

    def spread(per_bag: Tensor) -> Tensor:
        return g.take(g.pad(per_bag, {0: (0, 1)}), 0, bag)

    positions = g.positions(rows, 0)
    is_first = positions == spread(_combine(g, positions, bag, bags, count, "min"))
    keys = g.where(g.isnan(rows), g.where(is_first, g.tensor(math.inf, rows.dtype), -math.inf), rows)
    attains = keys == spread(_combine(g, keys, bag, bags, -math.inf, "max"))
    winners = _combine(g, g.where(attains, positions, count), bag, bags, count, "min")
    # An empty bag's winner is the zero that is put after the last position.
    return g.gather(g.pad(rows, {0: (0, 1)}), 0, winners), g.take(g.pad(indices, {0: (0, 1)}), 0, winners)


@lowers(aten._embedding_bag.default)
def embedding_bag_kernel(
    g: Builder,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: Dim,
) -> list[Tensor]:
    """The result, then what the CPU kernel keeps for the gradient: each index's bag, the bags' sizes, the argmax."""
    if mode not in (SUM, MEAN, MAX):
        raise UnsupportedError(f"mode={mode} is not 0 (sum), 1 (mean) or 2 (max)")
    index_dtype = torch.promote_types(indices.dtype, offsets.dtype)
    indices, offsets = g.flatten(indices).to(torch.int64), offsets.to(torch.int64)
    count, bags = indices.shape[0], offsets.shape[0] - include_last_offset
    is_padded = not known(padding_idx < 0)
    owner = _bag_of_each(g, g.narrow(offsets, 0, 0, bags), count)
    bag = g.where(indices == padding_idx, bags, owner) if is_padded else owner
    is_fast = mode != MAX and not is_padded and table.dtype != torch.float64
    rows = g.take(table, 0, indices).to(opmath(table.dtype))
    if weights is not None:
        rows = rows * g.reshape(weights, [count, 1]).to(rows.dtype)
    sizes = argmax = g.full([bags], 0, torch.int64)
    if mode != SUM:
        sizes = argmax = _combine(g, g.full([count], 1, torch.int64), bag, bags, 0, "add")
    if mode == MAX:
        output, argmax = _maxima(g, rows, indices, bag, bags)
    else:
        if is_fast and include_last_offset:
            # Only this path of PyTorch's stops at the last offset. The others let the last bag run to the end.
            bag = g.where(g.arange(count) < g.select(offsets, 0, -1), bag, bags)
        output = _combine(g, rows, bag, bags, 0, "add")
    if mode == MEAN:
        output = output / g.unsqueeze(g.maximum(sizes, 1), 1).to(output.dtype)
    saved = (g.tensor([], torch.int64) if is_fast and mode == SUM else owner, sizes, argmax)
    return [output.to(table.dtype), *(x.to(index_dtype) for x in saved)]


@lowers(aten._embedding_bag_forward_only.default)
def embedding_bag_forward_only(
    g: Builder, table: Tensor, indices: Tensor, offsets: Tensor, *options: Any
) -> list[Tensor]:
    """Where it needs no sizes, this kernel leaves a zero for each offset."""
    output, owner, sizes, argmax = embedding_bag_kernel(g, table, indices, offsets, *options)
    if options[1] == SUM:
        sizes = argmax = g.full(offsets.shape, 0, sizes.dtype)
    return [output, owner, sizes, argmax]


@lowers(aten.embedding_bag.default, aten.embedding_bag.padding_idx)
def embedding_bag(
    g: Builder,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int | None = None,
) -> list[Tensor]:
    padding = -1 if padding_idx is None else padding_idx + (table.shape[0] if padding_idx < 0 else 0)
    options = (scale_grad_by_freq, mode, sparse, weights, include_last_offset, padding)
    return embedding_bag_forward_only(g, table, indices, offsets, *options)
