"""Copies and casts. Graph values are immutable, so a copy is the value itself."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Scalar, Tensor, aten, lowers


@lowers(
    aten.alias.default,
    aten.clone.default,
    aten.contiguous.default,
    aten.detach.default,
    aten.lift_fresh.default,
    aten.resolve_conj.default,
    aten.resolve_neg.default,
)
def identity(g: Builder, x: Tensor) -> Tensor:
    return x


@lowers(aten._to_copy.default, aten.to.dtype, aten.to.device, aten.to.dtype_layout)
def to(g: Builder, x: Tensor, dtype: torch.dtype | None = None, copy: bool = False) -> Tensor:
    return x.to(dtype)


@lowers(aten.chalf.default)
def chalf(g: Builder, x: Tensor) -> Tensor:
    return x.to(torch.complex32)


@lowers(aten.to.other, aten.type_as.default)
def type_as(g: Builder, x: Tensor, other: Tensor, copy: bool = False) -> Tensor:
    return x.to(other.dtype)


@lowers(aten.copy.default)
def copy(g: Builder, x: Tensor, source: Tensor | Scalar) -> Tensor:
    return g.full(x.shape, source, x.dtype)
