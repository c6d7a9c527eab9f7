"""Keeps the optimizer from making a Transpose of bools, which the device lacks.

The provider's convolutions and pools have their channels last. The optimizer puts a Transpose after each, and moves it
on through elementwise nodes, comparisons among them. It stops at a Reshape, which costs the device nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.core.inference import op_set
from atenforge.ops.runtimes.webgpu.tables import repairs

_WITH_CHANNELS_LAST = op_set("AveragePool BatchNormalization Conv ConvTranspose MaxPool")


@repairs("Equal Greater GreaterOrEqual Less LessOrEqual")
def compared_flat(g: Builder, op: str, outs: Sequence[Like], x: Tensor, bound: Tensor) -> Tensor | None:
    if bound.rank or x.node is None or x.node.op not in _WITH_CHANNELS_LAST:
        return None
    return g.reshape(g.emit(op, [g.flatten(x), bound])[0], x.shape)
