"""Stored levels of four bits. From opset 21 on ONNX has dtypes for them. Before, the graph unpacks them from bytes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, UnsupportedError, expands
from atenforge.ops.core.dtypes import INT4, NIBBLES, UINT4, packed_nibbles

# The first to have them, and scales in blocks.
_OPSET = 21
_RANGES = {INT4: (-8, 7), UINT4: (0, 15)}
_WHOLE_BYTES = {INT4: torch.int8, UINT4: torch.uint8}


def reach_opset(g: Builder) -> bool:
    """Whether the file has that opset. It gets it if the user named none: a graph for 20 means the same there."""
    if g.opset == _OPSET - 1 and g.target.opset_is_default and _OPSET in g.target.opsets:
        g.target, g.opset = dataclasses.replace(g.target, opset=_OPSET), _OPSET
    return g.opset >= _OPSET


def dtype_for(levels: Tensor, zero_point: Tensor, limits: Sequence[Dim] | None) -> torch.dtype | None:
    """The 4-bit dtype that holds these stored levels, if their grid has no more than 16."""
    if limits is None or levels.constant is None or zero_point.constant is None or levels.is_empty or not levels.rank:
        return None
    if not all(isinstance(limit, int) for limit in limits):
        return None
    ends = [*map(int, limits), *(int(end) for x in (levels.constant, zero_point.constant) for end in x.aminmax())]
    return next((dtype for dtype, (low, high) in _RANGES.items() if low <= min(ends) and max(ends) <= high), None)


def narrowed(x: Tensor, dtype: torch.dtype) -> Tensor:
    """A stored tensor of bytes in a 4-bit dtype, for which PyTorch has no kernel but a view."""
    assert x.constant is not None
    memo, key = x.g.main.memo, ("narrowed", id(x), dtype)
    if key not in memo:  # Each copy would be stored.
        memo[key] = x.g.constant(x.constant.contiguous().view(dtype), x.name or "levels")
    stored: Tensor = memo[key]
    return stored


def widened(x: Tensor) -> Tensor:
    """Undoes `narrowed`. Any other tensor stays as it is."""
    if x.dtype not in NIBBLES:
        return x
    assert x.constant is not None
    return x.g.constant(x.constant.view(_WHOLE_BYTES[x.dtype]), x.name)


def from_bytes(levels: Tensor, dtype: torch.dtype, rows: Tensor | None = None) -> Tensor:
    """Stored `levels` as float32, from a tensor that holds two in each byte. With `rows`, only those of them."""
    assert levels.constant is not None
    g, low = levels.g, _RANGES[dtype][0]
    pairs = g.constant(packed_nibbles(levels.constant - low), levels.name)
    pairs = (pairs if rows is None else g.take(pairs, 0, rows)).to(torch.float32)
    upper = g.op.Floor(pairs * (1 / 16))
    unpacked = g.flatten(g.stack([pairs - upper * 16, upper], -1), -2)
    return g.narrow(unpacked, -1, 0, levels.shape[-1]) + low


@expands("DequantizeLinear", NIBBLES)
def _as_it_is(g: Builder, levels: Tensor, *grid: Tensor, **attributes: Any) -> Sequence[Tensor]:
    """No table of kernels lists these dtypes, though every runtime that loads the opset has the kernel."""
    if g.opset < _OPSET:
        raise UnsupportedError(f"4-bit tensors need opset {_OPSET} or later")
    return g.append("DequantizeLinear", [levels, *grid], attributes, [Like(torch.float32, levels.shape)])
