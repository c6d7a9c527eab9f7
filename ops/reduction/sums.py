"""Sums, products, means and counts."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import (
    COMPLEX,
    HALVES,
    INT_TO_FLOAT,
    Builder,
    Dim,
    Tensor,
    aten,
    axes,
    expands,
    is_integral,
    known,
    lowers,
    opmath,
    same,
)
from atenforge.ops.core.arguments import differ, reject_if
from atenforge.ops.core.promotion import narrow
from atenforge.ops.runtimes.onnxruntime.repairs.integer_reductions import product_by_halving

SINGLES = (torch.float32, torch.complex64)
_LONG, _LANES = 4096, 16
# Two rounds of sums of this many terms leave one in `_LONG` of them.
_BLOCK = 64


def accumulated(x: Tensor, dtype: torch.dtype | None) -> tuple[Tensor, torch.dtype]:
    """`x` as PyTorch's accumulator reads it, and the result's dtype. Integers are summed as int64 by default."""
    dtype = dtype or (torch.int64 if x.is_integral else x.dtype)
    return x.to(dtype).to(opmath(dtype)), dtype


def widened_if_long(g: Builder, x: Tensor, dims: Sequence[int] | None, *, rows_too: bool = False) -> Tensor:
    """`x` in the most precise float, if its sum over `dims` may be long enough to drift. Runtimes add term by term,
    which loses a percent over a million terms, where PyTorch adds in a tree.

    Contiguous rows are summed in many lanes at once, and are the fast path of pooling and normalization. Unless
    `rows_too`, they are widened only when certainly very long.
    """
    return x.to(g.precise(x.dtype)) if _may_drift(g, x, dims, rows_too) else x


def _may_drift(g: Builder, x: Tensor, dims: Sequence[int] | None, rows_too: bool) -> bool:
    over, count = axes(dims, x.rank), g.count(x, dims)
    in_rows = not rows_too and 0 < len(over) < x.rank and over[0] == x.rank - len(over)
    return x.dtype in SINGLES and (known(count > _LONG * _LANES) if in_rows else not known(count <= _LONG))


def _needs_tree(g: Builder, x: Tensor, dims: Sequence[int] | None, rows_too: bool) -> bool:
    return _may_drift(g, x, dims, rows_too) and g.precise(x.dtype) == x.dtype and not x.is_empty


def steady_sum(g: Builder, x: Tensor, dims: Sequence[int] | None, keepdim: bool, *, rows_too: bool = False) -> Tensor:
    """The sum of what `widened_if_long` gives. If that found no wider dtype, the terms are added in a tree."""
    if not _needs_tree(g, x, dims, rows_too):
        return g.sum(x, dims, keepdim)
    over = axes(dims, x.rank)
    kept = [dim for dim in range(x.rank) if dim not in over]
    terms = g.flatten(g.permute(x, [*kept, *over]), len(kept))
    count = g.sizes.max((terms.shape[-1] + _BLOCK - 1) // _BLOCK, 1)
    for blocks in (count, (count + _BLOCK - 1) // _BLOCK):
        padded = g.pad(terms, {-1: (0, blocks * _BLOCK - terms.shape[-1])})
        terms = g.sum(g.unflatten(padded, -1, [blocks, _BLOCK]), -1)
    total = g.sum(terms, -1)
    return g.unsqueeze(total, *over) if keepdim else total


def steady_mean(g: Builder, x: Tensor, dims: Sequence[int] | None, keepdim: bool, *, rows_too: bool = False) -> Tensor:
    if not _needs_tree(g, x, dims, rows_too):
        return g.mean(x, dims, keepdim)
    return steady_sum(g, x, dims, keepdim, rows_too=rows_too) / g.count(x, dims)


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    return narrow(x, dtype) if x.dtype != dtype and dtype in HALVES else x.to(dtype)


@lowers(aten.sum.default, aten.sum.dim_IntList)
def sum_(
    g: Builder, x: Tensor, dims: Sequence[int] | None = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    x, dtype = accumulated(x, dtype)
    x = x if dtype in HALVES else widened_if_long(g, x, dims or None)
    return rounded(steady_sum(g, x, dims or None, keepdim), dtype)


@lowers(aten.mean.default, aten.mean.dim)
def mean(
    g: Builder, x: Tensor, dims: Sequence[int] | None = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    dtype = dtype or x.dtype
    reject_if(is_integral(dtype), f"a mean in {dtype}")
    x = x.to(opmath(dtype)) if dtype in HALVES else widened_if_long(g, x.to(dtype), dims or None)
    return rounded(steady_mean(g, x, dims or None, keepdim), dtype)


@lowers(aten.nansum.default)
def nansum(g: Builder, x: Tensor, dims: Sequence[int] | None, keepdim: bool, *, dtype: torch.dtype | None) -> Tensor:
    return sum_(g, x if x.is_integral else g.where(g.isnan(x), 0, x), dims, keepdim, dtype=dtype)


@lowers(aten.nanmean.default)
def nanmean(g: Builder, x: Tensor, dims: Sequence[int] | None, keepdim: bool, *, dtype: torch.dtype | None) -> Tensor:
    wide, dtype = accumulated(x, dtype)
    total = nansum(g, wide, dims, keepdim, dtype=None)
    return (total / g.sum((~g.isnan(x)).to(torch.int64), dims or None, keepdim).to(total.real.dtype)).to(dtype)


@lowers(aten.count_nonzero.default, aten.count_nonzero.dim_IntList)
def count_nonzero(g: Builder, x: Tensor, dims: int | Sequence[int] | None) -> Tensor:
    return g.sum(x.to(torch.bool).to(torch.int64), None if dims == [] else dims)


@lowers(aten.prod.default, aten.prod.dim_int)
def prod(
    g: Builder, x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    x, dtype = accumulated(x, dtype)
    return rounded(g.reduce("ReduceProd", x, dim, keepdim), dtype)


expands("ReduceProd", COMPLEX)(product_by_halving)


@lowers(aten.logsumexp.default, aten.special_logsumexp.default, promotion=INT_TO_FLOAT)
def logsumexp(g: Builder, x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    """Shifted by the largest element, so that no term overflows. A NaN reaches the result through the sum."""
    over = dims or None
    peak = g.reduce("ReduceMax", x.real, over, keepdim=True)
    shift = g.where(g.isinf(peak), 0, peak).to(x.dtype)
    total = g.sum(g.exp(x - shift), over, keepdim)
    return g.log(total) + g.reshape(shift, total.shape)


@lowers(aten.trace.default)
def trace(g: Builder, x: Tensor) -> Tensor:
    reject_if(x.rank != 2, "the trace of anything but a matrix")
    rows, columns = x.shape
    return sum_(g, g.take(g.flatten(x), 0, g.arange(g.sizes.min(rows, columns)) * (columns + 1)))


@lowers(aten.sum_to_size.default)
def sum_to_size(g: Builder, x: Tensor, shape: Sequence[Dim]) -> Tensor:
    if not shape:
        return sum_(g, x)
    leading = x.rank - len(shape)
    reject_if(leading < 0, "a sum to more dims than the tensor has")
    over, split = list(range(leading)), list(x.shape[:leading])
    undecided: list[int] = []
    for have, want in zip(x.shape[leading:], shape, strict=True):
        reject_if(differ(have, want) and differ(want, 1), "a sum to a shape that does not expand to the tensor's")
        split.append(want)
        if not same(have, want):
            # A size that is known only at run time is either 1 or the tensor's own.
            (over if same(want, 1) else undecided).append(len(split))
            split.append(g.pick(want == 1, have, 1))
    if not over + undecided:
        return x
    total = sum_(g, g.reshape(x, split), over + undecided)
    return total if over else total.to(x.dtype)
