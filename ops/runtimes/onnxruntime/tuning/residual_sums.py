"""On the CPU, SkipLayerNormalization takes three times as long as the Add and the normalization that it replaces.

A Sum is the same addition, but is not fused. Before 1.30 the fused kernel also loses the variance beside a large mean.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import torch

from atenforge.ops.core.tensor import Node


def keep_sums_out_of_norms(nodes: Sequence[Node]) -> dict[Node, Node]:
    normalized = [node.inputs[0] for node in nodes if node.op == "LayerNormalization"]
    fusable = [x for x in normalized if x is not None and x.rank == 3 and x.dtype in (torch.float16, torch.float32)]
    return {x.node: dataclasses.replace(x.node, op="Sum") for x in fusable if x.node and x.node.op == "Add"}
