"""What is known of an integer tensor's values from the nodes that make it, so that a repair can be left out."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import torch

from atenforge.ops import Tensor
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.sizes import bounds

Range = tuple[float, float]

_DEPTH = 8
# Each element of the result is one of the first input's.
_PICKING = op_set(
    """Expand Gather GatherElements GatherND Identity ReduceMax ReduceMin Reshape Slice Split Squeeze Tile Transpose
    Unsqueeze"""
)
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Max": max,
    "Min": min,
}
_OF_SIZES = op_set("Add Concat Div Max Min Mod Mul Reshape Squeeze Sub Unsqueeze")


def dtype_range(dtype: torch.dtype) -> Range:
    if dtype.is_floating_point:
        return -math.inf, math.inf
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def contains(outer: Range, inner: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def value_range(x: Tensor, depth: int = _DEPTH) -> Range:
    """The least and the greatest value that an element may have."""
    widest = dtype_range(x.dtype)
    if x.is_floating or x.dtype == torch.bool or x.is_empty:
        return widest
    if x.constant is not None:
        values = x.constant.to(torch.int64)
        found: Range | None = int(values.min()), int(values.max())
    else:
        found = _range_by_node(x, depth - 1) if depth else None
    return found if found and contains(widest, found) else widest


def is_made_of_sizes(x: Tensor, depth: int = _DEPTH) -> bool:
    if x.node is None or not depth:
        return x.constant is not None
    operands = (operand for operand in x.node.inputs if operand is not None)
    return x.node.op == "Shape" or (x.node.op in _OF_SIZES and all(is_made_of_sizes(y, depth - 1) for y in operands))


def _range_by_node(x: Tensor, depth: int) -> Range | None:
    if x.node is None:
        return None
    op, inputs = x.node.op, [y for y in x.node.inputs if y is not None]
    if op in _PICKING or op == "Cast":
        return value_range(inputs[0], depth)
    if op in ("Concat", "Where"):
        lows, highs = zip(*(value_range(y, depth) for y in inputs[op == "Where" :]), strict=True)
        return min(lows), max(highs)
    if op in _ARITHMETIC and len(inputs) == 2:
        first, second = (value_range(y, depth) for y in inputs)
        corners = [_ARITHMETIC[op](a, b) for a in first for b in second]
        return min(corners), max(corners)
    if op == "Shape":
        return 0, 2**31 - 1
    if op == "Div":
        (low, high), (least, _) = (value_range(y, depth) for y in inputs)
        return (min(low, 0), max(high, 0)) if least > 0 else None
    if op == "ReduceSum" and inputs[1].constant is not None:
        count = math.prod(bounds(inputs[0].shape[i])[1] for i in inputs[1].constant.tolist())
        low, high = value_range(inputs[0], depth)
        return (min(low, 0) * count, max(high, 0) * count) if count < math.inf else None
    if op == "Range":
        (start, _), (_, end), (step, _) = (value_range(y, depth) for y in inputs)
        return (start, end - 1) if step > 0 else None
    if op in ("ArgMax", "ArgMin") or (op == "TopK" and x is x.node.outputs[1]):
        axis = x.node.attributes.get("axis", -1 if op == "TopK" else 0)
        return 0, bounds(inputs[0].shape[axis])[1] - 1
    if op == "BitwiseAnd":
        masks = [high for low, high in (value_range(y, depth) for y in inputs) if low >= 0]
        return (0, min(masks)) if masks else None
    return None
