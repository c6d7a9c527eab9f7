"""MaxPool's kernel fails if it is asked for indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor, UnsupportedError
from atenforge.ops.runtimes.webgpu.tables import repairs

_NOWHERE = 2**31 - 1


@repairs("MaxPool")
def with_indices(g: Builder, op: str, outs: Sequence[Like], x: Tensor, **attributes: Any) -> list[Tensor] | None:
    """One axis at a time, each window is gathered beside its positions, and the first that has the maximum is kept."""
    if len(outs) == 1:
        return None
    if attributes.keys() - {"kernel_shape", "strides", "dilations", "pads"}:
        raise UnsupportedError(f"{g.target} gives MaxPool's indices only for plain windows")
    (maxima,), rank = g.emit(op, [x], attributes, outs[:1]), x.rank - 2
    strides, dilations = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads = attributes.get("pads", [0] * 2 * rank)
    widths = {2 + i: (pads[i], pads[rank + i]) for i in range(rank)}
    count = g.guard(g.tensor(x.numel, torch.int32), x.numel < _NOWHERE, "a tensor is too large for 32-bit indices")
    positions = g.op.Range(g.tensor(0, torch.int32), count, 1, out=Like(torch.int32, [x.numel]))
    values, positions = g.pad(x, widths, -math.inf), g.pad(g.reshape(positions, x.shape), widths, _NOWHERE)
    for i in reversed(range(rank)):
        dim = 2 + i
        starts = g.arange(maxima.shape[dim], torch.int32) * strides[i]
        taps = g.unsqueeze(starts, 1) + g.arange(attributes["kernel_shape"][i], torch.int32) * dilations[i]
        windows, positions = g.take(values, dim, taps), g.take(positions, dim, taps)
        values = g.reduce("ReduceMax", windows, dim + 1)
        positions = g.reduce("ReduceMin", g.where(windows < g.unsqueeze(values, dim + 1), _NOWHERE, positions), dim + 1)
    return [maxima, positions.to(torch.int64)]
