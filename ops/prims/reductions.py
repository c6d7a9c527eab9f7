"""The prims that reduce."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Tensor, aten, axes, lowers
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.reduction import sums
from atenforge.ops.reduction.scans import scan_by_doubling

prims = torch.ops.prims

# PyTorch runs these through ATen, which takes no `output_dtype`, and an empty list of dims for all of them.


@lowers(prims.sum.default)
def sum_(g: Builder, x: Tensor, dims: list[int] | None, *, output_dtype: torch.dtype | None) -> Tensor:
    return sums.sum_(g, x, dims, dtype=output_dtype)


@lowers(prims.prod.default)
def prod(g: Builder, x: Tensor, dims: list[int] | None, *, output_dtype: torch.dtype | None) -> Tensor:
    for dim in [None] if dims is None else sorted(dims, reverse=True):
        x = sums.prod(g, x, dim, dtype=output_dtype)
    return x


@lowers(prims.amax.default)
def amax(g: Builder, x: Tensor, dims: list[int] | None, *, output_dtype: torch.dtype | None) -> Tensor:
    return g.amax(x, dims or None).to(output_dtype)


@lowers(prims.amin.default)
def amin(g: Builder, x: Tensor, dims: list[int] | None, *, output_dtype: torch.dtype | None) -> Tensor:
    return g.amin(x, dims or None).to(output_dtype)


@lowers(prims.var.default)
def var(
    g: Builder, x: Tensor, dims: list[int] | None, correction: float | None, *, output_dtype: torch.dtype | None
) -> Tensor:
    return lowering_of(aten.var.correction)(g, x, dims, correction=correction, keepdim=False).to(output_dtype)


@lowers(prims.xor_sum.default)
def xor_sum(g: Builder, x: Tensor, dims: list[int] | None, *, output_dtype: torch.dtype | None) -> Tensor:
    for dim in reversed(axes(dims or None, x.rank)):
        (running,) = scan_by_doubling(g, lambda a, b: [a ^ b], [g.pad(x, {dim: (1, 0)})], dim)
        x = g.select(running, dim, -1)
    return x.to(output_dtype)
