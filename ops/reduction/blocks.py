"""Reductions whose terms far outnumber their inputs and results, taken a block at a time so that few are held at once.

Work that is small enough stays in one piece, with no loop. Where the sizes are dynamic, the run decides.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from atenforge.ops import Builder, Dim, Tensor, axis, known, same

# The elements of a block's temporaries, which then stay in a core's cache.
_BLOCK = 2**16
# Up to this many, a loop would save little.
_ONE_PIECE = 2**20


def items_per_block(g: Builder, terms_each: Dim) -> Dim:
    return g.sizes.max(_BLOCK // g.sizes.max(terms_each, 1), 1)


def map_blocks(g: Builder, compute: Callable[[Tensor], Tensor], count: Dim, terms_each: Dim) -> Tensor:
    """`compute(items)` for the items 0, ..., count - 1. Its result has one slice along dim 0 for each item."""
    size = items_per_block(g, terms_each)

    def one_block(k: Dim) -> list[Tensor]:
        # The last block repeats its last item, since what a loop stacks must have one shape.
        return [compute(g.minimum(g.arange(size) + k * size, count - 1))]

    (stacked,) = g.loop(one_block, [], count=(count + size - 1) // size)
    return g.narrow(g.flatten(stacked, 0, 1), 0, 0, count)


def fold_blocks(
    g: Builder, absorb: Callable[[Tensor, Dim, Dim], Tensor], total: Tensor, count: Dim, size: Dim
) -> Tensor:
    """`total = absorb(total, start, length)` for each stretch of up to `size` of the `count` items, in order."""
    if known(count <= size):
        return absorb(total, 0, count)

    def one_block(k: Dim, total: Tensor) -> list[Tensor]:
        return [absorb(total, k * size, g.sizes.min(size, count - k * size))]

    return g.loop(one_block, [total], count=(count + size - 1) // size)[0]


def whole_or_in_blocks(
    g: Builder, terms: Dim, shape: list[Dim], whole: Callable[[], Tensor], in_blocks: Callable[[], Tensor]
) -> Tensor:
    """The result, of this `shape`, by the way that suits this many terms."""
    (result,) = g.cond(terms > _ONE_PIECE, lambda: [g.reshape(in_blocks(), shape)], lambda: [whole()])
    return g.reshape(result, shape)


def over_pairs(g: Builder, measure: Callable[[Tensor, Tensor, int], Tensor], a: Tensor, b: Tensor, dim: int) -> Tensor:
    """`measure(a, b, dim)`, which broadcasts the two and reduces `dim`.

    Only where each is repeated along some other dim can the terms outnumber the elements of both.
    """
    rank = max(a.rank, b.rank)
    if rank < 2:
        return measure(a, b, dim)
    dim = axis(dim, rank)
    sizes_a, sizes_b = ([*[1] * (rank - x.rank), *x.shape] for x in (a, b))
    (width,) = g.broadcast_shape([sizes_a.pop(dim)], [sizes_b.pop(dim)])
    if not (_is_repeated(sizes_a, sizes_b) and _is_repeated(sizes_b, sizes_a)):
        return measure(a, b, dim)
    shape = g.broadcast_shape(sizes_a, sizes_b)

    def in_blocks() -> Tensor:
        rows_a, rows_b = (g.flatten(g.movedim(g.unsqueeze(x, *range(rank - x.rank)), dim, -1), 0, -2) for x in (a, b))
        # For each element of the result, the row of `a` and the row of `b` that it measures.
        first, second = (
            g.flatten(g.expand(g.reshape(g.arange(math.prod(sizes)), sizes), shape)) for sizes in (sizes_a, sizes_b)
        )

        def compute(pairs: Tensor) -> Tensor:
            return measure(g.take(rows_a, 0, g.take(first, 0, pairs)), g.take(rows_b, 0, g.take(second, 0, pairs)), 1)

        return map_blocks(g, compute, math.prod(shape), width)

    return whole_or_in_blocks(g, math.prod(shape) * width, shape, lambda: measure(a, b, dim), in_blocks)


def _is_repeated(sizes: list[Dim], others: list[Dim]) -> bool:
    return any(same(size, 1) and not same(other, 1) for size, other in zip(sizes, others, strict=True))
