"""Tensors of one value. PyTorch leaves the contents of `empty` open, and here they are zeros."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, lowers, result_type


@lowers(aten.full.default)
def full(g: Builder, shape: list[Dim], value: Scalar, dtype: torch.dtype | None) -> Tensor:
    return g.full(shape, value, dtype or result_type(value))


@lowers(aten.zeros.default, aten.empty.memory_format, aten._efficientzerotensor.default)
def zeros(g: Builder, shape: list[Dim], dtype: torch.dtype | None) -> Tensor:
    return full(g, shape, 0.0, dtype)


@lowers(aten.ones.default)
def ones(g: Builder, shape: list[Dim], dtype: torch.dtype | None) -> Tensor:
    return full(g, shape, 1.0, dtype)


@lowers(aten.empty_strided.default, aten.empty_permuted.default)
def empty_with_layout(g: Builder, shape: list[Dim], layout: list[Dim], dtype: torch.dtype | None) -> Tensor:
    return zeros(g, shape, dtype)


@lowers(aten.new_full.default)
def new_full(g: Builder, x: Tensor, shape: list[Dim], value: Scalar, dtype: torch.dtype | None) -> Tensor:
    return g.full(shape, value, dtype or x.dtype)


@lowers(aten.new_zeros.default, aten.new_empty.default, aten.new_empty_strided.default)
def new_zeros(
    g: Builder, x: Tensor, shape: list[Dim], strides: list[Dim] | None = None, *, dtype: torch.dtype | None
) -> Tensor:
    return new_full(g, x, shape, 0, dtype)


@lowers(aten.new_ones.default)
def new_ones(g: Builder, x: Tensor, shape: list[Dim], dtype: torch.dtype | None) -> Tensor:
    return new_full(g, x, shape, 1, dtype)


@lowers(aten.full_like.default, aten.fill.Scalar, aten.fill.Tensor)
def full_like(g: Builder, x: Tensor, value: Scalar | Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return g.full(x.shape, value, dtype or x.dtype)


@lowers(aten.zeros_like.default, aten.empty_like.default, aten.zero.default)
def zeros_like(g: Builder, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return full_like(g, x, 0, dtype)


@lowers(aten.ones_like.default)
def ones_like(g: Builder, x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return full_like(g, x, 1, dtype)


@lowers(aten.scalar_tensor.default)
def scalar_tensor(g: Builder, value: Scalar, dtype: torch.dtype | None) -> Tensor:
    return g.tensor(value, dtype or torch.get_default_dtype())


@lowers(aten.tensor.bool, aten.tensor.int, aten.tensor.float, aten.tensor.complex)
def tensor(g: Builder, value: Scalar, dtype: torch.dtype | None) -> Tensor:
    """TorchScript's `torch.tensor` of a scalar, which rounds a float to the default dtype on its way to `dtype`."""
    plain = full(g, [], value, None)
    return plain.to(dtype or plain.dtype)
