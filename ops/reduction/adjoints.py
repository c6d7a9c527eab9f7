"""The adjoint of a filter that reads a few weighted elements along one axis, as pooling and resizing do.

Scattering would need an index for each term. Instead the filter's table is turned round: sorted by the element that
it reads, it lists the readers of each element. Those are gathered and added up, a block of readers at a time.
"""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Like, Tensor
from atenforge.ops.reduction.blocks import fold_blocks, items_per_block


def filter_adjoint(g: Builder, gradient: Tensor, dim: int, size: Dim, taps: Tensor, weights: Tensor | None) -> Tensor:
    """The gradient of `x`, where y[i] = Σ weights[k, i] x[taps[k, i]] along the negative `dim`.

    `x` has `size` elements there, and a tap of `size` reads nothing. Without `weights`, each is 1.
    """
    shape = list(gradient.shape)
    count, shape[dim] = shape[dim], size
    zeros = g.full(shape, 0, gradient.dtype)
    if gradient.is_empty or zeros.is_empty:
        return zeros
    entries = _entries_reading(g, g.flatten(taps), size)
    readers = g.where(entries < 0, count, entries % g.sizes.max(count, 1))
    padded = g.pad(gradient, {dim: (0, 1)})

    def absorb(total: Tensor, first: Dim, length: Dim) -> Tensor:
        terms = g.take(padded, dim, g.narrow(readers, 0, first, length))
        if weights is not None:
            factors = g.take(g.pad(g.flatten(weights), {0: (0, 1)}), 0, g.narrow(entries, 0, first, length))
            terms = terms * g.unsqueeze(factors, *range(2, 1 - dim))
        return total + g.sum(terms, dim - 1)

    return fold_blocks(g, absorb, zeros, entries.shape[0], items_per_block(g, math.prod(shape)))


def _entries_reading(g: Builder, taps: Tensor, size: Dim) -> Tensor:
    """[most, size]: for each element, the positions in `taps` that name it, and then -1."""
    uses = g.scatter(g.full([size + 1], 0, torch.int64), 0, taps, g.full(taps.shape, 1, torch.int64), "add")
    uses = g.narrow(uses, 0, 0, size)
    # One more entry, which sorts last, since ONNX Runtime can't sort nothing.
    listed = g.pad(taps, {0: (0, 1)}, size + 1)
    like = Like(torch.int64, listed.shape)
    _, order = g.op.TopK(listed, listed.shape, axis=0, largest=0, out=[like, like])
    turn = g.unsqueeze(g.arange(g.size_from(g.amax(g.pad(uses, {0: (0, 1)})), low=0)), 1)
    is_used = turn < uses
    return g.where(is_used, g.take(order, 0, g.where(is_used, g.cumsum(uses, 0) - uses + turn, 0)), -1)
