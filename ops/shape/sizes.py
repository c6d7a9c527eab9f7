"""Ops that give sizes and Python scalars."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, lowers
from atenforge.ops.core.arguments import differ, reject_if


@lowers(aten.sym_size.int)
def size(g: Builder, x: Tensor, dim: int) -> Dim:
    return x.shape[dim]


@lowers(aten.sym_numel.default)
def numel(g: Builder, x: Tensor) -> Dim:
    return x.numel


@lowers(aten.item.default, aten._local_scalar_dense.default)
def item(g: Builder, x: Tensor) -> Scalar:
    reject_if(differ(x.numel, 1), "taking a number from a tensor that has not just one element")
    return g.item(x)


@lowers(aten.is_nonzero.default)
def is_nonzero(g: Builder, x: Tensor) -> Scalar:
    return item(g, x.to(torch.bool))


@lowers(aten._shape_as_tensor.default)
def shape_as_tensor(g: Builder, x: Tensor) -> Tensor:
    return g.vector(x.shape)
