"""The gradients of all-to-all distances. Each point is pulled by the others, a block of those at a time."""

from __future__ import annotations

import math

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, aten, lowers
from atenforge.ops.reduction.blocks import fold_blocks, items_per_block


def _slope(g: Builder, differences: Tensor, distances: Tensor, p: float) -> Tensor:
    """Of the p-norm of `differences`, in each coordinate. Where it has none, that is 0."""
    sign = g.op.Sign(differences)
    if p == 1:
        return sign
    if p == math.inf:
        return g.where(abs(differences) == distances, sign, 0)
    if p == 2:
        return g.where(distances == 0, 0, differences / distances)
    return g.where((distances == 0) | (differences == 0), 0, sign * (abs(differences) / distances) ** (p - 1))


@lowers(aten._cdist_backward.default, promotion=PROMOTE)
def cdist_backward(g: Builder, gradient: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Tensor:
    """For the points of `a`, in every batch of the result."""
    if distances.is_empty or a.is_empty:  # PyTorch then leaves the batches of `a` as they are.
        return g.full(a.shape, 0, a.dtype)
    zeros = g.full([*distances.shape[:-2], *a.shape[-2:]], 0, a.dtype)
    if p == 0:
        return zeros

    def absorb(total: Tensor, first: Dim, length: Dim) -> Tensor:
        differences = g.unsqueeze(a, -2) - g.unsqueeze(g.narrow(b, -2, first, length), -3)
        slopes = _slope(g, differences, g.unsqueeze(g.narrow(distances, -1, first, length), -1), p)
        return total + g.sum(slopes * g.unsqueeze(g.narrow(gradient, -1, first, length), -1), -2)

    return fold_blocks(g, absorb, zeros, b.shape[-2], items_per_block(g, zeros.numel))


@lowers(aten._pdist_backward.default, promotion=PROMOTE)
def pdist_backward(g: Builder, gradient: Tensor, x: Tensor, p: float, distances: Tensor) -> Tensor:
    count = x.shape[0]
    rows, columns = g.unsqueeze(g.arange(count), 1), g.arange(count)
    low, high = g.minimum(rows, columns), g.maximum(rows, columns)
    # Each pair's position in the list, where a point and itself get a zero that is put after it.
    pairs = g.where(low == high, -1, g.op.Div(low * (2 * count - 1 - low), 2) + high - low - 1)
    gradient, distances = (g.take(g.pad(listed, {0: (0, 1)}), 0, pairs) for listed in (gradient, distances))
    return cdist_backward(g, gradient, x, x, p, distances)
