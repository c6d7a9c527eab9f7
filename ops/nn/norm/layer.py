"""Normalizations within one example: layer, RMS and group norm."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, known, lowers, opmath
from atenforge.ops.core.arguments import reject_if, shapes_differ
from atenforge.ops.nn.norm.moments import (
    affine,
    channel_affine,
    fits_kernel,
    instance_kernel,
    or_filled,
    parameter_dtype,
    standardize,
)


def _trailing(x: Tensor, shape: Sequence[Dim]) -> range:
    return range(x.rank - len(shape), x.rank)


def _check_shape(x: Tensor, shape: Sequence[Dim], *parameters: Tensor | None) -> None:
    reject_if(not shape, "a normalized_shape without dims")
    reject_if(shapes_differ(x.shape[-len(shape) :], shape), "an input whose shape does not end in normalized_shape")
    reject_if(
        any(p is not None and shapes_differ(p.shape, shape) for p in parameters),
        "a weight or bias whose shape is not normalized_shape",
    )


@lowers(aten.layer_norm.default)
def layer_norm(
    g: Builder,
    x: Tensor,
    shape: Sequence[Dim],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    cudnn_enabled: bool = True,
) -> Tensor:
    _check_shape(x, shape, weight, bias)
    if not fits_kernel(x, eps):
        return affine(standardize(g, x, _trailing(x, shape), eps).value, weight, bias).to(x.dtype)
    dtype = parameter_dtype(x, weight, bias)
    scale = or_filled(g, weight, x.shape[-len(shape) :], 1, dtype)
    parameters = [scale] if bias is None else [scale, bias]
    return _kernel(g, "LayerNormalization", x.to(dtype), shape, parameters, eps).to(x.dtype)


def _kernel(g: Builder, op: str, x: Tensor, shape: Sequence[Dim], parameters: list[Tensor], eps: float) -> Tensor:
    """ONNX Runtime takes no rows, but not rows without elements. So those become no rows of one element."""
    width = g.count(x, _trailing(x, shape))
    if known(width > 0) or known(math.prod(shape) > 0):
        return getattr(g.op, op)(x, *parameters, axis=-len(shape), epsilon=float(eps))
    filled = g.sizes.max(width, 1)
    rows = g.reshape(x, [x.numel // filled, filled])
    parameters = [g.pad(g.flatten(p), {0: (0, filled - width)}) for p in parameters]
    return g.reshape(getattr(g.op, op)(rows, *parameters, axis=-1, epsilon=float(eps)), x.shape)


@lowers(aten.native_layer_norm.default)
def native_layer_norm(
    g: Builder, x: Tensor, shape: Sequence[Dim], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The statistics are computed apart, so that the usual graph, which reads neither, is left with one node."""
    _, mean, _, inverse_std = standardize(g, x, _trailing(x, shape), eps)
    saved = parameter_dtype(x, weight, bias)
    return layer_norm(g, x, shape, weight, bias, eps), mean.to(saved), inverse_std.to(saved)


@lowers(aten.rms_norm.default)
def rms_norm(g: Builder, x: Tensor, shape: Sequence[Dim], weight: Tensor | None, eps: float | None) -> Tensor:
    _check_shape(x, shape, weight)
    eps = torch.finfo(opmath(x.dtype)).eps if eps is None else eps
    wide = x.to(opmath(x.dtype))
    if g.runs("RMSNormalization", wide.dtype) and fits_kernel(x, eps):
        source = x if parameter_dtype(x, weight) == x.dtype else wide
        scale = or_filled(g, weight, x.shape[-len(shape) :], 1, source.dtype)
        return _kernel(g, "RMSNormalization", source, shape, [scale], eps).to(x.dtype)
    # In this order of operations, ONNX Runtime fuses it into one node.
    mean_square = g.reduce("ReduceMean", wide * wide if x.is_complex else wide**2, _trailing(x, shape), keepdim=True)
    return affine(wide / g.sqrt(mean_square + eps), weight, None).to(x.dtype)


@lowers(aten.group_norm.default)
def group_norm(
    g: Builder,
    x: Tensor,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    cudnn_enabled: bool = True,
) -> Tensor:
    """ONNX's GroupNormalization changed its meaning at opset 21, and runtimes only expand it into small ops."""
    grouped = _grouped(g, x if weight is None and bias is None else x.to(opmath(x.dtype)), groups)
    if fits_kernel(x, eps):
        ones, zeros = (g.full([groups], value, grouped.dtype) for value in (1, 0))
        standard = instance_kernel(g, grouped, ones, zeros, eps)
    else:
        standard = standardize(g, grouped, [2], eps).value
    return channel_affine(g, g.reshape(standard, x.shape), weight, bias).to(x.dtype)


def _grouped(g: Builder, x: Tensor, groups: int) -> Tensor:
    return g.reshape(x, [x.shape[0], groups, x.shape[1] // groups * g.count(x, range(2, x.rank))])


@lowers(aten.native_group_norm.default)
def native_group_norm(
    g: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: Dim,
    channels: Dim,
    area: Dim,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    _, mean, _, inverse_std = standardize(g, _grouped(g, x, groups), [2], eps)
    saved = parameter_dtype(x, weight, bias)
    output = group_norm(g, x, groups, weight, bias, eps)
    return output, g.squeeze(mean, 2).to(saved), g.squeeze(inverse_std, 2).to(saved)
