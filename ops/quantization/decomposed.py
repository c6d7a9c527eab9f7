"""The `quantized_decomposed` ops, in which pt2e writes a quantized model with ordinary tensors of integers."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Tensor, axis, lowers, opmath, same
from atenforge.ops.quantization import ranges
from atenforge.ops.quantization.levels import Grid, centred, dequantize, quantize, reciprocal, reshaped

_BYTE = (-128, 127)


def _ops(*names: str) -> list[str]:
    """They exist only once a quantizer has been imported."""
    return [f"quantized_decomposed::{name}" for name in names]


def _limits(g: Builder, *limits: Tensor | Dim) -> list[Dim]:
    return [g.size_from(limit) if isinstance(limit, Tensor) else limit for limit in limits]


@lowers(*_ops("quantize_per_tensor", "quantize_per_tensor.tensor", "quantize_per_tensor.tensor2"))
def quantize_per_tensor(
    g: Builder,
    x: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    low: Tensor | Dim,
    high: Tensor | Dim,
    dtype: torch.dtype,
) -> Tensor:
    return quantize(g, x, Grid.of(g, scale, zero_point), dtype, _limits(g, low, high))


@lowers(*_ops("dequantize_per_tensor", "dequantize_per_tensor.tensor", "dequantize_per_tensor.tensor2"))
def dequantize_per_tensor(
    g: Builder,
    levels: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    low: Tensor | Dim,
    high: Tensor | Dim,
    dtype: torch.dtype,
    *,
    out_dtype: torch.dtype | None,
) -> Tensor:
    if out_dtype == torch.float64:  # ONNX dequantizes in float32 at most.
        step, zero = (g.reshape(g.tensor(x, out_dtype), []) for x in (scale, zero_point))
        return (levels.to(out_dtype) - zero) * step
    return dequantize(g, levels, Grid.of(g, scale, zero_point), _limits(g, low, high)).to(out_dtype)


@lowers(*_ops("quantize_per_channel"))
def quantize_per_channel(
    g: Builder, x: Tensor, scales: Tensor, zero_points: Tensor, dim: int, low: int, high: int, dtype: torch.dtype
) -> Tensor:
    working = torch.promote_types(torch.float32, scales.dtype)
    return quantize(g, x, _along(x, scales, zero_points, dim), dtype, (low, high), working)


@lowers(*_ops("dequantize_per_channel"))
def dequantize_per_channel(
    g: Builder,
    levels: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    dim: int,
    low: int,
    high: int,
    dtype: torch.dtype,
    *,
    out_dtype: torch.dtype | None,
) -> Tensor:
    return dequantize(g, levels, _along(levels, scales, zero_points, dim), (low, high)).to(out_dtype)


def _along(x: Tensor, scales: Tensor, zero_points: Tensor | None, dim: int) -> Grid:
    zero_points = centred(scales) if zero_points is None else zero_points
    if same(scales.numel, 1):
        return Grid.of(x.g, scales, zero_points)
    return Grid(reshaped(scales, [scales.numel]), reshaped(zero_points, [scales.numel]), axis(dim, x.rank))


@lowers(*_ops("quantize_per_token"))
def quantize_per_token(
    g: Builder, x: Tensor, scales: Tensor, zero_points: Tensor, low: int, high: int, dtype: torch.dtype
) -> Tensor:
    """Here the zero point goes in before the rounding."""
    working = torch.promote_types(x.dtype, scales.dtype)
    scaled = x.to(working) * reciprocal(scales).to(working)
    working = torch.promote_types(working, zero_points.dtype)
    return g.clamp(g.op.Round(scaled.to(working) + zero_points.to(working)), low, high).to(dtype)


@lowers(*_ops("dequantize_per_token"))
def dequantize_per_token(
    g: Builder,
    levels: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    low: int,
    high: int,
    dtype: torch.dtype,
    out_dtype: torch.dtype,
) -> Tensor:
    working = torch.float64 if out_dtype == torch.float64 else torch.float32
    return ((levels.to(working) - zero_points.to(working)) * scales.to(working)).to(out_dtype)


@lowers(*_ops("quantize_per_channel_group"))
def quantize_per_group(
    g: Builder, x: Tensor, scales: Tensor, zero_points: Tensor, low: int, high: int, dtype: torch.dtype, group: int
) -> Tensor:
    groups, scales, zero_points = _in_groups(x, scales, zero_points).aligned(x)
    return g.reshape(quantize_per_token(g, groups, scales, zero_points, low, high, dtype), x.shape)


@lowers(*_ops("dequantize_per_channel_group"))
def dequantize_per_group(
    g: Builder,
    levels: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    low: int,
    high: int,
    dtype: torch.dtype,
    group: int,
    out_dtype: torch.dtype,
) -> Tensor:
    grid = _in_groups(levels, scales, centred(scales) if zero_points is None else zero_points)
    values = dequantize(g, levels, grid, (low, high))
    return values.to(torch.promote_types(scales.dtype, grid.zero_point.dtype)).to(out_dtype)


def _in_groups(x: Tensor, scales: Tensor, zero_points: Tensor) -> Grid:
    """The number of scales says how large a group is: the op takes any larger size for a whole row."""
    shape = [x.shape[0], scales.numel // x.shape[0]]
    return Grid(reshaped(scales, shape), reshaped(zero_points, shape), 1, int(x.shape[1] // shape[1]))


@lowers(*_ops("choose_qparams.tensor"))
def choose_grid(g: Builder, x: Tensor, low: int, high: int, eps: float, dtype: torch.dtype) -> list[Tensor]:
    least, greatest = ranges.with_zero(g, x)
    scale = g.maximum(((greatest - least) / float(high - low)).to(torch.float32), eps)
    zero_point = g.clamp(low - g.op.Round(least.to(torch.float32) / scale), low, high)
    return _as_results(g, scale, zero_point.to(torch.int32 if dtype.is_floating_point else dtype))


@lowers(*_ops("choose_qparams_symmetric.tensor"))
def choose_symmetric_grid(g: Builder, x: Tensor, low: int, high: int, eps: float, dtype: torch.dtype) -> list[Tensor]:
    least, greatest = ranges.with_zero(g, x)
    scale = g.maximum((g.maximum(-least, greatest) / ((high - low) / 2)).to(torch.float32), eps)
    return _as_results(g, scale, g.tensor(128 if dtype == torch.uint8 else 0))


def _as_results(g: Builder, scale: Tensor, zero_point: Tensor) -> list[Tensor]:
    return [g.reshape(scale.to(torch.float64), [1]), g.reshape(zero_point.to(torch.int64), [1])]


@lowers(*_ops("choose_qparams_per_token"))
def choose_grid_per_token(g: Builder, x: Tensor, dtype: torch.dtype) -> list[Tensor]:
    least, greatest = ranges.with_zero(g, x, [-1], keepdim=True)
    largest = g.maximum(-least, greatest).to(opmath(x.dtype) if x.dtype == torch.float16 else x.dtype)
    scales = g.maximum(largest, 1e-5) / float(_BYTE[1])
    return [scales, g.full(scales.shape, 0, scales.dtype)]


@lowers(*_ops("choose_qparams_per_token_asymmetric"))
def choose_asymmetric_grid_per_token(g: Builder, x: Tensor, dtype: torch.dtype) -> list[Tensor]:
    (low, high), (least, greatest) = _BYTE, ranges.with_zero(g, x, [-1], keepdim=True)
    scales = g.maximum((greatest - least) / float(high - low), torch.finfo(torch.float32).eps)
    below, above = least / scales, greatest / scales
    zero_points = g.where((low + below) + (high + above) > 0, low - below, high - above)
    return [scales.to(torch.float64), g.op.Round(g.clamp(zero_points, low, high)).to(torch.int64)]


@lowers(*_ops("convert_element_type.no_fuse"))
def convert(g: Builder, x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype)
