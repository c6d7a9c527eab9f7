"""The layouts of attention heads: repeated for a group of queries, or side by side for each token."""

from __future__ import annotations

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.sizes import same_shape
from atenforge.ops.core.tensor import Tensor
from atenforge.ops.runtimes.recognition.reading import source


def unrepeated(g: Builder, x: Tensor) -> Tensor:
    """The `y` for which `x` is `y.repeat_interleave(n, dim=-3)`, or else `x`."""
    if x.rank < 3 or not isinstance(heads := x.shape[-3], int):
        return x
    if (inner := source(x, "Transpose")) is not None and x.node is not None:
        swaps_last_two = x.node.attributes["perm"] == [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        return g.transpose(shared) if swaps_last_two and (shared := unrepeated(g, inner)) is not inner else x
    copies = source(x, "Reshape")
    single = None if copies is None else source(copies, "Expand")
    if copies is None or single is None or single.rank != x.rank + 1 or not isinstance(groups := single.shape[-4], int):
        return x
    batch, matrix = x.shape[:-3], x.shape[-2:]
    if not 0 < groups < heads or not same_shape(single.shape, [*batch, groups, 1, *matrix]):
        return x
    if not same_shape(copies.shape, [*batch, groups, heads // groups, *matrix]):
        return x
    shape = [*batch, groups, *matrix]
    original = source(single, "Unsqueeze", "Reshape")
    return original if original is not None and same_shape(original.shape, shape) else g.reshape(single, shape)


def by_token(g: Builder, x: Tensor) -> Tensor:
    """From [batch, heads, tokens, width] to [batch, tokens, heads * width], undoing the model's own moves if it can."""
    return g.flatten(g.transpose(x, 1, 2), 2)


def by_head(g: Builder, x: Tensor, heads: int) -> Tensor:
    return g.transpose(g.unflatten(x, 2, [heads, -1]), 1, 2)
