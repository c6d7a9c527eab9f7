"""A tensor of the dtype quint8, qint8 or qint32, held as its levels and their grid."""

from __future__ import annotations

import dataclasses
import hashlib

import torch

from atenforge.ops import Builder, Scalar, Tensor, UnsupportedError, aten, axis, lowers
from atenforge.ops.core.compounds import Compound
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.torch_behaviour import adds_zero_point_before_rounding
from atenforge.ops.quantization.levels import Grid, converted, dequantize, follows_layer, quantize, reciprocal

LEVEL_DTYPES = {torch.quint8: torch.uint8, torch.qint8: torch.int8, torch.qint32: torch.int32}
_QUANTIZED_DTYPES = {level: quantized for quantized, level in LEVEL_DTYPES.items()}


class Quantized(Compound):
    kind, to_ordinary = "quantized", "dequantize"

    def __init__(self, levels: Tensor, grid: Grid) -> None:
        super().__init__(levels.g, _QUANTIZED_DTYPES[levels.dtype], levels.shape)
        self.levels, self.grid = levels, grid

    @staticmethod
    def of(x: Tensor, grid: Grid, dtype: torch.dtype) -> Quantized:
        """`x`, rounded to the grid. `dtype` is a quantized one."""
        rounding = dataclasses.replace(grid, scale=converted(grid.scale, torch.float32))
        return Quantized(quantize(x.g, x, rounding, _level_dtype(dtype)), grid)

    @classmethod
    def load(cls, g: Builder, tensor: torch.Tensor, name: str | None) -> Quantized | None:
        if not tensor.is_quantized:
            return None
        _level_dtype(tensor.dtype)
        return Quantized(stored_once(g, tensor.int_repr(), name), stored_grid(g, tensor))

    def values(self) -> Tensor:
        return dequantize(self.g, self.levels, self.grid)

    def on(self, x: Tensor, scale: Scalar | Tensor, zero_point: Scalar | Tensor) -> Quantized:
        """A result of an op on this tensor: it has this dtype, and a grid of its own."""
        return Quantized.of(x, Grid.of(self.g, scale, zero_point), self.dtype)

    def only_grid(self) -> Grid:
        if self.grid.axis is not None:
            raise UnsupportedError("it is not supported on a tensor that is quantized per channel")
        return self.grid


def _level_dtype(dtype: torch.dtype) -> torch.dtype:
    if dtype not in LEVEL_DTYPES:
        raise UnsupportedError(f"tensors of {dtype_name(dtype)} are not supported")
    return LEVEL_DTYPES[dtype]


def stored_grid(g: Builder, tensor: torch.Tensor) -> Grid:
    if tensor.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        return Grid.of(g, tensor.q_scale(), tensor.q_zero_point())
    scales, zero_points = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
    return Grid(stored_once(g, scales), stored_once(g, zero_points), tensor.q_per_channel_axis())


def stored_once(g: Builder, tensor: torch.Tensor, name: str | None = None) -> Tensor:
    """Unpacking a layer's weight makes a new copy at each call, and the file should hold one."""
    tensor = tensor.contiguous()
    key = (
        "unpacked",
        tensor.dtype,
        tensor.shape,
        hashlib.blake2b(tensor.numpy().data).digest() if tensor.numel() else 0,
    )
    if key not in g.main.memo:
        g.main.memo[key] = g.constant(tensor, name)
    constant: Tensor = g.main.memo[key]
    return constant


@lowers(aten.quantize_per_tensor.default, aten.quantize_per_tensor.tensor_qparams)
def quantize_per_tensor(
    g: Builder, x: Tensor, scale: Tensor | float, zero_point: Tensor | int, dtype: torch.dtype
) -> Quantized:
    grid = Grid.of(g, scale, zero_point)
    adds_first = dtype in (torch.quint8, torch.qint8) and adds_zero_point_before_rounding()
    if not adds_first or x.constant is not None or follows_layer(x):
        return Quantized.of(x, grid, dtype)
    level = x * reciprocal(grid.scale.to(torch.float32)) + grid.zero_point.to(torch.float32)
    return Quantized(quantize(g, level, Grid.of(g, 1.0, 0), LEVEL_DTYPES[dtype]), grid)


@lowers(aten.quantize_per_channel.default)
def quantize_per_channel(
    g: Builder, x: Tensor, scales: Tensor, zero_points: Tensor, dim: int, dtype: torch.dtype
) -> Quantized:
    if zero_points.is_floating:
        raise UnsupportedError("its zero points must be integers")
    return Quantized.of(x, Grid(scales, zero_points, axis(dim, x.rank)), dtype)


@lowers(aten._make_per_tensor_quantized_tensor.default)
def from_levels(g: Builder, levels: Tensor, scale: float, zero_point: int) -> Quantized:
    return Quantized(levels, Grid.of(g, scale, zero_point))


@lowers(aten.dequantize.self)
def to_values(g: Builder, x: Tensor) -> Tensor:
    return x.values() if isinstance(x, Quantized) else x.to(torch.float32)


@lowers(aten.int_repr.default)
def to_levels(g: Builder, x: Quantized) -> Tensor:
    return x.levels


@lowers(aten.q_scale.default)
def scale_of(g: Builder, x: Quantized) -> Scalar:
    return g.item(x.only_grid().scale)


@lowers(aten.q_zero_point.default)
def zero_point_of(g: Builder, x: Quantized) -> Scalar:
    return g.item(x.only_grid().zero_point)
