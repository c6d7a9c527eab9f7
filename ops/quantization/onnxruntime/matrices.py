"""Matrix products with quantized operands.

| Inputs | Written as | The runtime's kernel |
|---|---|---|
| On a stored grid | Gemm of two DequantizeLinears | QGemm |
| On a grid that the run chooses | MatMulInteger, and the scales | MatMulIntegerToFloat |
| Not quantized | MatMul with one DequantizeLinear | MatMulNBits |

The bias is added afterwards, since QGemm would round it to a multiple of the scales' product.
"""

from __future__ import annotations

import dataclasses
import math
import warnings
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.expansions import tunes
from atenforge.ops.quantization import nibbles
from atenforge.ops.quantization.levels import BYTES, Grid, has_nodes, nearest, only_value, reciprocal, scaled_levels
from atenforge.ops.quantization.onnxruntime.operands import (
    PICKING,
    Operand,
    operand_of,
    stored_matrix,
    unsigned,
    without_saturation,
)

# MatMulNBits takes powers of two. Version 1.26 also takes larger ones, and gives NaN.
_LEAST_BLOCK, _FASTEST_BLOCK, _LARGEST_BLOCK = 16, 128, 256
# The first version that is known to fuse more than 4-bit weights in blocks.
_FUSES_ANY_WEIGHTS = (1, 26)
ROUNDED_INPUTS = (
    "By default, ONNX Runtime rounds the inputs of a layer with quantized weights to 8 bits, which moves its results "
    "by about 0.5%. For PyTorch's results, set the session's config entry session.qdq_matmulnbits_accuracy_level to 1."
)


@tunes("MatMul", [torch.float32])
def _matmul(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    return _product(g, a, b, is_transposed=False) if b.rank == 2 and a.rank else None


@tunes("Gemm", [torch.float32])
def _gemm(g: Builder, a: Tensor, b: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor | None:
    is_plain = attributes.keys() <= {"transB"}
    product = _product(g, a, b, is_transposed=bool(attributes.get("transB"))) if is_plain else None
    return product if product is None or bias is None else product + bias


def _product(g: Builder, a: Tensor, b: Tensor, *, is_transposed: bool) -> Tensor | None:
    inputs, weights = operand_of(a), operand_of(b)
    if (inputs is None and weights is None) or a.is_empty or b.is_empty:
        return None
    if weights is not None and is_transposed:
        weights = weights.transposed()
    is_stored = weights is not None and weights.levels.constant is not None and weights.grid.is_stored
    if inputs is not None and inputs.grid.axis is None:
        if weights is not None and weights.grid.axis != 0 and not weights.grid.block:
            return _of_levels(g, inputs, dataclasses.replace(weights, narrow=None))
        a = inputs.arithmetic()  # Between two grids, the runtime would quantize a float weight itself.
    if weights is not None and is_stored and (fused := _fused_weights(g, weights)) is not None:
        if weights.narrow and g.target.contrib_ops:
            return _appended(g, a, fused)
        # The runtime fuses no product that it sees end in a Relu. An axis that is dropped again hides it.
        return g.squeeze(_appended(g, g.unsqueeze(a, 0), fused), 0)
    return _appended(g, a, g.transpose(b) if is_transposed else b)


def _appended(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    rows = a if a.rank > 1 else g.unsqueeze(a, 0)
    product = g.append("MatMul", [rows, b], {}, [Like(torch.float32, [*rows.shape[:-1], b.shape[1]])])[0]
    return g.reshape(product, [*a.shape[:-1], b.shape[1]])


@tunes("QuantizeLinear", [torch.float32])
def _after_weights_alone(
    g: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, axis: int | None = None
) -> Tensor | None:
    """Nor does it fuse one that ends in this node, so a product with the reciprocal comes between them."""
    node = x.node
    while node and node.op in ("Clip", "Relu", *PICKING) and node.inputs[0] is not None:
        node = node.inputs[0].node
    weights = node.inputs[1] if node and node.op == "MatMul" else None
    if axis is not None or weights is None or weights.node is None or weights.node.op != "DequantizeLinear":
        return None
    return nearest(g, x * reciprocal(scale), zero_point)


def _of_levels(g: Builder, inputs: Operand, weights: Operand) -> Tensor:
    levels, zero_point = unsigned(inputs.levels), unsigned(inputs.grid.zero_point)
    columns = weights.levels.shape[1]
    if not (inputs.grid.is_stored and weights.grid.is_stored):
        sums = _sums(g, levels, zero_point, weights)
        return sums.to(torch.float32) * (inputs.grid.scale * weights.grid.scale)
    rows = g.reshape(levels, [math.prod(levels.shape[:-1]), levels.shape[-1]])
    operands = [
        Operand(rows, Grid(inputs.grid.scale, zero_point)).node(),
        without_saturation(rows, weights, Operand.node),
    ]
    product = g.append("Gemm", operands, {}, [Like(torch.float32, [rows.shape[0], columns])])[0]
    return g.reshape(product, [*levels.shape[:-1], columns])


def _sums(g: Builder, levels: Tensor, zero_point: Tensor, weights: Operand) -> Tensor:
    if (shared := only_value(weights.grid.zero_point)) is not None:  # The kernel is faster with one.
        grid = Grid(weights.grid.scale, g.tensor(shared, weights.levels.dtype))
        weights = Operand(weights.levels, grid)
    out = Like(torch.int32, [*levels.shape[:-1], weights.levels.shape[1]])
    return without_saturation(
        levels, weights, lambda w: g.op.MatMulInteger(levels, w.levels, zero_point, w.grid.zero_point, out=out)
    )


@tunes("MatMul", [torch.int32])
def _widened_bytes(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    """As `torch._int_mm` is lowered."""
    rows, columns = (x.node.inputs[0] if x.node and x.node.op == "Cast" else None for x in (a, b))
    if rows is None or columns is None or not {rows.dtype, columns.dtype} <= {*BYTES}:
        return None
    if a.rank < 2 or stored_matrix(columns) is None or columns.is_empty:
        return None
    weights = Operand(columns, Grid(g.tensor(1.0, torch.float32), g.tensor(0, columns.dtype)))
    signed = _before_shift(rows)
    return _sums(g, unsigned(rows if signed is None else signed), unsigned(g.tensor(0, rows.dtype)), weights)


def _before_shift(x: Tensor) -> Tensor | None:
    """The signed levels of `(levels.int() + 128).to(uint8)`, which `unsigned` gives without those three passes."""
    total = x.node.inputs[0] if x.dtype == torch.uint8 and x.node and x.node.op == "Cast" else None
    if total is None or total.node is None or total.node.op != "Add":
        return None
    widened, shift = total.node.inputs
    if widened is None or shift is None or shift.rank or only_value(shift) != 128 or total.dtype != torch.int32:
        return None
    levels = widened.node.inputs[0] if widened.node and widened.node.op == "Cast" else None
    return levels if levels is not None and levels.dtype == torch.int8 else None


def _fused_weights(g: Builder, weights: Operand) -> Tensor | None:
    """A matrix that the runtime will fuse with its MatMul, or None if it would not."""
    grid = weights.grid
    if not has_nodes(g, grid):
        return None
    if grid.block and grid.axis == 0 and (block := math.gcd(grid.block, _LARGEST_BLOCK)) >= _LEAST_BLOCK:
        scale, zero_point = (_repeated(x, grid.block // block) for x in (grid.scale, grid.zero_point))
        weights = dataclasses.replace(weights, grid=Grid(scale, zero_point, 0, block))
    elif grid.block or grid.axis == 0:
        return None
    if g.target.predates(_FUSES_ANY_WEIGHTS) and not (weights.narrow and grid.block):
        return None
    # It fuses no weight that has two readers, but first folds this one.
    if (key := ("fused", id(weights.levels))) in g.main.memo:
        return weights.arithmetic()
    g.main.memo[key] = weights
    if not (weights.narrow and g.target.contrib_ops):  # There a pass writes the fused node, at full accuracy.
        warnings.warn(ROUNDED_INPUTS, stacklevel=1)
    return dataclasses.replace(weights, grid=_own_copy(weights)).node()


def _own_copy(weights: Operand) -> Grid:
    """Nor does it fuse weights that share their grid, and it merges equal scalars into one."""
    grid, g = weights.grid, weights.levels.g
    (depth, columns), block = map(int, weights.levels.shape), grid.block
    if not (block or weights.narrow or depth % _FASTEST_BLOCK) and nibbles.reach_opset(g):
        block = _FASTEST_BLOCK  # The runtime would choose 32.
    shape = [depth // block, columns] if block else [columns]

    def copy(x: Tensor, name: str) -> Tensor:
        assert x.constant is not None
        return g.constant(x.constant.expand(shape).clone(memory_format=torch.contiguous_format), x.name or name)

    return Grid(copy(grid.scale, "scale"), copy(grid.zero_point, "zero_point"), 0 if block else 1, block)


def _repeated(x: Tensor, times: int) -> Tensor:
    assert x.constant is not None
    return x if times == 1 else x.g.constant(x.constant.repeat_interleave(times, 0), x.name)


@tunes("Gather", [torch.float32])
def _rows(g: Builder, table: Tensor, index: Tensor, axis: int = 0) -> Tensor | None:
    """An embedding scales only the rows that it reads, so that its table stays integers in memory too."""
    stored = operand_of(table) if axis == 0 and table.rank == 2 else None
    if stored is None or stored.levels.constant is None or (stored.grid.block and stored.grid.axis == 0):
        return None
    grid, rows = stored.grid, g.reshape(index, [index.numel])
    if grid.block or grid.axis == 0:
        grid = dataclasses.replace(grid, scale=g.take(grid.scale, 0, rows), zero_point=_taken(grid.zero_point, rows))
    levels = nibbles.from_bytes(stored.levels, stored.narrow, rows) if stored.narrow else g.take(stored.levels, 0, rows)
    return g.reshape(scaled_levels(g, levels, grid), [*index.shape, table.shape[1]])


def _taken(zero_points: Tensor, rows: Tensor) -> Tensor:
    g = rows.g
    if (shared := only_value(zero_points)) is None:
        return g.take(zero_points, 0, rows)
    return g.full([*rows.shape, *zero_points.shape[1:]], shared, zero_points.dtype)
