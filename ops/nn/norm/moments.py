"""The arithmetic that the normalizations share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from atenforge.ops import Builder, Dim, Tensor, known, opmath


class Standardized(NamedTuple):
    """In the dtype of the computation. The statistics keep the reduced dims, and the variance is the biased one."""

    value: Tensor
    mean: Tensor
    variance: Tensor
    inverse_std: Tensor


def standardize(g: Builder, x: Tensor, dims: Sequence[int], eps: float) -> Standardized:
    x = x.to(opmath(x.dtype))
    # PyTorch's kernels take the moments of no elements to be 0.
    mean = g.reduce("ReduceMean", x, dims, keepdim=True)
    centred = x - mean
    variance = g.reduce("ReduceMean", centred * centred, dims, keepdim=True)
    inverse_std = 1 / g.sqrt(variance + eps)
    return Standardized(centred * inverse_std, mean, variance, inverse_std)


def affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight.to(x.dtype)
    return x if bias is None else x + bias.to(x.dtype)


def channel_affine(g: Builder, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    return affine(x, *(None if p is None else per_channel(g, p, x) for p in (weight, bias)))


def per_channel(g: Builder, vector: Tensor, x: Tensor) -> Tensor:
    """A value for each channel, shaped to broadcast against `x`."""
    return g.unsqueeze(vector, *range(1, x.rank - 1))


def parameter_dtype(x: Tensor, *parameters: Tensor | None) -> torch.dtype:
    """A half input may come with float32 parameters, and its statistics are then float32 too."""
    return next((p.dtype for p in parameters if p is not None), x.dtype)


def fits_kernel(x: Tensor, eps: float) -> bool:
    """ONNX's own normalizations hold epsilon, and some their statistics, in float32. Not all take an empty input."""
    return x.dtype != torch.float64 and not x.is_empty and isinstance(eps, int | float)


def instance_kernel(g: Builder, x: Tensor, scale: Tensor, shift: Tensor, eps: float) -> Tensor:
    """ONNX Runtime crashes on instances without elements, so those become an empty batch of instances."""
    area, instances = g.count(x, range(2, x.rank)), x
    if not known(area > 0):
        instances = g.reshape(x, [x.shape[0] * g.sizes.min(area, 1), x.shape[1], g.sizes.max(area, 1)])
    return g.reshape(g.op.InstanceNormalization(instances, scale, shift, epsilon=float(eps)), x.shape)


def or_filled(g: Builder, parameter: Tensor | None, size: Sequence[Dim], value: int, dtype: torch.dtype) -> Tensor:
    return g.full(size, value, dtype) if parameter is None else parameter.to(dtype)
