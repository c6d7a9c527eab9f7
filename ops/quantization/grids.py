"""Rounding to a grid with a given scale and zero point.

These are plain arithmetic, not QuantizeLinear and DequantizeLinear. Those have only the ranges of whole dtypes, and
divide by the scale where PyTorch multiplies by its reciprocal, which puts some values a whole step away.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from atenforge.ops import Builder, Tensor, aten, axis, lowers, opmath


class Snapped(NamedTuple):
    value: Tensor
    in_range: Tensor  # Where the value was not clamped, and so has a gradient.


def snap(g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, low: int, high: int) -> Snapped:
    """`(clamp(round(x / scale) + zero_point, low, high) - zero_point) * scale`. The grid broadcasts against `x`."""
    scale, dtype = scale.to(torch.float32), opmath(x.dtype)
    # Through float64, or the runtime's optimizer would turn the product with it back into a division.
    inverse = (1 / scale.to(torch.float64)).to(torch.float32)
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
    return snap(g, x, g.reshape(scale, []), g.reshape(zero_point, []), low, high)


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
    later = range(1, x.rank - axis(dim, x.rank))
    return snap(g, x, g.unsqueeze(scale, *later), g.unsqueeze(zero_point, *later), low, high)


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
    return g.clamp(g.op.Round(zero_point.to(torch.float32)), low, high).to(torch.int64)
