"""Vector norms."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import PROMOTE, Builder, Scalar, Tensor, aten, axes, axis, lowers, opmath, same
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.reduction.sums import rounded


def p_norm(g: Builder, x: Tensor, order: Scalar, dims: Sequence[int] | None, keepdim: bool = False) -> Tensor:
    """(Σ |x|^p)^(1/p), or its limit, in the precision of `x`."""
    p = float(order)  # type: ignore[arg-type]
    if p == 0:
        return g.sum((x != 0).to(x.real.dtype), dims, keepdim)
    if same(g.count(x, dims), 1):
        return abs(x) if keepdim else g.squeeze(abs(x), *axes(dims, x.rank))
    if math.isinf(p):
        return (g.amax if p > 0 else g.amin)(abs(x), dims, keepdim)
    if p in (1, 2):
        return g.reduce(f"ReduceL{p:.0f}", abs(x) if x.is_complex else x, dims, keepdim)
    return g.sum(abs(x) ** p, dims, keepdim) ** (1 / p)


@lowers(
    aten.linalg_vector_norm.default,
    aten.norm.Scalar,
    aten.norm.ScalarOpt_dim,
    aten.norm.ScalarOpt_dtype,
    aten.norm.ScalarOpt_dim_dtype,
)
def vector_norm(
    g: Builder,
    x: Tensor,
    order: Scalar | None,
    dims: Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    dtype = dtype or x.dtype
    norm = p_norm(g, x.to(dtype).to(opmath(dtype)), 2 if order is None else order, dims or None, keepdim)
    return rounded(norm, dtype.to_real())


@lowers(aten.frobenius_norm.dim)
def frobenius_norm(g: Builder, x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    return vector_norm(g, x, 2, dims, keepdim)


@lowers(aten.dist.default, promotion=PROMOTE)
def dist(g: Builder, a: Tensor, b: Tensor, order: Scalar) -> Tensor:
    return p_norm(g, a - b, order, None)


@lowers(aten.renorm.default, promotion=PROMOTE)
def renorm(g: Builder, x: Tensor, order: Scalar, dim: int, limit: Scalar) -> Tensor:
    reject_if(x.rank < 2, "`renorm` of a tensor of fewer than two dims")
    reject_if(
        below(order, 0) or same(order, 0) or below(limit, 0),
        "`renorm` to a negative norm, or of an order that is not positive",
    )
    norm = p_norm(g, x, order, [i for i in range(x.rank) if i != axis(dim, x.rank)], keepdim=True)
    bound = g.tensor(limit, norm.dtype)
    return x * g.where(norm > bound, bound / (norm + 1e-7), 1)
