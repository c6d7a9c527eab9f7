"""Arithmetic, sums and softmax over the stored elements of a sparse tensor."""

from __future__ import annotations

import functools
from typing import Any

import torch

from atenforge.ops import Builder, Scalar, Tensor, UnsupportedError, aten, axes, axis, lowers, same, same_shape
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.sparse.tensors import Sparse, flat_positions, grouped, summed

# They take 0 to 0.
_UNARY = "abs asin asinh atan atanh ceil erf expm1 floor log1p relu round sign sin sinh sqrt tan tanh trunc"


def _merged(x: Sparse) -> Sparse:
    """For an op that is not linear. A compressed layout has each position once already."""
    return x.coalesced() if x.layout == torch.sparse_coo else x


def _on_elements(op: str, g: Builder, x: Sparse, *args: Any) -> Sparse:
    x = _merged(x)
    return x.but(values=lowering_of(op)(g, x.values, *args))


for _name in (*_UNARY.split(), "pow.Tensor_Scalar"):
    Sparse.lowers(f"aten::{_name}")(functools.partial(_on_elements, f"aten::{_name}"))


@Sparse.lowers(aten.neg.default)
def negate(g: Builder, x: Sparse) -> Sparse:
    return x.but(values=-x.values)


def _at_elements(g: Builder, x: Sparse, dense: Tensor | Scalar) -> Tensor | Scalar:
    """What broadcasting sets against each stored element. `dense` is not expanded, so it may be a row or a column."""
    if not isinstance(dense, Tensor) or dense.rank == 0:
        return dense
    if not same_shape(g.broadcast_shape(x.shape, dense.shape), x.shape) and (dense.rank > x.rank or dense.is_static):
        raise UnsupportedError("its sparse operand can't be broadcast")
    dense, count = g.unsqueeze(dense, *range(x.rank - dense.rank)), len(x.coordinates)
    # An axis of size 1 serves every coordinate.
    coordinates = [g.minimum(c, size - 1) for c, size in zip(x.coordinates, dense.shape, strict=False)]
    return g.take(g.flatten(dense, 0, count - 1), 0, flat_positions(coordinates, dense.shape[:count]))


@Sparse.lowers(aten.mul.Tensor, aten.mul.Scalar)
def multiply(g: Builder, a: Any, b: Any) -> Sparse:
    x, factor = (a, b) if isinstance(a, Sparse) else (b, a)
    if isinstance(factor, Sparse):
        raise UnsupportedError("an elementwise product of two sparse tensors is not supported")
    return x.but(values=lowering_of(aten.mul.Tensor)(g, x.values, _at_elements(g, x, factor)))


@Sparse.lowers(aten.div.Tensor, aten.div.Scalar)
def divide(g: Builder, x: Sparse, divisor: Tensor | Scalar) -> Sparse:
    """PyTorch takes only one divisor for all."""
    return x.but(values=lowering_of(aten.div.Tensor)(g, x.values, divisor))


@Sparse.lowers(aten.sparse_mask.default)
def masked(g: Builder, x: Tensor, mask: Sparse) -> Sparse:
    return mask.but(values=_at_elements(g, mask, x))


@Sparse.lowers(aten.add.Tensor)
def add(g: Builder, a: Tensor, b: Tensor, *, alpha: Scalar) -> Tensor:
    if not (isinstance(a, Sparse) and isinstance(b, Sparse)):
        a, b = (x.dense() if isinstance(x, Sparse) else x for x in (a, b))
        total: Tensor = lowering_of(aten.add.Tensor)(g, a, b, alpha=alpha)
        return total
    dtype = torch.promote_types(a.dtype, b.dtype)
    addend = b.values.to(dtype) if same(alpha, 1) else b.values.to(dtype) * g.tensor(alpha, dtype)
    coordinates = [g.cat(pair, 0) for pair in zip(a.coordinates, b.coordinates, strict=True)]
    both = Sparse(coordinates, g.cat([a.values.to(dtype), addend], 0), a.shape)
    if a.layout != torch.sparse_coo:
        return both.in_layout(a.layout)
    return both.coalesced() if a.is_coalesced and b.is_coalesced else both


@Sparse.lowers(aten.sub.Tensor)
def subtract(g: Builder, a: Tensor, b: Tensor, *, alpha: Scalar) -> Tensor:
    return add(g, a, b, alpha=-alpha)


@lowers(aten._sparse_sum.default, aten._sparse_sum.dtype)
@Sparse.lowers(aten.sum.default)
def sum_all(g: Builder, x: Sparse, *, dtype: torch.dtype | None = None) -> Tensor:
    total: Tensor = lowering_of(aten.sum.default)(g, x.values, dtype=dtype)
    return total


@lowers(aten._sparse_sum.dim, aten._sparse_sum.dim_dtype)
def sum_along(g: Builder, x: Sparse, dims: list[int], *, dtype: torch.dtype | None = None) -> Tensor:
    """The result is dense if no sparse axis is left."""
    over, count = axes(dims, x.rank), len(x.coordinates)
    values = x.values.to(dtype)
    within = [dim - count + 1 for dim in over if dim >= count]
    kept = [c for dim, c in enumerate(x.coordinates) if dim not in over]
    if within or not kept:
        values = lowering_of(aten.sum.dim_IntList)(g, values, within + [0] * (not kept), False, dtype=None)
    if not kept:
        return values
    return Sparse(kept, values, [size for dim, size in enumerate(x.shape) if dim not in over]).coalesced()


@Sparse.lowers(aten.sum.dim_IntList)
def sum_keeping_layout(g: Builder, x: Sparse, dims: list[int] | None, keepdim: bool, *, dtype: Any) -> Tensor:
    over = axes(dims or None, x.rank)
    if x.values.rank > 1 or (len(over) == x.rank and not keepdim):
        raise UnsupportedError("call torch.sparse.sum for a sum over dense axes, or over all")
    x = x.but(values=x.values.to(dtype or (torch.int64 if x.is_integral else x.dtype)))
    if not keepdim:
        return sum_along(g, x, over)
    coordinates = [c * 0 if dim in over else c for dim, c in enumerate(x.coordinates)]
    shape = [1 if dim in over else size for dim, size in enumerate(x.shape)]
    return Sparse(coordinates, x.values, shape).coalesced().in_layout(x.layout)


def _shifted_and_sums(g: Builder, x: Sparse, dim: int) -> tuple[Tensor, Tensor]:
    """Each element less the greatest of its slice along `dim`, and the sum of the exponentials of those differences."""
    if dim >= len(x.coordinates):
        shifted = x.values - g.amax(x.values, dim - len(x.coordinates) + 1, keepdim=True)
        return shifted, g.sum(g.exp(shifted), dim - len(x.coordinates) + 1, keepdim=True)
    others = [c * 0 if i == dim else c for i, c in enumerate(x.coordinates)]
    slices, index = grouped(flat_positions(others, x.sparse_shape))
    start = g.full([slices.shape[0], *x.values.shape[1:]], 0, x.dtype)
    greatest = lowering_of(aten.index_reduce.default)(g, start, 0, index, x.values, "amax", include_self=False)
    shifted = x.values - g.take(greatest, 0, index)
    return shifted, g.take(summed(g.exp(shifted), index, slices.shape[0]), 0, index)


@lowers(aten._sparse_softmax.int)
def softmax(g: Builder, x: Sparse, dim: int, dtype: torch.dtype | None) -> Sparse:
    """Elements that are not stored count as -inf."""
    x = x.but(values=x.values.to(dtype)).coalesced()
    shifted, sums = _shifted_and_sums(g, x, axis(dim, x.rank))
    return x.but(values=g.exp(shifted) / sums)


@lowers(aten._sparse_log_softmax.int)
def log_softmax(g: Builder, x: Sparse, dim: int, dtype: torch.dtype | None) -> Sparse:
    x = x.but(values=x.values.to(dtype)).coalesced()
    shifted, sums = _shifted_and_sums(g, x, axis(dim, x.rank))
    return x.but(values=shifted - g.log(sums))
