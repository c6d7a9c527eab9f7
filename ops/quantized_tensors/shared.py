"""The ops of ordinary tensors that take quantized ones too. Each is its usual lowering, on levels or values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from atenforge.ops import Builder, OpenList, Scalar, Tensor, UnsupportedError, lowers
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.core.torch_behaviour import adds_zero_point_before_rounding
from atenforge.ops.quantization.levels import Grid, whole_range
from atenforge.ops.quantized_tensors.tensors import Quantized

# These move or pick elements.
_ON_LEVELS = """_unsafe_view _upsample_nearest_exact2d.vec channel_shuffle chunk expand flatten.using_ints flip
    index.Tensor index_select max max_pool1d max_pool2d max_pool3d min narrow permute pixel_shuffle repeat reshape
    select.int slice.Tensor split.Tensor split_with_sizes squeeze squeeze.dim squeeze.dims t transpose.int unbind.int
    unflatten.int unsqueeze upsample_nearest1d.vec upsample_nearest2d upsample_nearest2d.vec upsample_nearest3d.vec
    view"""
# These take weighted means, and keep the grid.
_POOLING = "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d avg_pool2d avg_pool3d"
_AVERAGING = "mean mean.dim upsample_bilinear2d upsample_bilinear2d.vec"
_KEEPING_GRID = "gelu leaky_relu pad threshold"
_COMPARING = " ".join(f"{name}.Scalar {name}.Tensor" for name in ("eq", "ne", "lt", "le", "gt", "ge"))
# The least value and the width of the range of results, which the grid spans.
_BOUNDED = {"sigmoid": (0, 1), "hardsigmoid": (0, 1), "tanh": (-1, 2)}

Lowering = Callable[..., Any]


def _for_each(names: str) -> Callable[[Lowering], Lowering]:
    """Registers `function(overload, g, *arguments)`."""

    def register(function: Lowering) -> Lowering:
        for name in names.split():
            Quantized.lowers(f"aten::{name}")(functools.partial(function, f"aten::{name}"))
        return function

    return register


@_for_each(_ON_LEVELS)
def _on_levels(op: str, g: Builder, x: Quantized, *args: Any, **kwargs: Any) -> Any:
    grid, result = x.only_grid(), lowering_of(op)(g, x.levels, *args, **kwargs)
    if isinstance(result, OpenList):
        return OpenList(result.length, lambda count: [Quantized(part, grid) for part in result.take(count)])
    return Quantized(result, grid) if isinstance(result, Tensor) else [Quantized(part, grid) for part in result]


@_for_each(f"{_POOLING} {_AVERAGING}")
def _averaged(op: str, g: Builder, x: Quantized, *args: Any, **kwargs: Any) -> Quantized:
    """In units of a step, where the many means that lie halfway between two levels are exact."""
    # Whether the kernel rounds with or without the zero point decides where such a mean goes.
    is_centred = "pool" in op or ("bilinear" in op and not adds_zero_point_before_rounding())
    zero_point = x.only_grid().zero_point
    steps = Grid.of(g, 1.0, zero_point if is_centred else 0)
    values = Quantized(x.levels, steps).values()
    if "pool" not in op:
        # Between DequantizeLinear and QuantizeLinear, ONNX Runtime 1.20 would resize the integers, and truncate.
        values = x.levels.to(torch.float32) - (zero_point.to(torch.float32) if is_centred else 0)
    mean = lowering_of(op)(g, values, *args, **kwargs)
    if "pool" in op and g.target.device != "cpu":
        # PyTorch's pools round with it, as does the kernel that these nodes are fused into, but only on the CPU.
        mean, steps = mean + zero_point.to(torch.float32), Grid.of(g, 1.0, 0)
    return Quantized(Quantized.of(mean, steps, x.dtype).levels, x.grid)


@_for_each(_KEEPING_GRID)
def _on_values(op: str, g: Builder, x: Quantized, *args: Any, **kwargs: Any) -> Quantized:
    return Quantized.of(lowering_of(op)(g, x.values(), *args, **kwargs), x.only_grid(), x.dtype)


@_for_each(_COMPARING)
def _compared(op: str, g: Builder, *operands: Any) -> Any:
    return lowering_of(op)(g, *(x.values() if isinstance(x, Quantized) else x for x in operands))


@_for_each(" ".join(_BOUNDED))
def _bounded(op: str, g: Builder, x: Quantized) -> Quantized:
    (least, width), (low, high) = _BOUNDED[op.removeprefix("aten::")], whole_range(x.levels.dtype)
    if x.dtype == torch.qint32:
        raise UnsupportedError("it is not supported for qint32")
    scale = width / (high - low + 1)
    return x.on(lowering_of(op)(g, x.values()), scale, low - round(least / scale))


@Quantized.lowers("aten::clamp", "aten::hardtanh")
@lowers("quantized::clamp")
def clamp(g: Builder, x: Quantized, low: Scalar | None, high: Scalar | None) -> Quantized:
    grid = x.only_grid()
    bounds = [
        g.tensor(end, x.levels.dtype)
        if bound is None
        else Quantized.of(g.tensor(bound, torch.float32), grid, x.dtype).levels
        for bound, end in zip((low, high), whole_range(x.levels.dtype), strict=True)
    ]
    return Quantized(g.op.Clip(x.levels, *bounds), grid)


@Quantized.lowers("aten::relu")
def relu(g: Builder, x: Quantized) -> Quantized:
    return clamp(g, x, 0.0, None)


@Quantized.lowers("aten::relu6")
def relu6(g: Builder, x: Quantized) -> Quantized:
    return clamp(g, x, 0.0, 6.0)


@Quantized.lowers("aten::cat")
def cat(g: Builder, tensors: list[Quantized], dim: int) -> Quantized:
    """On the grid of the first."""
    return joined(g, tensors, dim, tensors[0].only_grid())


@Quantized.lowers("aten::stack")
def stack(g: Builder, tensors: list[Quantized], dim: int) -> Quantized:
    return cat(g, [Quantized(g.unsqueeze(x.levels, dim), x.only_grid()) for x in tensors], dim)


def joined(g: Builder, tensors: list[Quantized], dim: int, grid: Grid) -> Quantized:
    if all(x.grid.scale is grid.scale and x.grid.zero_point is grid.zero_point for x in tensors):
        return Quantized(g.cat([x.levels for x in tensors], dim), grid)
    return Quantized.of(g.cat([x.values() for x in tensors], dim), grid, tensors[0].dtype)
