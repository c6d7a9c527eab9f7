"""Rounding to a grid with a given scale and zero point.

A stored grid of up to 256 levels becomes a QuantizeLinear and a DequantizeLinear, so that a model that was trained
with it runs on integers. Any other is plain arithmetic.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch

from atenforge.ops import Builder, Tensor, aten, axis, lowers, opmath
from atenforge.ops.quantization.levels import (
    BYTES,
    Grid,
    converted,
    dequantize,
    follows_layer,
    quantize,
    reciprocal,
    whole_range,
)


class Snapped(NamedTuple):
    value: Tensor
    in_range: Tensor  # Where the value was not clamped, and so has a gradient.


def snap(g: Builder, x: Tensor, grid: Grid, low: int, high: int) -> Snapped:
    """`(clamp(round(x / scale) + zero_point, low, high) - zero_point) * scale`."""
    snapped = _by_arithmetic(g, *grid.aligned(x), low, high)
    if x.dtype != torch.float32 or not grid.is_stored or grid.zero_point.is_floating:
        return snapped
    dtype = next((t for t in BYTES[::-1] if whole_range(t)[0] <= low and high <= whole_range(t)[1]), None)
    if dtype is None:
        return snapped
    if x.constant is None and not follows_layer(x):  # ONNX leaves the level of NaN open.
        x = g.where(g.isnan(x), -math.inf, x)
    grid = Grid(converted(grid.scale, torch.float32), grid.zero_point, grid.axis)
    return snapped._replace(value=dequantize(g, quantize(g, x, grid, dtype, (low, high)), grid, (low, high)))


def _by_arithmetic(g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, low: int, high: int) -> Snapped:
    scale, dtype = scale.to(torch.float32), opmath(x.dtype)
    inverse = reciprocal(scale)
    offset = zero_point.to(dtype)
    if zero_point.is_floating:
        # This one goes in before the rounding, by a fused multiply-add whose result is a float32.
        exact = x.to(torch.float64) * inverse.to(torch.float64) + zero_point.to(torch.float64)
        level = g.op.Round(exact.to(torch.float32)).to(dtype)
    else:
        level = g.op.Round(x.to(dtype) * inverse.to(dtype)) + offset
    clamped = g.where(level >= low, g.minimum(level, high), low)  # NaN goes to the lowest level.
    value = (clamped - offset) * scale.to(dtype)
    return Snapped(value.to(x.dtype), (level >= low) & (level <= high))


def unless_off(g: Builder, switch: Tensor, snapped: Snapped, x: Tensor) -> Snapped:
    """`x` as it is where the one-element `switch` is 0."""
    value, in_range = g.cond(switch != 0, lambda: snapped, lambda: [x, g.full(x.shape, True, torch.bool)])
    return Snapped(value, in_range)


@lowers(aten.fake_quantize_per_tensor_affine_cachemask.default)
def per_tensor_with_mask(
    g: Builder, x: Tensor, scale: Tensor | float, zero_point: Tensor | int, low: int, high: int
) -> Snapped:
    scale, zero_point = g.tensor(scale, torch.float32), g.tensor(zero_point, torch.int64)
    snapped = snap(g, x, Grid.of(g, scale, zero_point), low, high)
    if x.dtype == torch.float64:  # Unlike the kernel for channels, this one multiplies by the scale in float32.
        return snapped._replace(value=snapped.value.to(torch.float32).to(x.dtype))
    return snapped


@lowers(aten.fake_quantize_per_tensor_affine.default, aten.fake_quantize_per_tensor_affine.tensor_qparams)
def per_tensor(g: Builder, x: Tensor, scale: Tensor | float, zero_point: Tensor | int, low: int, high: int) -> Tensor:
    return per_tensor_with_mask(g, x, scale, zero_point, low, high).value


@lowers(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default)
def per_tensor_if_enabled(
    g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, enabled: Tensor, low: int, high: int
) -> Snapped:
    return unless_off(g, enabled, per_tensor_with_mask(g, x, scale, zero_point, low, high), x)


@lowers(aten.fake_quantize_per_channel_affine_cachemask.default)
def per_channel_with_mask(
    g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, dim: int, low: int, high: int
) -> Snapped:
    return snap(g, x, Grid(scale, zero_point, axis(dim, x.rank)), low, high)


@lowers(aten.fake_quantize_per_channel_affine.default)
def per_channel(g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, dim: int, low: int, high: int) -> Tensor:
    return per_channel_with_mask(g, x, scale, zero_point, dim, low, high).value


@lowers(aten._fake_quantize_learnable_per_tensor_affine.default)
def learnable_per_tensor(
    g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, low: int, high: int, gradient_factor: float
) -> Tensor:
    return per_tensor(g, x, g.select(scale, 0, 0), _nearest_level(g, g.select(zero_point, 0, 0), low, high), low, high)


@lowers(aten._fake_quantize_learnable_per_channel_affine.default)
def learnable_per_channel(
    g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, dim: int, low: int, high: int, gradient_factor: float
) -> Tensor:
    return per_channel(g, x, scale, _nearest_level(g, zero_point, low, high), dim, low, high)


def _nearest_level(g: Builder, zero_point: Tensor, low: int, high: int) -> Tensor:
    """A zero point that is learned is a float, and may have left the grid."""
    if zero_point.constant is not None:
        return g.constant(zero_point.constant.float().round().clamp(low, high).long())
    return g.clamp(g.op.Round(zero_point.to(torch.float32)), low, high).to(torch.int64)
