"""On the CPU, SkipLayerNormalization takes three times as long as the Add and the normalization that it replaces.

A Sum is the same addition, but is not fused. Before 1.30 the fused kernel also loses the variance beside a large mean.
"""

from __future__ import annotations

import torch

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Like, Node


def keep_sums_out_of_norms(edits: Edits) -> None:
    for node in edits.nodes("Add") if edits.nodes("LayerNormalization") else ():
        x = node.outputs[0]
        if x.rank == 3 and op_before_norm(edits, node) == "Sum" and not edits.is_replaced(x):
            with edits.beside(node) as g:
                edits.replace(x, g.append("Sum", node.inputs, {}, [Like(x.dtype, x.shape)])[0])


def op_before_norm(edits: Edits, node: Node) -> str:
    """The node's op, or Sum for an Add whose result is normalized."""
    x = node.outputs[0]
    is_normalized = any(reader.op == "LayerNormalization" and reader.inputs[0] is x for reader in edits.readers(x))
    return "Sum" if node.op == "Add" and is_normalized and x.dtype in (torch.float16, torch.float32) else node.op
