"""TopK fills each row up to a power of two with the last finite number, which then beats an infinity, at index -1."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor
from atenforge.ops.runtimes.substitutes.ranges import interval_of
from atenforge.ops.runtimes.webgpu.tables import repairs


@repairs("TopK")
def with_full_rows(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, k: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    """Our own filling comes last among equals."""
    if interval_of(x).magnitude < torch.finfo(x.dtype).max:
        return None
    axis = attributes.get("axis", -1)
    missing = _next_power_of_two(g, x.shape[axis]) - x.shape[axis]
    rows = g.pad(x, {axis: (0, missing)}, -math.inf if attributes.get("largest", 1) else math.inf)
    return g.emit(op, [rows, k], attributes, outs)


def _next_power_of_two(g: Builder, size: Dim) -> Dim:
    if isinstance(size, int):
        return 1 << max(size - 1, 0).bit_length()
    # In two lists, each short enough for the runtime to keep beside the sizes.
    halves = (g.vector([2**i for i in range(first, first + 16)]) for first in (0, 16))
    below = [g.reduce("ReduceMax", g.where(powers < size, powers, 0)) for powers in halves]
    return g.size_from(g.maximum(g.maximum(*below) * 2, 1), low=1)
