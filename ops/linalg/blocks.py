"""Eliminations that work on a shrinking block.

Step k reads the first row and column of what is left of a matrix, emits that step's row or column of the result, and
hands on the block without them. Nothing is masked, since a `Where` over a matrix costs ten times its arithmetic, and a
square block has on average a third of the matrix's elements.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from atenforge.ops import Builder, Dim, Like, Tensor, same, same_shape

_END = 2**63 - 1


def with_shape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """`x`, whose sizes the caller knows better than the builder does."""
    return x if same_shape(x.shape, shape) else x.g.op.Identity(x, out=Like(x.dtype, shape))


def first(x: Tensor, *dims: int) -> Tensor:
    """The first slice along each of these negative dims, which are kept."""
    shape = [1 if dim in dims else size for dim, size in enumerate(x.shape, -x.rank)]
    return x.g.op.Slice(x, [0] * len(dims), [1] * len(dims), dims, out=Like(x.dtype, shape))


def rest(x: Tensor, *dims: int) -> Tensor:
    """All but the first slice along each of these negative dims."""
    shape = [size - 1 if dim in dims else size for dim, size in enumerate(x.shape, -x.rank)]
    return x.g.op.Slice(x, [1] * len(dims), [_END] * len(dims), dims, out=Like(x.dtype, shape))


def peel(
    g: Builder,
    count: Dim,
    step: Callable[..., Sequence[Tensor]],
    block: Tensor,
    *state: Tensor,
    dims: Sequence[int] = (-2, -1),
) -> list[Tensor]:
    """`block, *state, *vectors = step(k, block, *state)`, which takes one slice off each of the block's `dims`.

    Returns the last block and state, and for each of the vectors a matrix whose row k comes from step k.
    """

    def sizes_after(k: Dim) -> list[Dim]:
        return [size - k if dim in dims else size for dim, size in enumerate(block.shape, -block.rank)]

    def body(k: Dim, left: Tensor, *carried: Tensor) -> Sequence[Tensor]:
        return step(k, with_shape(left, sizes_after(k)), *carried)

    left, *results = g.loop(body, [block, *state], count=count, reshaping=[0])
    matrices = (g.movedim(stacked, 0, -2) for stacked in results[len(state) :])
    return [with_shape(left, sizes_after(count)), *results[: len(state)], *matrices]


def full_length(g: Builder, line: Tensor, dim: int, size: Dim) -> Tensor:
    """A block's row or column, which runs along `dim`, as a vector of the whole matrix: zeros go in front."""
    vector = g.squeeze(line, -1 if dim == -2 else -2)
    missing = size - vector.shape[-1]
    return vector if same(missing, 0) else with_shape(g.pad(vector, {-1: (missing, 0)}), [*vector.shape[:-1], size])
