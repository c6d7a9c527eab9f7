"""Products with a sparse matrix. Each stored element adds a row of the dense operand to one of the result."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.ops import Builder, Scalar, Tensor, UnsupportedError, aten, lowers, opmath, same
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.sparse.conversions import transpose_matrix
from atenforge.ops.sparse.tensors import Sparse, flat_positions, offsets_of, owners, summed


def _terms(a: Sparse, rows: Tensor, index: Tensor) -> Tensor:
    if a.values.rank > 1:
        raise UnsupportedError("its sparse matrix has dense axes")
    g, working = a.g, opmath(rows.dtype)
    return g.take(rows, 0, index).to(working) * g.unsqueeze(a.values.to(working), *range(1, rows.rank))


def _sparse_by_dense(g: Builder, a: Sparse, b: Tensor) -> Tensor:
    if a.rank == 3 and b.rank == 3:  # One matrix, with the batch along its diagonal.
        batch, rows, columns = a.coordinates
        terms = _terms(a, g.flatten(b, 0, 1), flat_positions([batch, columns], b.shape[:2]))
        product = summed(terms, flat_positions([batch, rows], a.shape[:2]), a.shape[0] * a.shape[1])
        return g.reshape(product, [*a.shape[:2], b.shape[2]]).to(b.dtype)
    if a.rank != 2:
        raise UnsupportedError("its sparse operand must be a matrix, or a batch of them for `bmm`")
    inner = max(b.rank - 2, 0)
    terms = _terms(a, g.movedim(b, inner, 0), a.coordinates[1])
    return g.movedim(summed(terms, a.coordinates[0], a.shape[0]), 0, inner).to(b.dtype)


def _sparse_by_sparse(g: Builder, a: Sparse, b: Sparse) -> Sparse:
    """One term for each element of `a` and each element in that row of `b` which its column names."""
    b = b.but(layout=torch.sparse_coo).coalesced()
    row_offsets = offsets_of(b.coordinates[0], b.shape[0])
    starts = g.take(row_offsets, 0, a.coordinates[1])
    term_offsets = g.pad(g.cumsum(g.take(row_offsets, 0, a.coordinates[1] + 1) - starts, 0), {0: (1, 0)})
    count = g.size_from(g.select(term_offsets, 0, -1), low=0)
    in_a = owners(term_offsets, count)
    in_b = g.take(starts, 0, in_a) + g.arange(count) - g.take(term_offsets, 0, in_a)
    coordinates = [g.take(a.coordinates[0], 0, in_a), g.take(b.coordinates[1], 0, in_b)]
    terms = g.take(a.values, 0, in_a) * g.take(b.values, 0, in_b)
    return Sparse(coordinates, terms, [a.shape[0], b.shape[1]]).coalesced().in_layout(a.layout)


@Sparse.lowers(aten.matmul.default, aten.mm.default, aten.bmm.default, aten.mv.default)
@lowers(aten._sparse_mm.default)
def product(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    if isinstance(a, Sparse):
        return _sparse_by_sparse(g, a, b) if isinstance(b, Sparse) else _sparse_by_dense(g, a, b)
    if not isinstance(b, Sparse):
        return a @ b
    if a.rank == 1:
        return _sparse_by_dense(g, transpose_matrix(g, b), a)
    return g.transpose(_sparse_by_dense(g, transpose_matrix(g, b), g.transpose(a)))


@Sparse.lowers(aten.linear.default)
def linear(g: Builder, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = product(g, x, transpose_matrix(g, weight) if isinstance(weight, Sparse) else g.transpose(weight))
    return y if bias is None else y + bias


@Sparse.lowers(aten.addmm.default, aten.addmv.default)
@lowers(aten._sparse_addmm.default)
def add_product(g: Builder, addend: Tensor, a: Tensor, b: Tensor, *, beta: Scalar, alpha: Scalar) -> Tensor:
    y = product(g, a, b)
    return _blended(g, addend, y.dense() if isinstance(y, Sparse) else y, beta, alpha)


def _blended(g: Builder, addend: Tensor, y: Tensor, beta: Scalar, alpha: Scalar) -> Tensor:
    y = y if same(alpha, 1) else y * g.tensor(alpha, y.dtype)
    return y if same(beta, 0) else y + addend * g.tensor(beta, y.dtype)


@lowers(aten._sparse_mm.reduce)
def reduced_product(g: Builder, a: Sparse, b: Tensor, reduce: str) -> Tensor:
    """A row without elements gives zeros."""
    terms, reduce = _terms(a, b, a.coordinates[1]), {"max": "amax", "min": "amin"}.get(reduce, reduce)
    zeros = g.full([a.shape[0], b.shape[1]], 0, terms.dtype)
    reduced: Tensor = lowering_of(aten.index_reduce.default)(
        g, zeros, 0, a.coordinates[0], terms, reduce, include_self=False
    )
    return reduced.to(b.dtype)


@lowers(aten.sparse_sampled_addmm.default)
def sampled_product(g: Builder, pattern: Sparse, a: Tensor, b: Tensor, **factors: Any) -> Sparse:
    """Only the elements of `a @ b` that `pattern` stores."""
    rows, columns = pattern.coordinates
    dots = g.sum(g.take(a, 0, rows) * g.take(g.transpose(b), 0, columns), 1)
    return pattern.but(values=_blended(g, pattern.values, dots, **factors))
