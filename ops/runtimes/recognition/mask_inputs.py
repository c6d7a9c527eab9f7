"""Finds the model's inputs that hold a column for each key of an attention, such as a padding mask."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.sizes import same, same_shape
from atenforge.ops.core.tensor import Node, Tensor
from atenforge.ops.runtimes.recognition.positions import Formulas
from atenforge.ops.runtimes.recognition.reading import RESHAPING, arguments, attribute, scalar

_ELEMENTWISE = frozenset(
    {"Add", "And", "Cast", "Equal", "Expand", "Greater", "Identity", "Less", "Mul", "Not", "Or", "Sub", "Where"}
)


def inputs_by_key(g: Builder, bias: Tensor) -> list[Tensor]:
    """The inputs whose element `j` along the last axis goes into the bias of key `j`."""
    formulas, seen, pending = Formulas(g), set[Tensor](), [bias]
    while pending:
        x = pending.pop()
        if x not in seen and x.rank > 0 and not same(x.shape[-1], 1):
            seen.add(x)
            pending += () if x.node is None else _aligned_sources(formulas, x, x.node)
    return [x for x in g.main.inputs if x in seen]


def _aligned_sources(formulas: Formulas, x: Tensor, node: Node) -> Iterator[Tensor]:
    """The tensors that `x` is made from with the indices along the last axis unchanged."""
    operands = arguments(node)
    if node.op in _ELEMENTWISE:
        yield from operands[:1] if node.op == "Expand" else operands
    elif node.op == "If":
        position = next(i for i, output in enumerate(node.outputs) if output is x)
        yield from (branch.outputs[position] for branch in node.bodies())
    elif operands and _keeps_columns(formulas, x, node, operands):
        yield operands[0]


def _keeps_columns(formulas: Formulas, x: Tensor, node: Node, operands: list[Tensor]) -> bool:
    data = operands[0]
    if node.op in RESHAPING:
        return same_shape(data.shape[-1:], x.shape[-1:])
    if node.op == "Slice" and len(operands) == 4:
        return scalar(operands[1]) == 0 or scalar(operands[3]) in range(x.rank - 1)
    if node.op == "Pad" and len(operands) in (2, 3):
        widths = formulas.vector(operands[1])
        return widths is not None and same(widths[x.rank - 1], 0)
    if node.op == "Gather":
        if attribute(x, "axis") % data.rank != data.rank - 1:
            return True
        index = formulas.positions(operands[1])
        return index is not None and same(index.start, 0) and index.steps == {-1: 1}
    return False
