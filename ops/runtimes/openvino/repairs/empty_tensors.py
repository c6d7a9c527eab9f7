"""OpenVINO loses the shape of a tensor that it knows to be empty."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.core.dtypes import ONNX_TYPES
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.liveness import live_nodes, live_values
from atenforge.ops.core.tensor import Graph
from atenforge.ops.runtimes.openvino.repairs.rebuilding import again, with_unknown_sizes


def keep_dynamic_sizes(edits: Edits) -> None:
    """It never runs a node with a fixed size of 0, and so leaves the dynamic sizes of its result at 0 too."""
    main = edits.g.main
    for node in list(live_nodes(main, live_values(main, main.outputs))):
        x = node.outputs[0]
        if len(node.outputs) > 1 or not x.is_empty or x.is_static or edits.is_replaced(x):
            continue
        with edits.beside(node) as g:
            if not _sizes_depend_on(g, x):
                edits.replace(x, with_unknown_sizes(g, again(g, node)[0]))


def _sizes_depend_on(g: Builder, x: Tensor) -> bool:
    sizes = g.vector(x.shape)
    return x in live_values(Graph(nodes=g.graph.nodes), [sizes])


def compute_empty_constants(edits: Edits) -> None:
    """It reads a stored one as a scalar, but keeps the shape that ConstantOfShape gives."""
    g, graph = edits.g, edits.result()
    empty = [x for x in live_values(graph, graph.outputs) if x.constant is not None and x.is_empty]
    for x in sorted(empty, key=repr):  # So that each export gives the same file.
        (zeros,) = g.append("ConstantOfShape", [g.vector(x.shape)], {}, [Like(torch.float32, x.shape)])
        edits.replace(x, g.append("Cast", [zeros], {"to": ONNX_TYPES[x.dtype]}, [Like(x.dtype, x.shape)])[0])
