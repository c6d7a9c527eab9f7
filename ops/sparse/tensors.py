"""A sparse tensor, held as the coordinates and the values of its stored elements, whatever its layout.

Coordinates may repeat unless the tensor is *coalesced*, and then their values add up. The elements keep the order that
they have in PyTorch, so a compressed layout's offsets can be counted again from them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, UnsupportedError, aten, lowers
from atenforge.ops.core.compounds import Compound
from atenforge.ops.core.registry import lowering_of

# The axis whose coordinates each layout compresses.
COMPRESSED_AXES = {torch.sparse_csr: 0, torch.sparse_csc: 1}


class Sparse(Compound):
    kind, to_ordinary = "sparse", "to_dense"

    def __init__(
        self,
        coordinates: Sequence[Tensor],
        values: Tensor,
        shape: Sequence[Dim],
        layout: torch.layout = torch.sparse_coo,
        *,
        is_coalesced: bool = False,
        index_dtype: torch.dtype = torch.int64,
    ) -> None:
        """`coordinates` has an int64 vector for each sparse axis. Those come first, and `values` has the others."""
        super().__init__(values.g, values.dtype, tuple(shape))
        if not coordinates:
            raise UnsupportedError("a sparse tensor needs a sparse axis")
        self.coordinates, self.values, self.layout = list(coordinates), values, layout
        self.is_coalesced, self.index_dtype = is_coalesced, index_dtype

    @classmethod
    def load(cls, g: Builder, tensor: torch.Tensor, name: str | None) -> Sparse | None:
        flags: dict[str, Any]
        if tensor.layout == torch.sparse_coo:
            indices, values, flags = tensor._indices(), tensor._values(), {"is_coalesced": tensor.is_coalesced()}
        elif tensor.layout in COMPRESSED_AXES and tensor.ndim == 2:
            by_rows = tensor if tensor.layout == torch.sparse_csr else tensor.t()
            rows = torch.repeat_interleave(by_rows.crow_indices().long().diff())
            indices, values = torch.stack([rows, by_rows.col_indices().long()]), tensor.values()
            indices = indices.flip(0) if tensor.layout == torch.sparse_csc else indices
            flags = {"index_dtype": by_rows.col_indices().dtype}
        else:
            return None
        coordinates = [g.constant(row, name and f"{name}.indices_{i}") for i, row in enumerate(indices)]
        return Sparse(coordinates, g.constant(values, name and f"{name}.values"), tensor.shape, tensor.layout, **flags)

    @property
    def count(self) -> Dim:
        return self.values.shape[0]

    @property
    def sparse_shape(self) -> Sequence[Dim]:
        return self.shape[: len(self.coordinates)]

    def but(self, **changes: Any) -> Sparse:
        names = "coordinates", "values", "shape", "layout", "is_coalesced", "index_dtype"
        return Sparse(**{name: getattr(self, name) for name in names} | changes)

    def positions(self) -> Tensor:
        """Of each element, if the sparse axes were one."""
        return flat_positions(self.coordinates, self.sparse_shape)

    def coalesced(self) -> Sparse:
        """With each position once, in rising order."""
        if self.is_coalesced:
            return self
        distinct, group = grouped(self.positions())
        values = summed(self.values, group, distinct.shape[0])
        return self.but(coordinates=coordinates_at(distinct, self.sparse_shape), values=values, is_coalesced=True)

    def in_layout(self, layout: torch.layout) -> Sparse:
        if layout == self.layout:
            return self
        if layout == torch.sparse_coo:
            return self.but(layout=layout, is_coalesced=self.layout == torch.sparse_csr, index_dtype=torch.int64)
        _require_matrix(layout, self.rank == len(self.coordinates) == 2)
        if layout == torch.sparse_csr:
            return self.coalesced().but(layout=layout)
        by_columns = self.but(
            coordinates=self.coordinates[::-1], shape=self.shape[::-1], is_coalesced=False
        ).coalesced()
        return self.but(
            coordinates=by_columns.coordinates[::-1], values=by_columns.values, layout=layout, is_coalesced=False
        )

    def dense(self) -> Tensor:
        rows = summed(self.values, self.positions(), math.prod(self.sparse_shape))
        return self.g.reshape(rows, self.shape)


def _require_matrix(layout: torch.layout, is_matrix: bool) -> None:
    if layout not in COMPRESSED_AXES:
        raise UnsupportedError(f"tensors of layout {layout} are not supported")
    if not is_matrix:
        raise UnsupportedError(f"a tensor of layout {layout} must be one matrix")


def summed(values: Tensor, index: Tensor, count: Dim) -> Tensor:
    """`count` rows, each the sum of the rows of `values` that `index` sends there."""
    g = values.g
    zeros = g.full([count, *values.shape[1:]], 0, values.dtype)
    result: Tensor = lowering_of(aten.index_add.default)(g, zeros, 0, index, values, alpha=1)
    return result


def grouped(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct keys in rising order, and the place of each key among them."""
    g = keys.g
    outs = [Like(torch.int64, [None]), Like(torch.int64, [None]), Like(torch.int64, keys.shape)]
    distinct, _, places = g.op.Unique(keys, out=outs)
    return distinct, places


def flat_positions(coordinates: Sequence[Tensor], sizes: Sequence[Dim]) -> Tensor:
    positions = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes[1:], strict=True):
        positions = positions * size + coordinate
    return positions


def coordinates_at(positions: Tensor, sizes: Sequence[Dim]) -> list[Tensor]:
    """Undoes `flat_positions`."""
    coordinates = []
    for size in sizes[:0:-1]:
        outer = positions.g.op.Div(positions, positions.g.sizes.max(size, 1))
        coordinates.append(positions - outer * size)
        positions = outer
    return [positions, *coordinates[::-1]]


def owners(offsets: Tensor, count: Dim) -> Tensor:
    """For each of `count` elements, the number of `offsets[1:]` that are not after it: the segment that it is in."""
    g = offsets.g
    ends = g.slice(offsets.to(torch.int64), 0, 1)
    return g.narrow(g.cumsum(summed(g.full(ends.shape, 1, torch.int64), ends, count + 1), 0), 0, 0, count)


def offsets_of(segments: Tensor, count: Dim) -> Tensor:
    """Undoes `owners`, for `count` segments."""
    g = segments.g
    return g.cumsum(summed(g.full(segments.shape, 1, torch.int64), segments + 1, count + 1), 0)


@lowers(aten._sparse_coo_tensor_unsafe.default, aten.sparse_coo_tensor.indices_size)
def from_coordinates(
    g: Builder,
    indices: Tensor,
    values: Tensor,
    shape: list[Dim],
    *,
    dtype: torch.dtype | None,
    layout: torch.layout | None,
    is_coalesced: bool | None,
) -> Sparse:
    coordinates = [g.select(indices, 0, i) for i in range(int(indices.shape[0]))]
    return Sparse(coordinates, values.to(dtype), shape, is_coalesced=bool(is_coalesced))


@lowers(aten._sparse_compressed_tensor_unsafe.default, aten.sparse_compressed_tensor.comp_plain_value_size)
def from_offsets(
    g: Builder,
    offsets: Tensor,
    others: Tensor,
    values: Tensor,
    shape: list[Dim],
    *,
    dtype: torch.dtype | None,
    layout: torch.layout,
) -> Sparse:
    _require_matrix(layout, len(shape) == 2)
    coordinates = [owners(offsets, others.shape[0]), others.to(torch.int64)]
    coordinates = coordinates[::-1] if COMPRESSED_AXES[layout] else coordinates
    return Sparse(coordinates, values.to(dtype), shape, layout, index_dtype=others.dtype)
