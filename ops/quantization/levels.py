"""Between real values and the integer *levels* of a grid, where `value = (level - zero_point) * scale`.

These are QuantizeLinear and DequantizeLinear wherever ONNX has them for the grid, and plain arithmetic elsewhere.

QuantizeLinear divides by the scale where PyTorch multiplies by its reciprocal, which moves a value that lies within one
rounding of halfway to the other level. So the product comes first, and the node gets a scale of 1. The exception is
a node that a runtime can fuse with the layer before it, whose order of summation moves such a value anyway.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Dim, Like, Scalar, Tensor
from atenforge.ops.quantization import nibbles

BYTES = (torch.int8, torch.uint8)
_FUSED_WITH_QUANTIZE = ("Conv", "ConvTranspose", "DequantizeLinear", "Gemm", "MatMul")
_KEEPING_VALUES = ("Expand", "Reshape", "Squeeze", "Unsqueeze")
# How many nodes may lie between a layer and the QuantizeLinear that is fused with it.
_LONGEST_FUSION = 7


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """One scale and zero point for all, or a vector of each along `axis`.

    With `block`, they have the shape of the data, except that each serves so many elements along `axis`.
    """

    scale: Tensor
    zero_point: Tensor
    axis: int | None = None
    block: int | None = None

    @staticmethod
    def of(g: Builder, scale: Tensor | Scalar, zero_point: Tensor | Scalar) -> Grid:
        return Grid(g.reshape(g.tensor(scale), []), g.reshape(g.tensor(zero_point), []))

    @property
    def is_stored(self) -> bool:
        return self.scale.constant is not None and self.zero_point.constant is not None

    def aligned(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`x`, the scale and the zero point, in shapes that broadcast against each other."""
        g, axis = x.g, self.axis
        if axis is None:
            return x, self.scale, self.zero_point
        added = [axis + 1] if self.block else range(1, x.rank - axis)
        if self.block:
            x = g.unflatten(x, axis, [self.scale.shape[axis], self.block])
        return x, g.unsqueeze(self.scale, *added), g.unsqueeze(self.zero_point, *added)


def quantize(
    g: Builder,
    x: Tensor,
    grid: Grid,
    dtype: torch.dtype,
    limits: Sequence[Dim] | None = None,
    working: torch.dtype = torch.float32,
) -> Tensor:
    """`clamp(round(x * (1 / scale)) + zero_point, *limits)`, with the product in the dtype `working`."""
    low, high = limits or whole_range(dtype)
    is_fixed = isinstance(low, int) and isinstance(high, int)
    is_native = is_fixed and dtype in BYTES and x.constant is None and has_nodes(g, grid)
    zero_point = as_level(grid.zero_point, dtype) if is_native else None
    if zero_point is not None and grid.is_stored and not grid.block and _may_divide(x, grid.scale):
        scale = converted(grid.scale, torch.float32)
        levels = g.op.QuantizeLinear(x.to(torch.float32), scale, zero_point, axis=grid.axis, out=Like(dtype, x.shape))
        return _limited(g, levels, low, high)
    blocks, scale, offset = grid.aligned(x)
    if x.constant is not None and grid.is_stored and is_fixed:
        return _quantize_now(x, grid, (blocks.shape, scale.shape), dtype, (int(low), int(high)), working)
    scaled = blocks.to(working) * reciprocal(scale).to(working)
    shared = None if zero_point is None else _only_level(zero_point)
    if shared is not None:
        return _limited(g, nearest(g, g.reshape(scaled, x.shape), shared), low, high)
    levels = g.reshape(g.op.Round(scaled) + offset.to(working), x.shape)
    if is_native:
        return _limited(g, nearest(g, levels, g.tensor(0, dtype)), low, high)
    return g.clamp(levels, low, high).to(dtype)


def dequantize(g: Builder, levels: Tensor, grid: Grid, limits: Sequence[Dim] | None = None) -> Tensor:
    """In float32. Stored levels whose `limits` allow it take four bits each in the file."""
    scale, zero_point = converted(grid.scale, torch.float32), as_level(grid.zero_point, levels.dtype)
    narrow = None if zero_point is None else nibbles.dtype_for(levels, zero_point, limits)
    if zero_point is None or not has_nodes(g, grid) or ((narrow or grid.block) and not nibbles.reach_opset(g)):
        levels = nibbles.from_bytes(levels, narrow) if narrow else levels
        return scaled_levels(g, levels, dataclasses.replace(grid, scale=scale))
    if narrow:
        levels, zero_point = nibbles.narrowed(levels, narrow), nibbles.narrowed(zero_point, narrow)
    out = Like(torch.float32, levels.shape)
    result: Tensor = g.op.DequantizeLinear(levels, scale, zero_point, axis=grid.axis, block_size=grid.block, out=out)
    return result


def has_nodes(g: Builder, grid: Grid) -> bool:
    """Whether the target has QuantizeLinear and DequantizeLinear for a grid like this."""
    return g.runs("QuantizeLinear", torch.float32, *["axis"] * (grid.axis is not None))


def scaled_levels(g: Builder, levels: Tensor, grid: Grid) -> Tensor:
    """What DequantizeLinear computes, as arithmetic."""
    is_centred = only_value(grid.zero_point) == 0
    blocks, scale, zero_point = grid.aligned(levels.to(torch.float32))
    centred = blocks if is_centred else blocks - zero_point.to(torch.float32)
    return g.reshape(centred * scale, levels.shape)


def nearest(g: Builder, x: Tensor, zero_point: Tensor) -> Tensor:
    """`round(x) + zero_point`, saturated to the dtype of that 0-d zero point."""
    x = g.op.Round(x) if x.dtype == torch.float64 else x
    levels: Tensor = g.op.QuantizeLinear(
        x.to(torch.float32), g.tensor(1.0, torch.float32), zero_point, out=Like(zero_point.dtype, x.shape)
    )
    return levels


def reciprocal(scale: Tensor) -> Tensor:
    """Through float64, or the runtime's optimizer would turn the product with it back into a division."""
    return (1 / scale.to(torch.float64)).to(scale.dtype)


def follows_layer(x: Tensor) -> bool:
    """Whether a runtime may fuse a QuantizeLinear of `x` with the nodes before it."""
    # ONNX Runtime would merge two pairs of nodes in a row, and so skip a rounding.
    return not (x.node and x.node.op == "DequantizeLinear") and _is_near_layer(x, _LONGEST_FUSION)


def whole_range(dtype: torch.dtype) -> tuple[int, int]:
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return int(info.min), int(info.max)


def centred(scale: Tensor) -> Tensor:
    """The zero points of a grid that has none."""
    if scale.constant is None:
        return scale.g.full(scale.shape, 0, torch.int8)
    return scale.g.constant(torch.zeros_like(scale.constant, dtype=torch.int8))


def as_level(zero_point: Tensor, dtype: torch.dtype) -> Tensor | None:
    """The zero point in the 8-bit dtype of the levels, if that is known to hold it."""
    g = zero_point.g
    if dtype not in BYTES:
        return None
    if zero_point.dtype == dtype:
        return zero_point
    if (values := zero_point.constant) is not None:
        return converted(zero_point, dtype) if torch.equal(values.to(dtype).to(values.dtype), values) else None
    node = zero_point.node
    if node and node.op in ("Cast", *_KEEPING_VALUES) and (source := node.inputs[0]) is not None:
        is_exact = node.op != "Cast" or zero_point.dtype.itemsize > 1
        if is_exact and (level := as_level(source, dtype)) is not None:
            return g.expand(level, zero_point.shape) if node.op == "Expand" else g.reshape(level, zero_point.shape)
    return None


def only_value(x: Tensor) -> float | None:
    """The value of all its elements, if that is known now."""
    while x.node and x.node.op in _KEEPING_VALUES and x.node.inputs[0] is not None:
        x = x.node.inputs[0]
    if x.constant is None or not x.constant.numel():
        return None
    values = x.constant.flatten()
    return values[0].item() if bool((values == values[0]).all()) else None


def converted(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x.to(dtype)`, which keeps a stored tensor of any size a stored one: runtimes fuse only those."""
    return x.to(dtype) if x.constant is None or x.dtype == dtype else x.g.constant(x.constant.to(dtype), x.name)


def reshaped(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """As `converted`, for a reshape."""
    if x.constant is None or not all(isinstance(size, int) for size in shape):
        return x.g.reshape(x, shape)
    return x.g.constant(x.constant.reshape([*map(int, shape)]), x.name)


def _may_divide(x: Tensor, scale: Tensor) -> bool:
    assert scale.constant is not None
    return follows_layer(x) or bool((torch.frexp(scale.constant.double()).mantissa == 0.5).all())


def _is_near_layer(x: Tensor, steps: int) -> bool:
    if x.node is None or not steps:
        return False
    sources = (source for source in x.node.inputs if source is not None and source.is_floating)
    is_scaled_sum = x.node.op == "Cast" and x.node.inputs[0] is not None and x.node.inputs[0].dtype == torch.int32
    return (
        x.node.op in _FUSED_WITH_QUANTIZE
        or is_scaled_sum
        or any(_is_near_layer(source, steps - 1) for source in sources)
    )


def _only_level(zero_point: Tensor) -> Tensor | None:
    if zero_point.rank == 0:
        return zero_point
    value = only_value(zero_point)
    return None if value is None else zero_point.g.tensor(value, zero_point.dtype)


def _limited(g: Builder, levels: Tensor, low: Dim, high: Dim) -> Tensor:
    if (low, high) == whole_range(levels.dtype):
        return levels
    limited: Tensor = g.op.Clip(levels, low, high)
    return limited


def _quantize_now(
    x: Tensor,
    grid: Grid,
    shapes: tuple[Sequence[Dim], Sequence[Dim]],
    dtype: torch.dtype,
    limits: tuple[int, int],
    working: torch.dtype,
) -> Tensor:
    """For a weight, so that the file holds its levels. `shapes` are the aligned ones of the weight and of its grid."""
    values, scale, zero_point = x.constant, grid.scale.constant, grid.zero_point.constant
    assert values is not None and scale is not None and zero_point is not None
    in_blocks, of_grid = ([*map(int, shape)] for shape in shapes)
    scaled = values.reshape(in_blocks).to(working) * (1 / scale.reshape(of_grid)).to(working)
    levels = (scaled.round() + zero_point.reshape(of_grid).to(working)).nan_to_num(-math.inf).clamp(*limits)
    return x.g.constant(levels.to(dtype).reshape(values.shape), x.name)
