"""Linear layers and convolutions, whose weights PyTorch keeps packed for its kernels in an opaque object."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.ops import Builder, Tensor, aten, lowers
from atenforge.ops.core.compounds import stored
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.quantization.levels import Grid, whole_range
from atenforge.ops.quantized_tensors.functions import with_relu
from atenforge.ops.quantized_tensors.tensors import LEVEL_DTYPES, Quantized, stored_once

# PyTorch chooses no smaller scale, since that would be subnormal in float16.
_LEAST_SCALE = 6.1e-5
# Its scale for a range that holds nothing but zero.
_ARBITRARY_SCALE = 0.1


def unpacked(g: Builder, weight: torch.Tensor, bias: torch.Tensor | None) -> tuple[Tensor, Tensor | None]:
    """A packed layer's weight and bias as float32 values."""
    if weight.is_quantized:
        levels = stored(g, weight)
        assert isinstance(levels, Quantized)
        values = levels.values()
    else:
        values = stored_once(g, weight.half()).to(torch.float32)
    return values, None if bias is None or not bias.numel() else g.constant(bias)


def _linear(g: Builder, x: Tensor, packed: Any) -> Tensor:
    result: Tensor = lowering_of(aten.linear.default)(g, x, *unpacked(g, *torch.ops.quantized.linear_unpack(packed)))
    return result


@with_relu("linear", "linear_relu")
def linear(g: Builder, x: Quantized, packed: Any, scale: float, zero_point: int) -> Quantized:
    return x.on(_linear(g, x.values(), packed), scale, zero_point)


@lowers(aten.quantize_per_tensor_dynamic.default)
def on_own_grid(g: Builder, x: Tensor, dtype: torch.dtype, reduce_range: bool) -> Tensor:
    """On the finest grid that spans its values and holds 0. `reduce_range` halves the levels, but not for QNNPACK."""
    if dtype == torch.float16:
        return x.to(dtype)
    low, high = whole_range(LEVEL_DTYPES[dtype])
    if reduce_range and torch.backends.quantized.engine != "qnnpack":
        low, high = low // 2, high // 2
    # In float64, as in PyTorch: a range that is even about 0 puts the zero point halfway, and the last bit decides.
    least = g.minimum(g.reduce("ReduceMin", x), 0).to(torch.float64)
    step = (g.maximum(g.reduce("ReduceMax", x), 0).to(torch.float64) - least) / float(high - low)
    has_range = step > 0
    step = g.where(has_range, step, _ARBITRARY_SCALE)
    # For nothing but zeros, PyTorch takes the end of the levels that is nearer to 0.
    zero_point = g.where(has_range, g.op.Round(low - least / step), min(low, high, key=abs)).to(LEVEL_DTYPES[dtype])
    return Quantized.of(x, Grid(g.maximum(step, _LEAST_SCALE), zero_point), dtype)


def rounded_input(g: Builder, x: Tensor, reduce_range: bool) -> Tensor:
    rounded = on_own_grid(g, x, torch.quint8, reduce_range)
    assert isinstance(rounded, Quantized)
    return rounded.values()


@lowers("quantized::linear_dynamic")
def dynamic_linear(g: Builder, x: Tensor, packed: Any, reduce_range: bool) -> Tensor:
    """A layer whose weights are float16 leaves its input as it is."""
    weight, bias = torch.ops.quantized.linear_unpack(packed)
    x = rounded_input(g, x, reduce_range) if weight.is_quantized else x
    result: Tensor = lowering_of(aten.linear.default)(g, x, *unpacked(g, weight, bias))
    return result


@lowers("quantized::linear_relu_dynamic")
def dynamic_linear_relu(g: Builder, x: Tensor, packed: Any, reduce_range: bool) -> Tensor:
    return g.op.Relu(dynamic_linear(g, x, packed, reduce_range))


@lowers("quantized::linear_dynamic_fp16")
def half_linear(g: Builder, x: Tensor, packed: Any) -> Tensor:
    return _linear(g, x, packed)


@lowers("quantized::linear_relu_dynamic_fp16")
def half_linear_relu(g: Builder, x: Tensor, packed: Any) -> Tensor:
    return g.op.Relu(_linear(g, x, packed))


def _convolve(g: Builder, x: Tensor, packed: Any) -> Tensor:
    weight, bias = packed.unpack()
    count = x.rank - 2  # A 1-D layer is packed as a 2-D one with a single row.
    weight = weight.squeeze(2) if weight.ndim > x.rank else weight
    stride, padding, dilation, extra = (
        list(sizes)[-count:]
        for sizes in (packed.stride(), packed.padding(), packed.dilation(), packed.output_padding())
    )
    geometry = stride, padding, dilation, packed.transpose(), extra, packed.groups()
    result: Tensor = lowering_of(aten.convolution.default)(g, x, *unpacked(g, weight, bias), *geometry)
    return result


@with_relu(
    "conv1d conv2d.new conv3d.new conv_transpose1d conv_transpose2d conv_transpose3d",
    "conv1d_relu conv2d_relu.new conv3d_relu.new",
)
def convolution(g: Builder, x: Quantized, packed: Any, scale: float, zero_point: int) -> Quantized:
    return x.on(_convolve(g, x.values(), packed), scale, zero_point)
