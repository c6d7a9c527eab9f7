"""Keeps int64 indices that are only reshaped on the device, which reads such indices but can't move them.

Nothing says that they fit in int32 but their use: an index that is right lies within its axis. So each is looked up in
0, 1, ..., size - 1, and what comes out is reshaped in its place.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, same
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.provenance import node_leaves_device, operands_of
from atenforge.ops.runtimes.substitutes.narrowing import as_int32
from atenforge.ops.runtimes.webgpu.tables import DEVICE_FLOATS, repairs

# These drop no element, so what they are given is all used as an index.
_RESHAPING = op_set("Expand Reshape Squeeze Transpose Unsqueeze")
_DTYPES = (*DEVICE_FLOATS, torch.int32, torch.bool)


@repairs("Gather GatherElements ScatterElements", _DTYPES)
def along_one_axis(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, index: Tensor, *updates: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    narrowed = _reshaped_on_device(g, index, x.shape[attributes.get("axis", 0)])
    return None if narrowed is None else g.emit(op, [x, narrowed, *updates], attributes, outs)


@repairs("GatherND ScatterND", _DTYPES)
def by_coordinates(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, index: Tensor, *updates: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    node = index.node
    is_joined = node is not None and node.op == "Concat" and node.attributes["axis"] == index.rank - 1
    columns = operands_of(index) if is_joined else [index]
    if node is None or not node_leaves_device(g.target, node) or attributes.get("batch_dims"):
        return None
    if not all(same(column.shape[-1], 1) for column in columns):
        return None
    narrowed = [_in_int32(g, column, size) for column, size in zip(columns, x.shape, strict=False)]
    return g.emit(op, [x, g.cat(narrowed, -1).to(torch.int64), *updates], attributes, outs)


def _reshaped_on_device(g: Builder, index: Tensor, size: Dim) -> Tensor | None:
    node = index.node
    if node is None or node.op not in _RESHAPING or not node_leaves_device(g.target, node):
        return None
    source, *others = operands_of(index)
    inputs = [_in_int32(g, source, size), *others]
    return g.emit(node.op, inputs, node.attributes, [Like(torch.int32, index.shape)])[0]


def _in_int32(g: Builder, index: Tensor, size: Dim) -> Tensor:
    for narrowed in (_reshaped_on_device(g, index, size), as_int32(g, index)):
        if narrowed is not None:
            return narrowed
    # The table is never empty: the index may yet be expanded to nothing.
    return g.take(g.arange(g.sizes.max(size, 1), torch.int32), 0, index)
