"""Ops that give Python scalars."""

from __future__ import annotations

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, lowers


@lowers(aten.sym_size.int)
def size(g: Builder, x: Tensor, dim: int) -> Dim:
    return x.shape[dim]


@lowers(aten.sym_numel.default)
def numel(g: Builder, x: Tensor) -> Dim:
    return x.numel


@lowers(aten.item.default, aten._local_scalar_dense.default)
def item(g: Builder, x: Tensor) -> Scalar:
    return g.item(x)
