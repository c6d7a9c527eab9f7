"""When a branch or a loop reads an output of the graph around it, OpenVINO takes that for one of the branch's own."""

from __future__ import annotations

from atenforge.ops import Like
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.liveness import live_values
from atenforge.ops.core.tensor import Graph


def copy_outputs_that_bodies_read(edits: Edits) -> None:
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
