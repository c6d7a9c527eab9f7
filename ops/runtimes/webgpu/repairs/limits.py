"""Nodes with more results, or operands of fewer axes, than their kernels can take."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.runtimes.webgpu.tables import DEVICE_FLOATS, repairs

_DTYPES = (*DEVICE_FLOATS, torch.int32)
# WebGPU promises a shader eight buffers, and one is the input.
_MOST_PARTS = 7


@repairs("Split", _DTYPES)
def by_slices(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, *_: Tensor, **attributes: Any
) -> list[Tensor] | None:
    axis = attributes.get("axis", 0)
    lengths = [length for out in outs if (length := out.shape[axis]) is not None]
    if len(outs) <= _MOST_PARTS or len(lengths) < len(outs):
        return None
    starts = itertools.accumulate(lengths, initial=0)
    return [g.narrow(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


@repairs("Gemm", [torch.float32])
def with_an_addend_that_has_an_axis(
    g: Builder, op: str, outs: Sequence[Like], a: Tensor, b: Tensor, addend: Tensor | None = None, **attributes: Any
) -> Sequence[Tensor] | None:
    """One of rank 0 ends the process."""
    if addend is None or addend.rank:
        return None
    return g.emit(op, [a, b, g.unsqueeze(addend, 0)], attributes, outs)
