"""Sums, means and maxima over bags of embeddings, without a loop over the bags.

Each looked-up row is scattered into its bag. The rows are looked up a block at a time, since together they can be
far larger than the table and the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, UnsupportedError, aten, known, lowers, opmath
from atenforge.ops.reduction.blocks import fold_blocks, items_per_block

SUM, MEAN, MAX = range(3)


def bag_of_each(g: Builder, starts: Tensor, count: Dim) -> Tensor:
    """For each of `count` positions, the last bag that starts at or before it."""
    openings = g.scatter(g.full([count + 1], 0, torch.int64), 0, starts, g.full(starts.shape, 1, torch.int64), "add")
    return g.narrow(g.cumsum(openings, 0), 0, 0, count) - 1


def combine(g: Builder, values: Tensor, bag: Tensor, bags: Dim, start: Scalar, reduction: str) -> Tensor:
    """Reduces a number for each position over each bag. The bag numbered `bags` takes those that are left out."""
    return g.narrow(g.scatter(g.full([bags + 1], start, values.dtype), 0, bag, values, reduction), 0, 0, bags)


def combine_rows(g: Builder, rows: Callable[[Dim, Dim], Tensor], bag: Tensor, start: Tensor, reduction: str) -> Tensor:
    """`combine` for the `rows(first, length)` of each stretch of positions, from `start`, which has a row a bag."""
    bags, width = start.shape

    def absorb(combined: Tensor, first: Dim, length: Dim) -> Tensor:
        index = g.expand(g.unsqueeze(g.narrow(bag, 0, first, length), 1), [length, width])
        return g.scatter(combined, 0, index, rows(first, length), reduction)

    # Each block copies the result, so none is smaller than that.
    size = g.sizes.max(items_per_block(g, width), bags)
    return g.narrow(fold_blocks(g, absorb, g.pad(start, {0: (0, 1)}), bag.shape[0], size), 0, 0, bags)


def looked_up(g: Builder, table: Tensor, indices: Tensor, first: Dim, length: Dim) -> Tensor:
    return g.take(table, 0, g.narrow(indices, 0, first, length)).to(opmath(table.dtype))


def _sums(g: Builder, table: Tensor, indices: Tensor, weights: Tensor | None, bag: Tensor, bags: Dim) -> Tensor:
    def weighted(first: Dim, length: Dim) -> Tensor:
        rows = looked_up(g, table, indices, first, length)
        if weights is None:
            return rows
        return rows * g.unsqueeze(g.narrow(g.flatten(weights), 0, first, length), 1).to(rows.dtype)

    return combine_rows(g, weighted, bag, g.full([bags, table.shape[1]], 0, opmath(table.dtype)), "add")


def _maxima(g: Builder, table: Tensor, indices: Tensor, bag: Tensor, bags: Dim) -> tuple[Tensor, Tensor]:
    """The maxima, and the first index that attains each. PyTorch keeps a NaN only from a bag's first row."""
    count, shape = indices.shape[0], [bags, table.shape[1]]

    def keys(first: Dim, length: Dim) -> Tensor:
        rows = looked_up(g, table, indices, first, length)
        return g.where(g.isnan(rows), -math.inf, rows)

    def attaining(first: Dim, length: Dim) -> Tensor:
        attains = keys(first, length) == g.take(g.pad(maxima, {0: (0, 1)}), 0, g.narrow(bag, 0, first, length))
        return g.where(attains, g.unsqueeze(g.arange(length) + first, 1), count)

    maxima = combine_rows(g, keys, bag, g.full(shape, -math.inf, opmath(table.dtype)), "max")
    # An empty bag's first position, and its winner, is the zero that is put after the last index.
    padded, firsts = g.pad(indices, {0: (0, 1)}), combine(g, g.arange(count), bag, bags, count, "min")
    readable = table if known(table.shape[0] > 0) else g.pad(table, {0: (0, 1)})
    starts_with_nan = g.isnan(g.take(readable, 0, g.take(padded, 0, firsts)))
    firsts = g.unsqueeze(firsts, 1)
    winners = combine_rows(g, attaining, bag, g.full(shape, count, torch.int64), "min")
    values = g.where(firsts == count, 0, g.where(starts_with_nan, math.nan, maxima))
    return values, g.take(padded, 0, g.where(starts_with_nan, firsts, winners))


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
    owner = bag_of_each(g, g.narrow(offsets, 0, 0, bags), count)
    bag = g.where(_is_padding(g, indices, padding_idx, table.shape[0]), bags, owner) if is_padded else owner
    is_fast = mode != MAX and not is_padded and table.dtype != torch.float64
    sizes = argmax = g.full([bags], 0, torch.int64)
    if mode != SUM:
        sizes = argmax = combine(g, g.full([count], 1, torch.int64), bag, bags, 0, "add")
    if mode == MAX:
        output, argmax = _maxima(g, table, indices, bag, bags)
    else:
        if is_fast and include_last_offset:
            # Only this path of PyTorch's stops at the last offset. The others let the last bag run to the end.
            bag = g.where(g.arange(count) < g.select(offsets, 0, -1), bag, bags)
        output = _sums(g, table, indices, weights, bag, bags)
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


def _is_padding(g: Builder, indices: Tensor, padding_idx: Dim, rows: Dim) -> Tensor:
    if g.target.on_device is None:
        return indices == padding_idx
    # A device may look up int64 indices, and yet not compare them.
    return g.take(g.arange(rows) == padding_idx, 0, indices)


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
