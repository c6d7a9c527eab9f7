"""Convolutions with quantized operands.

The runtime's fastest kernel, QLinearConv, is only for a result that is quantized too. So a convolution is first written
with a float32 result: as ConvInteger where that pays, and otherwise with weights that are folded. A QuantizeLinear of
that result then writes it again, in the pattern that is fused.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor
from atenforge.ops.core.tensor import Node
from atenforge.ops.expansions import tunes
from atenforge.ops.quantization.levels import Grid, only_value, whole_range
from atenforge.ops.quantization.onnxruntime.operands import (
    PICKING,
    Operand,
    mixed_signs_are_exact,
    operand_of,
    unsigned,
    without_saturation,
)

# The sum of a bias and the products must fit in an int32.
_LARGEST_BIAS = 2**30
# With fewer products for each result, ConvInteger gains less than it spends on copying patches.
_LEAST_DEPTH = 128


def _with_float_result(
    op: str, g: Builder, x: Tensor, weight: Tensor, *bias: Tensor, **attributes: Any
) -> Tensor | None:
    """Between a DequantizeLinear and a QuantizeLinear, the runtime would round float weights to a grid of its own."""
    inputs = operand_of(x)
    if inputs is None or inputs.grid.axis is not None:
        return None
    count = x.rank - 2
    strides, dilations = (attributes.get(name, [1] * count) for name in ("strides", "dilations"))
    pads, extras = attributes.get("pads", [0] * 2 * count), attributes.get("output_padding", [0] * count)
    shape = [x.shape[0], weight.shape[0] if op == "Conv" else weight.shape[1] * attributes.get("group", 1)]
    for i, (size, kernel) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True)):
        reach = dilations[i] * (kernel - 1) + 1 - pads[i] - pads[count + i]
        shape.append((size - reach) // strides[i] + 1 if op == "Conv" else (size - 1) * strides[i] + reach + extras[i])
    floats = g.append(op, [inputs.arithmetic(), weight, *bias], attributes, [Like(torch.float32, shape)])[0]
    weights = _kernel(weight) if op == "Conv" else None
    is_deep = weight.is_static and math.prod(weight.shape[1:]) >= _LEAST_DEPTH and attributes.get("group", 1) == 1
    if weights is None or not is_deep or x.rank != 4 or not g.runs("ConvInteger", torch.int8):
        return floats
    scales = g.reshape(inputs.grid.scale * weights.grid.scale, [-1, 1, 1])
    y = _sums(inputs, weights, attributes, shape).to(torch.float32) * scales
    y = y + g.reshape(bias[0], [-1, 1, 1]) if bias else y
    g.main.memo["convolution", id(y)] = (floats.node, y)
    return y


def _kernel(weight: Tensor) -> Operand | None:
    """Its levels, if the integer kernels take their grid. They fail on several zero points."""
    weights = operand_of(weight)
    if weights is None or weights.grid.axis or weights.grid.block or not weights.grid.is_stored:
        return None
    return None if only_value(weights.grid.zero_point) is None else dataclasses.replace(weights, narrow=None)


def _sums(inputs: Operand, weights: Operand, attributes: dict[str, Any], shape: list[Dim]) -> Tensor:
    """This kernel is fast with unsigned weights and signed inputs: the other way round from a matrix product."""
    g, levels, zero_point = inputs.levels.g, unsigned(inputs.levels), unsigned(inputs.grid.zero_point)
    kernel = (
        unsigned(weights.levels),
        unsigned(g.tensor(only_value(weights.grid.zero_point) or 0, weights.levels.dtype)),
    )

    def convolved(x: Tensor, zero: Tensor) -> list[Tensor]:
        return [g.op.ConvInteger(x, kernel[0], zero, kernel[1], **attributes, out=Like(torch.int32, shape))]

    def signed(x: Tensor) -> Tensor:
        return (x + 128).to(torch.int8)  # Both steps wrap round.

    return g.cond(
        mixed_signs_are_exact(g),
        lambda: convolved(signed(levels), signed(zero_point)),
        lambda: convolved(levels, zero_point),
    )[0]


for _op in ("Conv", "ConvTranspose"):
    tunes(_op, [torch.float32])(functools.partial(_with_float_result, _op))


@tunes("QuantizeLinear", [torch.float32])
def _quantize(g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, axis: int | None = None) -> Tensor | None:
    grid = Grid(scale, zero_point)
    return _from_convolution(x, grid) if axis is None and grid.is_stored else None


def _from_convolution(x: Tensor, grid: Grid) -> Tensor | None:
    """The levels of `x`, if only nodes that work on levels too lie between it and a convolution of levels."""
    g = x.g
    node: Node | None = g.main.memo.get(("convolution", id(x)), [x.node])[0]
    if node is None or len(node.outputs) > 1 or node.op not in ("Clip", "Conv", "Relu", *PICKING):
        return None
    out = [Like(grid.zero_point.dtype, x.shape)]
    if node.op == "Conv":
        fused = _of_levels(node)
        return None if fused is None else g.append("QuantizeLinear", [fused, grid.scale, grid.zero_point], {}, out)[0]
    source, *others = node.inputs
    if source is None or (levels := _from_convolution(source, grid)) is None:
        return None
    if node.op in PICKING:
        return g.emit(node.op, [levels, *others], node.attributes, out)[0]
    bounds = [0.0] if node.op == "Relu" else [None if bound is None else only_value(bound) for bound in others]
    return None if None in bounds else _clamped(levels, grid, bounds)


def _clamped(levels: Tensor, grid: Grid, bounds: list[Any]) -> Tensor:
    assert grid.scale.constant is not None and grid.zero_point.constant is not None
    whole = whole_range(levels.dtype)
    ends = ((torch.tensor(bounds, dtype=torch.float32) / grid.scale.constant).round() + grid.zero_point.constant).clamp(
        *whole
    )
    low, high = [*map(int, ends), *whole[len(bounds) :]]
    return levels if (low, high) == whole else levels.g.op.Clip(levels, low, high)


def _of_levels(convolution: Node) -> Tensor | None:
    x, weight, bias = [*convolution.inputs, None][:3]
    assert x is not None and weight is not None
    g, inputs, weights = x.g, operand_of(x), _kernel(weight)
    if weights is None or inputs is None or inputs.grid.axis is not None or not inputs.grid.is_stored:
        return None
    biases = [] if bias is None else _bias_in_levels(bias, inputs.grid, weights.grid)
    if biases is None:
        return None
    inputs = Operand(unsigned(inputs.levels), Grid(inputs.grid.scale, unsigned(inputs.grid.zero_point)))
    kernel = without_saturation(inputs.levels, weights, Operand.node)
    out = [Like(torch.float32, convolution.outputs[0].shape)]
    return g.append("Conv", [inputs.node(), kernel, *biases], convolution.attributes, out)[0]


def _bias_in_levels(bias: Tensor, inputs: Grid, weights: Grid) -> list[Tensor] | None:
    """The kernel adds it to its integer sums."""
    assert inputs.scale.constant is not None and weights.scale.constant is not None
    if bias.constant is None:
        return None
    g, scale = bias.g, inputs.scale.constant * weights.scale.constant
    levels = (bias.constant.double() / scale).round()
    if not bool((levels.abs() < _LARGEST_BIAS).all()):
        return None
    stored = [g.constant(levels.to(torch.int32), bias.name), g.constant(scale)]
    attributes = {} if weights.axis is None else {"axis": 0}
    return list(g.append("DequantizeLinear", stored, attributes, [Like(torch.float32, bias.shape)]))
