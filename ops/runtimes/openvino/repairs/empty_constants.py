"""OpenVINO reads a stored tensor with no elements as a scalar, but keeps the shape that ConstantOfShape gives."""

from __future__ import annotations

import torch

from atenforge.ops import Like
from atenforge.ops.core.dtypes import ONNX_TYPES
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.liveness import live_values


def compute_empty_constants(edits: Edits) -> None:
    g, graph = edits.g, edits.result()
    empty = [x for x in live_values(graph, graph.outputs) if x.constant is not None and x.is_empty]
    for x in sorted(empty, key=repr):  # So that each export gives the same file.
        (zeros,) = g.append("ConstantOfShape", [g.vector(x.shape)], {}, [Like(torch.float32, x.shape)])
        edits.replace(x, g.append("Cast", [zeros], {"to": ONNX_TYPES[x.dtype]}, [Like(x.dtype, x.shape)])[0])
