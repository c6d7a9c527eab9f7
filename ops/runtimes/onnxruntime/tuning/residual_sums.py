"""On the CPU, SkipLayerNormalization takes three times as long as the Add and the normalization that it replaces.

A Sum is the same addition, but is not fused. Before 1.30 the fused kernel also loses the variance beside a large mean.
"""

from __future__ import annotations

import torch

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Like


def keep_sums_out_of_norms(edits: Edits) -> None:
    for norm in edits.nodes("LayerNormalization"):
        x = norm.inputs[0]
        if x is None or x.node is None or x.node.op != "Add" or edits.is_replaced(x):
            continue
        if x.rank == 3 and x.dtype in (torch.float16, torch.float32):
            with edits.beside(x.node) as g:
                edits.replace(x, g.append("Sum", x.node.inputs, {}, [Like(x.dtype, x.shape)])[0])
