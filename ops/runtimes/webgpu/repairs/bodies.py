"""What the bodies of branches and loops take from the graph around them."""

from __future__ import annotations

import dataclasses

import onnx
import torch

from atenforge.ops import Builder, Like
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Graph, Node, Origin

# What a kernel reads on the CPU is a number or a short list.
_LONGEST_LIST = 16
_READ_ON_CPU = (torch.bool, torch.int32, torch.int64, torch.float16, torch.float32)


def repair_bodies(edits: Edits) -> None:
    if edits.nodes("If") or edits.nodes("Loop"):
        edits.finish_bodies(lambda body: _with_own_bools(edits.g, _with_own_constants(edits.g, body)))


def _with_own_constants(g: Builder, body: Graph) -> Graph:
    """The main graph keeps a constant in one place, the CPU or the device, and a body's kernel that wants it in the
    other fails. Equal constants are shared, so a 0 is soon both a Range's start and an operand of Max.
    """
    read = [x for node in body.nodes for x in node.inputs if x is not None] + body.outputs
    makers = {
        x: _constant_node(g, x.constant)
        for x in dict.fromkeys(read)
        if x.constant is not None and _is_short(x.constant)
    }
    own = {x: node.outputs[0] for x, node in makers.items()}
    nodes = [
        dataclasses.replace(node, inputs=[None if x is None else own.get(x, x) for x in node.inputs])
        for node in body.nodes
    ]
    return Graph(body.parent, body.inputs, [*makers.values(), *nodes], [own.get(x, x) for x in body.outputs])


def _with_own_bools(g: Builder, body: Graph) -> Graph:
    """A result that the body only passes on would go through an Identity, which the device lacks for bools."""
    # A loop's own condition is best left on the CPU.
    made = {*body.inputs[1:2], *(x for node in body.nodes for x in node.outputs)}
    copies = {x: Node("And", [x, x], {}, Origin()) for x in body.outputs if x.dtype == torch.bool and x not in made}
    for x, node in copies.items():
        node.outputs = [g.value(Like(x.dtype, x.shape), node)]
    outputs = [copies[x].outputs[0] if x in copies else x for x in body.outputs]
    return Graph(body.parent, body.inputs, [*body.nodes, *copies.values()], outputs)


def _is_short(values: torch.Tensor) -> bool:
    return values.ndim <= 1 and 0 < values.numel() <= _LONGEST_LIST and values.dtype in _READ_ON_CPU


def _constant_node(g: Builder, values: torch.Tensor) -> Node:
    node = Node("Constant", [], {"value": onnx.numpy_helper.from_array(values.numpy())}, Origin())
    copy = g.value(Like(values.dtype, values.shape), node)
    copy.constant = values  # An old opset takes some of them as attributes.
    node.outputs = [copy]
    return node
