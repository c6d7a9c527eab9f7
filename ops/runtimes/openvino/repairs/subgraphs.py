"""Where OpenVINO gets the results of a branch or a loop wrong."""

from __future__ import annotations

import dataclasses

import torch

from atenforge.ops import Builder, Like, is_integral
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.liveness import live_values
from atenforge.ops.core.tensor import Graph


def copy_outputs_that_bodies_read(edits: Edits) -> None:
    """It takes an output of the graph around a body for one of the body's own, if the body reads it."""
    _copy_outputs(edits, edits.g.main)


def _copy_outputs(edits: Edits, graph: Graph) -> None:
    nodes = {*edits.nodes("If"), *edits.nodes("Loop")}
    bodies = [body for node in graph.nodes if node in nodes for body in node.bodies()]
    read = {x for body in bodies for x in live_values(body, body.outputs)}
    for position, x in enumerate(graph.outputs):
        if x in read and x.node is not None and x.node in graph.nodes:
            with edits.beside(x.node) as g:
                (graph.outputs[position],) = g.append("Identity", [x], {}, [Like(x.dtype, x.shape)])
    for body in bodies:
        _copy_outputs(edits, body)


def _branch_dtype(dtype: torch.dtype) -> torch.dtype:
    """A result of an If in elements of one byte is overwritten before it is read."""
    return torch.int32 if is_integral(dtype) and dtype.itemsize == 1 else dtype


def widen_branch_results(edits: Edits) -> None:
    for node in edits.nodes("If"):
        outs = [Like(_branch_dtype(x.dtype), x.shape) for x in node.outputs]
        if all(out.dtype == x.dtype for out, x in zip(outs, node.outputs, strict=True)):
            continue
        with edits.beside(node) as g:
            branches = {name: _widened(g, branch) for name, branch in node.attributes.items()}
            for old, new in zip(node.outputs, g.append("If", node.inputs, branches, outs), strict=True):
                edits.replace(old, new.to(old.dtype))


def _widened(g: Builder, branch: Graph) -> Graph:
    """It shares the list of nodes, so that it has those that later passes build."""
    outer, g.graph = g.graph, branch
    try:
        return dataclasses.replace(branch, outputs=[x.to(_branch_dtype(x.dtype)) for x in branch.outputs])
    finally:
        g.graph = outer
