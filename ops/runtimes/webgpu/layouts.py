"""Keeps the optimizer from making a Transpose of bools, which the device lacks.

The provider's convolutions and pools have their channels last. The optimizer puts a Transpose after each, and moves it
on through elementwise nodes, onto their masks too. It stops at a Reshape, which costs the device nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from atenforge.ops import Builder, Like, Tensor, same_shape
from atenforge.ops.core.inference import op_set
from atenforge.ops.runtimes.webgpu.tables import repairs

_WITH_CHANNELS_LAST = op_set("AveragePool BatchNormalization Conv ConvTranspose MaxPool")


@repairs("Equal Greater GreaterOrEqual Less LessOrEqual Where")
def flattened(g: Builder, op: str, outs: Sequence[Like], *operands: Tensor) -> Tensor | None:
    first = next((x for x in operands if x.node and x.node.op in _WITH_CHANNELS_LAST), None)
    if first is None or not all(x.rank == 0 or same_shape(x.shape, first.shape) for x in operands):
        return None
    return g.reshape(g.emit(op, [g.flatten(x) if x.rank else x for x in operands])[0], first.shape)
