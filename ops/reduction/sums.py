"""Sums, products, means and counts."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Tensor, aten, lowers, opmath
from atenforge.ops.core.promotion import narrow


def accumulated(x: Tensor, dtype: torch.dtype | None) -> tuple[Tensor, torch.dtype]:
    """`x` as PyTorch's accumulator reads it, and the result's dtype. Integers are summed as int64 by default."""
    dtype = dtype or (torch.int64 if x.is_integral else x.dtype)
    return x.to(dtype).to(opmath(dtype)), dtype


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype == dtype else narrow(x, dtype)


@lowers(aten.sum.default, aten.sum.dim_IntList)
def sum_(
    g: Builder, x: Tensor, dims: Sequence[int] | None = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    x, dtype = accumulated(x, dtype)
    return rounded(g.sum(x, dims or None, keepdim), dtype)


@lowers(aten.mean.default, aten.mean.dim)
def mean(
    g: Builder, x: Tensor, dims: Sequence[int] | None = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    dtype = dtype or x.dtype
    return rounded(g.mean(x.to(opmath(dtype)), dims or None, keepdim), dtype)
