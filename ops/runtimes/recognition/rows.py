"""Nodes that move whole rows, and nodes that compute each row from that row alone. The two kinds commute.

A *row* is a vector along the last axis.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.sizes import Dim, same, same_shape
from atenforge.ops.core.tensor import Like, Node, Tensor
from atenforge.ops.runtimes.recognition.reading import RESHAPING, arguments, attribute, scalar

_ELEMENTWISE = op_set("Add Div Erf Gelu Mul Neg Pow Relu Sigmoid Sqrt Sub Sum Tanh")
_NORMS = op_set("LayerNormalization RMSNormalization")


class Region(NamedTuple):
    """Nodes whose results nothing else reads, but for the last one's."""

    nodes: Sequence[Node]
    sources: Sequence[Tensor]  # The rows that it starts from.


def count_rows(x: Tensor) -> Dim:
    return math.prod(x.shape[:-1])


def region_ending_at(edits: Edits, end: Tensor, rows_read: Callable[[Node], list[Tensor]]) -> Region:
    """The largest one of the nodes for which `rows_read` gives something."""
    nodes: list[Node] = []
    sources, inside = [], set[Node]()
    # Latest first, so that all of a value's readers have been judged before it is.
    pending, seen = [(0, 0, end)], {end}
    while pending:
        x = heapq.heappop(pending)[2]
        is_private = x is end or (not edits.is_output(x) and inside.issuperset(edits.readers(x)))
        node = x.node
        is_free = is_private and not edits.is_replaced(x) and edits.in_one_graph(node, end.node)
        if node is None or not is_free or len(node.outputs) > 1 or not (read := rows_read(node)):
            sources.append(x)
            continue
        inside.add(node)
        nodes.append(node)
        for y in read:
            if y not in seen:
                seen.add(y)
                heapq.heappush(pending, (-edits.position(y), len(seen), y))
    return Region(nodes[::-1], sources)


def moved_rows(node: Node) -> list[Tensor]:
    """The tensors whose rows the node rearranges or picks from, if that is what it does."""
    if not node.inputs or (x := node.inputs[0]) is None:
        return []
    result, operands = node.outputs[0], arguments(node)
    if min(x.rank, result.rank) < 2 or not x.is_floating or not same(x.shape[-1], result.shape[-1]):
        return []
    last = x.rank - 1
    if node.op == "Concat":
        return operands if attribute(result, "axis") % x.rank != last else []
    keeps_rows = (
        node.op in RESHAPING
        or (node.op == "Transpose" and node.attributes["perm"][-1] == last)
        or (node.op == "Slice" and len(operands) >= 4 and scalar(operands[3]) in range(last))
        or (node.op == "Gather" and operands[1].rank == 0 and attribute(result, "axis") % x.rank != last)
    )
    return [x] if keeps_rows and not node.label else []


def moved_or_padded_rows(node: Node) -> list[Tensor]:
    """The same, or that it adds rows of zeros to."""
    if node.op != "Pad":
        return moved_rows(node)
    x, widths, *fill = arguments(node)
    if node.attributes.get("mode", "constant") != "constant" or len(node.inputs) != 3 or scalar(fill[0]) != 0:
        return []
    keeps_rows = x.rank > 1 and widths.constant is not None and not widths.constant.view(2, -1)[:, -1].any()
    return [x] if keeps_rows else []


def mapped_rows(node: Node) -> list[Tensor]:
    """The tensors from whose rows, and weights, the node computes its own one by one, if that is what it does."""
    result, operands = node.outputs[0], arguments(node)
    if not result.is_floating or result.rank < 2 or not operands:
        return []
    if node.op in _ELEMENTWISE:
        read = [x for x in operands if x.rank > 1]
    elif (
        (node.op == "MatMul" and operands[1].rank == 2 and operands[0] is not operands[1])
        or (node.op in _NORMS and attribute(result, "axis", -1) == -1 and all(x.rank == 1 for x in operands[1:]))
        or (node.op == "ReduceMean" and attribute(result, "keepdims", 1) and same(result.shape[-1], 1))
    ):
        read = operands[:1]
    else:
        return []
    return read if all(same_shape(x.shape[:-1], result.shape[:-1]) for x in read) else []


def move_like(g: Builder, moves: Region, x: Tensor) -> Tensor:
    """The rows of `x`, moved as the region moves those of its one source."""
    values = {moves.sources[0]: x}
    for node in moves.nodes:
        inputs = [None if y is None else values.get(y, y) for y in node.inputs]
        shape = [*node.outputs[0].shape[:-1], x.shape[-1]]
        if node.op in RESHAPING:
            moved = g.reshape(values[arguments(node)[0]], shape)
        else:
            (moved,) = g.emit(node.op, inputs, node.attributes, [Like(x.dtype, shape)])
        values[node.outputs[0]] = moved
    return values[moves.nodes[-1].outputs[0]]


def map_like(g: Builder, maps: Region, sources: Sequence[Tensor], respell: Callable[[Node], str]) -> Tensor:
    """What the region computes, from other rows. `respell` gives the op to write for a node."""
    values = dict(zip(maps.sources, sources, strict=True))
    for node in maps.nodes:
        result = node.outputs[0]
        read = {x: values[x] for x in mapped_rows(node)}
        rows = next(iter(read.values()))
        if node.op == "ReduceMean":
            values[result] = g.reduce("ReduceMean", rows, -1, keepdim=True)
        else:
            inputs = [None if x is None else read.get(x, x) for x in node.inputs]
            like = Like(result.dtype, [*rows.shape[:-1], result.shape[-1]])
            (values[result],) = g.emit(respell(node), inputs, node.attributes, [like])
    return values[maps.nodes[-1].outputs[0]]
