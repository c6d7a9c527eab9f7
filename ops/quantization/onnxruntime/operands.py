"""What becomes of a DequantizeLinear, and how a product finds the levels behind its operands.

The runtime never folds this node, and runs it so slowly that an unfused weight costs tens of float products.
So stored levels are first written as arithmetic, which it folds when it loads the file. A product that is sure to be
fused looks them up here and gets a node of its own. Other levels are made unsigned, as the x86 kernels want them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import torch

from atenforge.ops import Builder, Like, Tensor, same
from atenforge.ops.core.dtypes import NIBBLES
from atenforge.ops.expansions import tunes
from atenforge.ops.quantization import nibbles
from atenforge.ops.quantization.levels import BYTES, Grid, only_value, reshaped, scaled_levels

RESHAPING = ("Reshape", "Squeeze", "Unsqueeze")
# These give the same on levels as on values. The runtime moves a DequantizeLinear past them too.
PICKING = (*RESHAPING, "MaxPool", "Slice", "Transpose")
# The first version that is known to cast from 4 bits.
_CASTS_NIBBLES = (1, 26)


@dataclasses.dataclass(frozen=True, eq=False)
class Operand:
    levels: Tensor  # In whole bytes, as the zero point is.
    grid: Grid
    narrow: torch.dtype | None = None  # The 4-bit dtype that the file may hold them in.

    def node(self) -> Tensor:
        """A DequantizeLinear that nothing else reads."""
        levels, zero_point = self.levels, self.grid.zero_point
        if self.narrow:
            levels, zero_point = nibbles.narrowed(levels, self.narrow), nibbles.narrowed(zero_point, self.narrow)
        attributes = {"axis": self.grid.axis, "block_size": self.grid.block}
        attributes = {name: value for name, value in attributes.items() if value is not None}
        inputs = [levels, self.grid.scale, zero_point]
        return levels.g.append("DequantizeLinear", inputs, attributes, [Like(torch.float32, levels.shape)])[0]

    def arithmetic(self) -> Tensor:
        """The same values, from nodes that no fusion takes."""
        g, levels = self.levels.g, self.levels
        if self.narrow and g.target.predates(_CASTS_NIBBLES):
            floats = nibbles.from_bytes(levels, self.narrow)
        else:  # Appended, so that the file holds the levels of a small weight too.
            levels = nibbles.narrowed(levels, self.narrow) if self.narrow else levels
            floats = g.append("Cast", [levels], {"to": 1}, [Like(torch.float32, levels.shape)])[0]
        values = scaled_levels(g, floats, self.grid)
        g.main.memo["levels of", id(values)] = (self, values)
        return values

    def transposed(self) -> Operand:
        """Of a matrix."""
        grid = self.grid
        if grid.block:
            grid = dataclasses.replace(grid, scale=_transposed(grid.scale), zero_point=_transposed(grid.zero_point))
        grid = dataclasses.replace(grid, axis=None if grid.axis is None else 1 - grid.axis)
        return Operand(_transposed(self.levels), grid, self.narrow)


def _transposed(x: Tensor) -> Tensor:
    if x.constant is None:
        return x.g.transpose(x)
    return x.g.constant(x.constant.t(), x.name and f"{x.name}.rearranged")


@tunes("DequantizeLinear", (*BYTES, *NIBBLES))
def _dequantize(
    g: Builder,
    levels: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    axis: int | None = None,
    block_size: int | None = None,
) -> Tensor:
    grid = Grid(scale, nibbles.widened(zero_point), axis, block_size)
    operand = Operand(nibbles.widened(levels), grid, levels.dtype if levels.dtype in NIBBLES else None)
    if levels.constant is not None or axis is not None:
        return operand.arithmetic()
    return Operand(unsigned(levels), Grid(scale, unsigned(zero_point))).node()


def unsigned(levels: Tensor) -> Tensor:
    """Signed levels plus 128, if possible from the node that made them."""
    g, node = levels.g, levels.node
    if levels.dtype == torch.uint8:
        return levels
    out = [Like(torch.uint8, levels.shape)]
    if node and node.op in ("Clip", "QuantizeLinear", *PICKING) and len(node.outputs) == 1:
        inputs = [unsigned(x) if x is not None and x.dtype == torch.int8 else x for x in node.inputs]
        return g.emit(node.op, inputs, node.attributes, out)[0]
    return _plus_128(levels)


def _plus_128(levels: Tensor) -> Tensor:
    return levels.to(torch.uint8) + 128  # Both steps wrap round.


def operand_of(x: Tensor) -> Operand | None:
    """The levels that `x` was computed from, arranged as `x` is."""
    g, node = x.g, x.node
    if node is None or (source := node.inputs[0] if node.inputs else None) is None:
        return None
    if remembered := g.main.memo.get(("levels of", id(x))):
        found: Operand = remembered[0]
        return found
    if node.op == "DequantizeLinear" and "axis" not in node.attributes and source.dtype in BYTES:
        return Operand(source, Grid(*node.inputs[1:]))  # type: ignore[arg-type]
    if node.op == "Cast" and source.dtype == torch.int8 and (stored := stored_matrix(source)) is not None:
        return Operand(stored, Grid(g.tensor(1.0, torch.float32), g.tensor(0, torch.int8)))
    if node.op not in (*PICKING, "Relu") or len(node.outputs) > 1 or (inner := operand_of(source)) is None:
        return None
    if node.op == "Relu":
        is_plain = inner.grid.axis is None and inner.levels.constant is None
        return Operand(g.op.Clip(inner.levels, inner.grid.zero_point), inner.grid) if is_plain else None
    if node.op == "Transpose" and x.rank == 2:
        return inner.transposed()
    if node.op in RESHAPING and (inner.grid.axis is None or _keeps_channels(inner, x)):
        return dataclasses.replace(inner, levels=reshaped(inner.levels, x.shape))
    if inner.grid.axis is not None:
        return None
    out = [Like(inner.levels.dtype, x.shape)]
    return Operand(g.emit(node.op, [inner.levels, *node.inputs[1:]], node.attributes, out)[0], inner.grid)


def _keeps_channels(operand: Operand, x: Tensor) -> bool:
    return (
        operand.grid.axis == 0 and not operand.grid.block and x.rank > 0 and same(x.shape[0], operand.levels.shape[0])
    )


def stored_matrix(x: Tensor) -> Tensor | None:
    """A stored matrix, or the transpose of one, as a stored tensor."""
    if x.rank == 2 and x.node and x.node.op == "Transpose" and (source := x.node.inputs[0]) is not None:
        return None if source.constant is None else _transposed(source)
    return x if x.rank == 2 and x.constant is not None else None


def without_saturation(inputs: Tensor, weights: Operand, use: Callable[[Operand], Tensor]) -> Tensor:
    """`use(weights)`, for a product with the unsigned levels `inputs`."""
    g, levels = inputs.g, weights.levels
    largest_weight = 128 if levels.constant is None else int(levels.constant.to(torch.int16).abs().max())
    if levels.dtype == torch.uint8 or 2 * _largest_level(inputs) * largest_weight < 2**15:
        return use(weights)
    # Outside the branch: version 1.26 fails to load a file if it folds nodes in a branch and then inlines it.
    shifted = Operand(
        _plus_128(levels), dataclasses.replace(weights.grid, zero_point=unsigned(weights.grid.zero_point))
    )
    if _comes_from_constants(inputs):  # It would fold the product inside the branch too, to wrong values.
        return use(shifted)
    return g.cond(mixed_signs_are_exact(g), lambda: [use(weights)], lambda: [use(shifted)])[0]


def _comes_from_constants(x: Tensor) -> bool:
    """As a recurrent cell's first state does, so that the runtime can compute it while it loads the file."""
    pending, seen = [x], {x}
    while pending:
        value = pending.pop()
        if value.constant is not None:
            continue
        if value.node is None or any(value.node.bodies()):
            return False
        sources = {source for source in value.node.inputs if source is not None} - seen
        pending += sources
        seen |= sources
    return True


def mixed_signs_are_exact(g: Builder) -> Tensor:
    """Whether the processor multiplies unsigned by signed levels without saturating.

    On x86 without VNNI, that kernel adds pairs of products in 16 bits. The one for two unsigned operands is exact, but
    takes twice as long where the other is exact too. So the file tries the kernel on constants. The runtime folds that
    test as it loads the file, and keeps one side of each branch on it.
    """
    rows, columns = g.full([2, 4], 255, torch.uint8), g.full([4, 2], 127, torch.int8)
    is_exact = g.op.MatMulInteger(rows, columns, out=Like(torch.int32, [2, 2])) == 4 * 255 * 127
    return g.select(g.flatten(is_exact), 0, 0)


def _largest_level(levels: Tensor) -> int:
    node = levels.node
    if node is None or node.op not in ("Clip", *PICKING) or (source := node.inputs[0]) is None:
        return 255
    if node.op != "Clip":
        return _largest_level(source)
    low, high = (None if x is None else only_value(x) for x in [*node.inputs[1:], None, None][:2])
    return int(high) if high is not None else max(_largest_level(source), 255 if low is None else int(low))
