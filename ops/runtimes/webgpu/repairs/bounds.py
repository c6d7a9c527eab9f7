"""The kernels take any index. What the CPU knows anyway, sizes and constants, is checked at no cost to the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor
from atenforge.ops.core.provenance import Provenance, provenance
from atenforge.ops.runtimes.webgpu.tables import DEVICE_FLOATS, repairs

_OUT_OF_BOUNDS = "an index is out of bounds"


@repairs("Gather GatherElements ScatterElements", (*DEVICE_FLOATS, torch.int32, torch.uint8, torch.bool))
def checked_positions(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, index: Tensor, *updates: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    size, checked = x.shape[attributes.get("axis", 0)], index
    if index.constant is not None:
        checked = _within(g, index, index.constant, size)
    elif provenance(index) is Provenance.SIZES and index.rank == 0:
        checked = g.guard(index, (index >= -size) & (index < size), _OUT_OF_BOUNDS)
    return None if checked is index else g.emit(op, [x, checked, *updates], attributes, outs)


@repairs("GatherND ScatterND", (*DEVICE_FLOATS, torch.int32))
def checked_coordinates(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, index: Tensor, *updates: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    if index.constant is None:
        return None
    checked = index
    for column, size in zip(index.constant.unbind(-1), x.shape[attributes.get("batch_dims", 0) :], strict=False):
        checked = _within(g, checked, column, size)
    return None if checked is index else g.emit(op, [x, checked, *updates], attributes, outs)


@repairs("GatherElements ScatterElements", (*DEVICE_FLOATS, torch.int32))
def checked_shape(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, index: Tensor, *updates: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    """Along the other axes, the index may be no larger than the tensor."""
    checked = x
    for dim in range(x.rank):
        if dim != attributes.get("axis", 0) % x.rank:
            checked = g.guard(checked, index.shape[dim] <= x.shape[dim], "an index is larger than the tensor")
    return None if checked is x else g.emit(op, [checked, index, *updates], attributes, outs)


def _within(g: Builder, index: Tensor, values: torch.Tensor, size: Dim) -> Tensor:
    if not values.numel():
        return index
    return g.guard(index, size >= max(-int(values.min()), int(values.max()) + 1), _OUT_OF_BOUNDS)
