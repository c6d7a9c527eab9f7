"""Writes a residual sum and the RMS norm of it as one SkipSimplifiedLayerNormalization."""

from __future__ import annotations

import torch

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import same_shape
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.runtimes.recognition.norms import rms_norms
from atenforge.ops.runtimes.recognition.reading import arguments, made_by


def fuse_skip_norms(edits: Edits) -> None:
    for result, total, scale, eps in rms_norms(edits):
        terms = made_by(total, "Add")
        if total.node is None or not terms or not all(same_shape(term.shape, total.shape) for term in terms):
            continue
        if total.dtype != torch.float32 or total.rank != 3 or not isinstance(total.shape[2], int) or total.is_empty:
            continue
        if (
            edits.is_replaced(total)
            or not (scale.node is None or _is_fixed(scale))
            or not edits.in_one_graph(total.node, result.node)
        ):
            continue
        with edits.beside(total.node) as g:
            whole, unused = Like(total.dtype, total.shape), Like(total.dtype, [*total.shape[:2], 1])
            op = "com.microsoft::SkipSimplifiedLayerNormalization"
            outputs = g.append(op, [*terms, scale], {"epsilon": float(eps)}, [whole, unused, unused, whole])
            g.graph.nodes[-1].omitted = (1, 2)  # The statistics, which are for training.
        edits.replace(result, outputs[0])
        edits.replace(total, outputs[3])


def _is_fixed(x: Tensor, depth: int = 4) -> bool:
    """Whether it is a weight or a short formula of weights, such as `1 + weight`, and so can't wait for the sum."""
    if x.node is None:
        return x.constant is not None or x in x.g.replaceable
    return depth > 0 and not x.node.bodies() and all(_is_fixed(y, depth - 1) for y in arguments(x.node))
