"""Between dense tensors and the sparse layouts, and the parts that a sparse tensor is made of."""

from __future__ import annotations

import math
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, UnsupportedError, aten, lowers
from atenforge.ops.sparse.tensors import COMPRESSED_AXES, Sparse, coordinates_at, offsets_of


@lowers(aten.to_sparse.sparse_dim)
def to_coordinates(g: Builder, x: Tensor, sparse_axes: int) -> Sparse:
    if isinstance(x, Sparse):
        return x.in_layout(torch.sparse_coo)
    sizes = x.shape[:sparse_axes]
    rows = g.reshape(x, [math.prod(sizes), *x.shape[sparse_axes:]])
    is_stored = g.any(rows != 0, range(1, rows.rank))
    positions = g.squeeze(g.op.NonZero(is_stored, out=Like(torch.int64, [1, None])), 0)
    coordinates = coordinates_at(positions, sizes) if sizes else []
    return Sparse(coordinates, g.take(rows, 0, positions), x.shape, is_coalesced=True)


@lowers(aten.to_sparse.default)
def to_layout(
    g: Builder, x: Tensor, *, layout: torch.layout | None, blocksize: list[int] | None, dense_dim: int | None
) -> Sparse:
    sparse = x if isinstance(x, Sparse) else to_coordinates(g, x, x.rank - (dense_dim or 0))
    return sparse.in_layout(layout or torch.sparse_coo)


@lowers(aten.to_sparse_csr.default)
def to_rows(g: Builder, x: Tensor, dense_dim: int | None) -> Sparse:
    return to_layout(g, x, layout=torch.sparse_csr, blocksize=None, dense_dim=dense_dim)


@lowers(aten.to_sparse_csc.default)
def to_columns(g: Builder, x: Tensor, dense_dim: int | None) -> Sparse:
    return to_layout(g, x, layout=torch.sparse_csc, blocksize=None, dense_dim=dense_dim)


@Sparse.lowers(aten.to_dense.default, aten._to_dense.default)
def to_dense(g: Builder, x: Sparse, dtype: torch.dtype | None, masked_grad: bool | None) -> Tensor:
    return x.dense().to(dtype)


@Sparse.lowers(aten.to.dtype)
def to_dtype(g: Builder, x: Sparse, dtype: torch.dtype, *_: Any) -> Sparse:
    return x.but(values=x.values.to(dtype))


@Sparse.lowers(aten._to_copy.default)
def to_copy(g: Builder, x: Sparse, *, dtype: torch.dtype | None) -> Sparse:
    return x.but(values=x.values.to(dtype))


@lowers(aten.coalesce.default)
def coalesce(g: Builder, x: Sparse) -> Sparse:
    return x.coalesced()


@lowers(aten.is_coalesced.default)
def is_coalesced(g: Builder, x: Sparse) -> bool:
    return x.is_coalesced


@lowers(aten.values.default, aten._values.default)
def values(g: Builder, x: Sparse) -> Tensor:
    return x.values


@lowers(aten.indices.default, aten._indices.default)
def indices(g: Builder, x: Sparse) -> Tensor:
    return g.stack(x.coordinates, 0)


@lowers(aten.crow_indices.default, aten.ccol_indices.default)
def offsets(g: Builder, x: Sparse) -> Tensor:
    dim = COMPRESSED_AXES[x.layout]
    return offsets_of(x.coordinates[dim], x.shape[dim]).to(x.index_dtype)


@lowers(aten.col_indices.default, aten.row_indices.default)
def plain_indices(g: Builder, x: Sparse) -> Tensor:
    return x.coordinates[1 - COMPRESSED_AXES[x.layout]].to(x.index_dtype)


@lowers(aten._nnz.default)
def count(g: Builder, x: Sparse) -> Dim:
    return x.count


@lowers(aten.sparse_dim.default)
def sparse_axes(g: Builder, x: Tensor) -> int:
    return len(x.coordinates) if isinstance(x, Sparse) else 0


@lowers(aten.dense_dim.default)
def dense_axes(g: Builder, x: Tensor) -> int:
    return x.rank - sparse_axes(g, x)


@Sparse.lowers(aten.transpose.int)
def transpose(g: Builder, x: Sparse, a: int, b: int) -> Sparse:
    a, b = a % x.rank, b % x.rank
    if a == b:
        return x
    if max(a, b) >= len(x.coordinates):
        raise UnsupportedError("only the sparse axes of a sparse tensor can be swapped")
    coordinates, shape = list(x.coordinates), list(x.shape)
    coordinates[a], coordinates[b], shape[a], shape[b] = coordinates[b], coordinates[a], shape[b], shape[a]
    layout = {torch.sparse_csr: torch.sparse_csc, torch.sparse_csc: torch.sparse_csr}.get(x.layout, x.layout)
    return x.but(coordinates=coordinates, shape=shape, layout=layout, is_coalesced=False)


@Sparse.lowers(aten.t.default, aten.numpy_T.default, aten.mT.default)
def transpose_matrix(g: Builder, x: Sparse) -> Sparse:
    return transpose(g, x, -2, -1) if x.rank > 1 else x
