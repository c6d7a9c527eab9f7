"""Batch and instance normalization, with their running statistics."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from atenforge.ops import Builder, Dim, Mutating, Tensor, UnsupportedError, aten, known, lowers, opmath
from atenforge.ops.nn.norm.moments import (
    channel_affine,
    fits_kernel,
    instance_kernel,
    or_filled,
    parameter_dtype,
    per_channel,
    standardize,
)


class Normalized(NamedTuple):
    """A batch norm's result, the statistics that it saves for the backward pass, and the new running ones."""

    output: Tensor
    mean: Tensor
    inverse_std: Tensor
    running_mean: Tensor | None
    running_var: Tensor | None


def _with_fixed_statistics(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    var: Tensor | None,
    eps: float,
) -> Tensor:
    if mean is None or var is None:
        raise UnsupportedError("in eval mode it needs a running mean and variance")
    if fits_kernel(x, eps):
        dtype = mean.dtype
        scale, shift = or_filled(g, weight, mean.shape, 1, dtype), or_filled(g, bias, mean.shape, 0, dtype)
        return g.op.BatchNormalization(x.to(dtype), scale, shift, mean, var, epsilon=float(eps)).to(x.dtype)
    wide, mean, var = (t.to(opmath(x.dtype)) for t in (x, mean, var))
    standard = (wide - per_channel(g, mean, x)) / per_channel(g, g.sqrt(var + eps), x)
    return channel_affine(g, standard, weight, bias).to(x.dtype)


def _blend(g: Builder, running: Tensor | None, observed: Tensor, momentum: float, count: Dim) -> Tensor | None:
    """A running statistic, after one that was observed over `count` elements."""
    if running is None:
        return None
    blended = (observed * momentum + running.to(observed.dtype) * (1 - momentum)).to(running.dtype)
    return blended if known(count > 0) else g.where(count > 0, blended, running)


def _unbiased(variance: Tensor, count: Dim) -> Tensor:
    return variance * count / (count - 1)


def _updating(result: Any, **statistics: Tensor | None) -> Mutating:
    return Mutating(result, {name: value for name, value in statistics.items() if value is not None})


@lowers(aten._native_batch_norm_legit_functional.default)
def batch_norm_functional(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Normalized:
    saved = parameter_dtype(x, weight, bias, running_mean, running_var)
    if not training:
        output = _with_fixed_statistics(g, x, weight, bias, running_mean, running_var, eps)
        nothing = g.tensor([], saved)
        return Normalized(output, nothing, nothing, running_mean, running_var)
    dims = [0, *range(2, x.rank)]
    standard, *moments = standardize(g, x, dims, eps)
    mean, variance, inverse_std = (g.squeeze(moment, *dims) for moment in moments)
    count = g.count(x, dims)
    return Normalized(
        channel_affine(g, standard, weight, bias).to(x.dtype),
        mean.to(saved),
        inverse_std.to(saved),
        _blend(g, running_mean, mean, momentum, count),
        _blend(g, running_var, _unbiased(variance, count), momentum, count),
    )


@lowers(aten.native_batch_norm.default, aten._native_batch_norm_legit.default)
def native_batch_norm(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Mutating:
    result = batch_norm_functional(g, x, weight, bias, running_mean, running_var, training, momentum, eps)
    statistics = {"running_mean": result.running_mean, "running_var": result.running_var} if training else {}
    return _updating(result[:3], **statistics)


@lowers(aten.batch_norm.default)
def batch_norm(g: Builder, *arguments: Any) -> Mutating:
    *native_arguments, _cudnn_enabled = arguments
    native = native_batch_norm(g, *native_arguments)
    return Mutating(native.result[0], native.writes)


@lowers(aten._native_batch_norm_legit.no_stats)
def batch_norm_without_statistics(
    g: Builder, x: Tensor, weight: Tensor | None, bias: Tensor | None, training: bool, momentum: float, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    return native_batch_norm(g, x, weight, bias, None, None, training, momentum, eps).result


@lowers(aten._native_batch_norm_legit_no_training.default)
def batch_norm_in_eval(g: Builder, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    x, weight, bias, mean, var, momentum, eps = arguments
    return native_batch_norm(g, x, weight, bias, mean, var, False, momentum, eps).result


def _reserve(g: Builder) -> Tensor:
    """cuDNN's workspace, which is empty on every other backend."""
    return g.tensor([], torch.uint8)


@lowers(aten._batch_norm_no_update.default)
def batch_norm_no_update(g: Builder, *arguments: Any) -> tuple[Tensor, ...]:
    return (*batch_norm_in_eval(g, *arguments), _reserve(g))


@lowers(aten._batch_norm_with_update.default)
def batch_norm_with_update(g: Builder, *arguments: Any) -> Mutating:
    x, weight, bias, mean, var, momentum, eps = arguments
    native = native_batch_norm(g, x, weight, bias, mean, var, True, momentum, eps)
    return Mutating((*native.result, _reserve(g)), native.writes)


@lowers(aten._batch_norm_with_update_functional.default)
def batch_norm_with_update_functional(g: Builder, *arguments: Any) -> tuple[Tensor | None, ...]:
    x, weight, bias, mean, var, momentum, eps = arguments
    result = batch_norm_functional(g, x, weight, bias, mean, var, True, momentum, eps)
    return (*result[:3], _reserve(g), *result[3:])


@lowers(aten.instance_norm.default)
def instance_norm(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor | Mutating:
    if not use_input_stats:
        return _with_fixed_statistics(g, x, weight, bias, running_mean, running_var, eps)
    if running_mean is None and running_var is None and x.rank > 2 and fits_kernel(x, eps):
        dtype, channels = parameter_dtype(x, weight, bias), x.shape[1:2]
        scale, shift = or_filled(g, weight, channels, 1, dtype), or_filled(g, bias, channels, 0, dtype)
        return instance_kernel(g, x.to(dtype), scale, shift, eps).to(x.dtype)
    dims = list(range(2, x.rank))
    standard, mean, variance, _ = standardize(g, x, dims, eps)
    count = g.count(x, dims)
    mean, variance = (g.mean(moment, [0, *dims]) for moment in (mean, _unbiased(variance, count)))
    running_mean = _blend(g, running_mean, mean, momentum, count)
    running_var = _blend(g, running_var, variance, momentum, count)
    output = channel_affine(g, standard, weight, bias).to(x.dtype)
    return _updating(output, running_mean=running_mean, running_var=running_var)
