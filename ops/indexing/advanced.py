"""NumPy's advanced indexing: `x[i, :, mask]` and `x[i, :, mask] = values`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Dim, Like, Scalar, Tensor, UnsupportedError, aten, lowers, same
from atenforge.ops.indexing.elements import corner
from atenforge.ops.indexing.masks import nonzero_by_dim
from atenforge.ops.indexing.slices import index_reduce, replace_slices

_MASKS = (torch.bool, torch.uint8)


@dataclasses.dataclass(frozen=True)
class _Selection:
    """Integer indices for some dims of a tensor. They broadcast to one block of dims, which replaces those."""

    indices: dict[int, Tensor]
    block: list[Dim]
    others: list[int]
    # Where the block stands in the result: in place of the indexed dims if they are adjacent, and else first.
    position: int

    @staticmethod
    def of(g: Builder, x: Tensor, given: Sequence[Tensor | None]) -> _Selection:
        if any(index is not None and index.dtype in _MASKS and index.rank == 0 for index in given):
            raise UnsupportedError("a mask of rank 0 is not supported as an index: use torch.where")
        expanded: list[Tensor | None] = []
        for index in given:
            expanded += nonzero_by_dim(g, index) if index is not None and index.dtype in _MASKS else [index]
        indices = {dim: index for dim, index in enumerate(expanded) if index is not None}
        if not indices:
            raise UnsupportedError("indexing needs at least one index tensor")
        adjacent = max(indices) - min(indices) < len(indices)
        block = g.broadcast_shape(*(index.shape for index in indices.values()))
        others = [dim for dim in range(x.rank) if dim not in indices]
        return _Selection(indices, block, others, min(indices) if adjacent else 0)

    def result_shape(self, x: Tensor) -> list[Dim]:
        kept = [x.shape[dim] for dim in self.others]
        return [*kept[: self.position], *self.block, *kept[self.position :]]

    def coordinates(self, g: Builder) -> Tensor:
        """The indices as GatherND and ScatterND take them."""
        return g.stack([g.expand(index.to(torch.int64), self.block) for index in self.indices.values()], -1)

    @property
    def indexed_first(self) -> list[int]:
        """The order of the tensor's dims that GatherND and ScatterND need."""
        return [*self.indices, *self.others]

    @property
    def block_first(self) -> list[int]:
        """The order in which GatherND and ScatterND have the result's dims."""
        end = self.position + len(self.block)
        return [*range(self.position, end), *range(self.position), *range(end, len(self.block) + len(self.others))]

    @property
    def is_outer_product(self) -> bool:
        """Whether adjacent dims have indices that vary along successive dims of the block, like `i[:, None], j`."""
        varying = [
            dim
            for index in self.indices.values()
            for dim, size in enumerate(index.shape, -index.rank)
            if not same(size, 1)
        ]
        adjacent = list(self.indices) == list(range(self.position, self.position + len(self.indices)))
        return adjacent and varying == sorted(set(varying))


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(g: Builder, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    selection = _Selection.of(g, x, indices)
    shape = selection.result_shape(x)
    if any(same(size, 0) for size in shape):
        return g.full(shape, 0, x.dtype)
    if selection.is_outer_product:  # A Gather for each index, with no broadcast and no transpose.
        for dim, positions in reversed(selection.indices.items()):
            x = g.take(x, dim, positions)
        return g.reshape(x, shape)
    out = Like(x.dtype, [shape[dim] for dim in selection.block_first])
    gathered = g.op.GatherND(g.permute(x, selection.indexed_first), selection.coordinates(g), out=out)
    return g.permute(gathered, _inverse(selection.block_first))


@lowers(aten.index_put.default, aten._unsafe_index_put.default, aten._index_put_impl.default)
def index_put(
    g: Builder, x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool, unsafe: bool = False
) -> Tensor:
    values = values.to(x.dtype)
    while values.rank and same(values.shape[0], 1):
        values = g.squeeze(values, 0)
    if not accumulate and (mask := _lone_mask(x, indices, values)) is not None:
        return g.where(mask, values, x)
    selection = _Selection.of(g, x, indices)
    values = g.expand(values, selection.result_shape(x))
    if values.is_empty:
        return x
    if len(selection.indices) == 1:
        ((dim, positions),) = selection.indices.items()
        slices = g.reshape(values, [*x.shape[:dim], positions.numel, *x.shape[dim + 1 :]])
        if accumulate:
            return index_reduce(g, x, dim, g.flatten(positions), slices, "sum", True)
        return replace_slices(g, x, dim, g.flatten(positions), slices)
    put = _accumulate if accumulate else g.op.ScatterND
    x, values = g.permute(x, selection.indexed_first), g.permute(values, selection.block_first)
    return g.permute(put(x, selection.coordinates(g), values), _inverse(selection.indexed_first))


def _lone_mask(x: Tensor, indices: Sequence[Tensor | None], values: Tensor) -> Tensor | None:
    """The mask of `x[mask] = values`, shaped to broadcast, if every masked position gets the same values."""
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) != 1 or given[0][1].dtype not in _MASKS:
        return None
    dim, mask = given[0]
    trailing = x.rank - dim - mask.rank
    return x.g.unsqueeze(mask, *range(-trailing, 0)) if values.rank <= trailing else None


def _accumulate(x: Tensor, coordinates: Tensor, values: Tensor) -> Tensor:
    """ScatterND shares its updates among threads, which would race at a repeated index. ScatterElements doesn't."""
    g, depth = x.g, int(coordinates.shape[-1])
    count, block, rest = math.prod(x.shape[:depth]), coordinates.shape[:-1], x.shape[depth:]
    # Looking the rows up resolves negative indices, and fails on those out of range.
    rows = g.op.GatherND(g.reshape(g.arange(count), x.shape[:depth]), coordinates, out=Like(torch.int64, block))
    slices = g.reshape(values, [rows.numel, *rest])
    return g.reshape(index_reduce(g, g.reshape(x, [count, *rest]), 0, g.flatten(rows), slices, "sum", True), x.shape)


@lowers(aten._unsafe_masked_index.default)
def masked_index(g: Builder, x: Tensor, mask: Tensor, indices: list[Tensor | None], fill: Scalar) -> Tensor:
    """Where the mask is false, an index may be out of range."""
    return g.where(~mask.to(torch.bool), g.tensor(fill, x.dtype), index(g, *_in_range(g, x, indices, fill)))


@lowers(aten._unsafe_masked_index_put_accumulate.default)
def masked_index_add(g: Builder, x: Tensor, mask: Tensor, indices: list[Tensor | None], values: Tensor) -> Tensor:
    total = index_put(g, *_in_range(g, x, indices, 0), g.where(~mask.to(torch.bool), 0, values), True)
    return corner(total, x.shape)


def _in_range(
    g: Builder, x: Tensor, indices: Sequence[Tensor | None], fill: Scalar
) -> tuple[Tensor, list[Tensor | None]]:
    """Clamps the indices, after giving each empty dim one slice for them to point at."""
    x = g.pad(x, {dim: (0, 1 - g.sizes.min(x.shape[dim], 1)) for dim, i in enumerate(indices) if i is not None}, fill)
    return x, [None if i is None else g.clamp(i, -size, size - 1) for i, size in zip(indices, x.shape, strict=False)]
