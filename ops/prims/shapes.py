"""The prims that rearrange or create tensors in ways of their own."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, lowers
from atenforge.ops.random import continuous

prims = torch.ops.prims


@lowers(prims.broadcast_in_dim.default)
def broadcast_in_dim(g: Builder, x: Tensor, shape: list[Dim], kept: list[int]) -> Tensor:
    return g.expand(g.unsqueeze(x, *(dim for dim in range(len(shape)) if dim not in kept)), shape)


@lowers(prims.collapse.default, prims.collapse_view.default)
def collapse(g: Builder, x: Tensor, start: int, end: int) -> Tensor:
    return g.flatten(x, start, end)


@lowers(prims.split_dim.default)
def split_dim(g: Builder, x: Tensor, dim: int, outer_length: Dim) -> Tensor:
    return g.unflatten(x, dim, [outer_length, -1])


@lowers(prims.copy_strided.default)
def copy_strided(g: Builder, x: Tensor, strides: list[Dim]) -> Tensor:
    return x


@lowers(prims.empty.default, prims.empty_permuted.default, prims.empty_strided.default)
def empty(g: Builder, shape: list[Dim], arrangement: list[Dim] | None = None, *, dtype: torch.dtype) -> Tensor:
    return g.full(shape, 0, dtype)


@lowers(prims.iota.default)
def iota(g: Builder, length: Dim, *, start: Dim, step: Dim, dtype: torch.dtype) -> Tensor:
    return (g.arange(length) * step + start).to(dtype)


@lowers(prims.maximum_value.default)
def maximum_value(g: Builder, dtype: torch.dtype) -> Scalar:
    return True if dtype == torch.bool else _limits(dtype).max


@lowers(prims.minimum_value.default)
def minimum_value(g: Builder, dtype: torch.dtype) -> Scalar:
    return False if dtype == torch.bool else _limits(dtype).min


def _limits(dtype: torch.dtype) -> torch.finfo | torch.iinfo:
    return torch.finfo(dtype) if dtype.is_floating_point or dtype.is_complex else torch.iinfo(dtype)


@lowers(prims.normal.default)
def normal(g: Builder, shape: list[Dim], *, mean: Scalar, std: Scalar, dtype: torch.dtype) -> Tensor:
    return continuous.normal_like(g, g.full(shape, 0, dtype), mean, std)


@lowers(prims.uniform.default)
def uniform(
    g: Builder, shape: list[Dim], *, low: Scalar, high: Scalar, dtype: torch.dtype, stride: list[Dim] | None = None
) -> Tensor:
    return continuous.uniform(g, g.full(shape, 0, dtype), low, high)
