"""The normalizations' gradients, for the input, the weight and the bias. `wanted` says which of the three to give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, Unpromoted, UnsupportedError, aten, axis, lowers, opmath
from atenforge.ops.nn.norm.moments import affine, channel_affine, parameter_dtype, per_channel

Gradients: TypeAlias = list[Tensor | None]


def _through_standardizing(
    g: Builder, gradient: Tensor, standard: Tensor, inverse_std: Tensor, dims: Sequence[int]
) -> Tensor:
    """Standardizing ignores a shift and a stretch of its input, so the gradient loses its parts along those two."""
    shift, stretch = (g.reduce("ReduceMean", x, dims, keepdim=True) for x in (gradient, gradient * standard))
    return (gradient - shift - standard * stretch) * inverse_std


def _chosen(wanted: Sequence[bool], dtype: torch.dtype, of_input: Tensor, *of_parameters: Tensor) -> Gradients:
    gradients = [of_input, *(x.to(dtype) for x in of_parameters)]
    return [gradient if is_wanted else None for gradient, is_wanted in zip(gradients, wanted, strict=True)]


@lowers(aten.native_layer_norm_backward.default)
def layer_norm_backward(
    g: Builder,
    gradient: Tensor,
    x: Tensor,
    shape: Sequence[Dim],
    mean: Tensor,
    inverse_std: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> Gradients:
    wide, outer = opmath(x.dtype), range(x.rank - len(shape))
    kept = [*x.shape[: len(outer)], *[1] * len(shape)]
    gradient, mean, inverse_std = gradient.to(wide), *(g.reshape(t.to(wide), kept) for t in (mean, inverse_std))
    standard = (x.to(wide) - mean) * inverse_std
    inner = range(len(outer), x.rank)
    of_input = _through_standardizing(g, affine(gradient, weight, None), standard, inverse_std, inner).to(x.dtype)
    of_parameters = g.sum(gradient * standard, outer), g.sum(gradient, outer)
    return _chosen(wanted, parameter_dtype(x, weight, bias), of_input, *of_parameters)


@lowers(aten.native_group_norm_backward.default)
def group_norm_backward(
    g: Builder,
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    weight: Tensor | None,
    batch: Dim,
    channels: Dim,
    area: Dim,
    groups: int,
    wanted: Sequence[bool],
) -> Gradients:
    wide, dtype = opmath(x.dtype), parameter_dtype(x, weight, mean)
    grouped = [x.shape[0], groups, x.shape[1] // groups * g.count(x, range(2, x.rank))]
    gradient, mean, inverse_std = gradient.to(wide), *(g.unsqueeze(t.to(wide), 2) for t in (mean, inverse_std))
    standard = (g.reshape(x.to(wide), grouped) - mean) * inverse_std
    weighted = g.reshape(channel_affine(g, gradient, weight, None), grouped)
    of_input = g.reshape(_through_standardizing(g, weighted, standard, inverse_std, [2]), x.shape).to(x.dtype)
    dims = [0, *range(2, x.rank)]
    return _chosen(wanted, dtype, of_input, g.sum(gradient * g.reshape(standard, x.shape), dims), g.sum(gradient, dims))


@lowers(aten.native_batch_norm_backward.default, aten.batch_norm_backward.default)
def batch_norm_backward(
    g: Builder,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    saved_mean: Tensor | None,
    saved_inverse_std: Tensor | None,
    training: bool,
    eps: float,
    wanted: Sequence[bool],
    cudnn_workspace: Tensor | None = None,
) -> Gradients:
    mean, spread = (saved_mean, saved_inverse_std) if training else (running_mean, running_var)
    if mean is None or spread is None:
        raise UnsupportedError("it needs the batch's statistics in training, and the running ones in eval mode")
    wide, dims = opmath(x.dtype), [0, *range(2, x.rank)]
    gradient = gradient.to(wide)
    inverse_std = per_channel(g, spread.to(wide) if training else 1 / g.sqrt(spread.to(wide) + eps), x)
    standard = (x.to(wide) - per_channel(g, mean.to(wide), x)) * inverse_std
    scale = channel_affine(g, g.unsqueeze(inverse_std, 0), weight, None)
    of_input = _through_standardizing(g, gradient, standard, scale, dims) if training else gradient * scale
    of_parameters = g.sum(gradient * standard, dims), g.sum(gradient, dims)
    return _chosen(wanted, parameter_dtype(x, weight, mean), of_input.to(x.dtype), *of_parameters)


@lowers(aten._weight_norm_interface_backward.default, promotion=PROMOTE)
def weight_norm_backward(
    g: Builder, gradient: Tensor, v: Tensor, length: Tensor, norms: Unpromoted, dim: int
) -> tuple[Tensor, Tensor]:
    """The gradients of the direction and of the length. `norms` is float32 beside half precision."""
    norms = norms.to(v.dtype)
    along = g.sum(gradient * v, [i for i in range(v.rank) if i != axis(dim, v.rank)], keepdim=True) / norms
    return (gradient - v * (along / norms)) * (length / norms), g.reshape(along, length.shape)
