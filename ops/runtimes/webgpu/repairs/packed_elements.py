"""Kernels that go wrong on bools and bytes, of which four share a word."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor, same, same_shape
from atenforge.ops.runtimes.webgpu.tables import repairs


@repairs("And", [torch.bool])
def and_of_one_shape(g: Builder, op: str, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor | None:
    """If it broadcasts one operand along a last axis of 4, 8, 12..., it reads the wrong byte of that operand."""
    if not a.rank or not b.rank or same_shape(a.shape, b.shape):
        return None
    a, b = g.broadcast(a, b)
    return a & b


@repairs("DequantizeLinear", [torch.uint8, torch.int8, torch.int32])
def with_a_scale_for_each_row(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, scale: Tensor, zero: Tensor | None = None, **attributes: Any
) -> Sequence[Tensor] | None:
    """With one scale it has a shader for four elements at a time and one for single elements, and caches both under one
    key. Whichever ran first in the process is then used for tensors of any size.
    """
    if attributes.get("block_size") or (isinstance(scale.numel, int) and scale.numel > 1):
        return None
    dims = [dim for dim, size in enumerate(x.shape) if isinstance(size, int) and size > 1]
    if not dims or not same(scale.numel, 1) or g.opset < 13:
        return [_by_arithmetic(g, x, scale, zero, attributes.get("axis", 1)).to(outs[0].dtype)]
    dim = min(dims, key=lambda dim: int(x.shape[dim]))
    lists = [g.expand(value, [x.shape[dim]]) for value in (scale, zero) if value is not None]
    return g.emit(op, [x, *lists], attributes | {"axis": dim}, outs)


def _by_arithmetic(g: Builder, x: Tensor, scale: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    def along_axis(value: Tensor) -> Tensor:
        shape = [] if same(value.numel, 1) else [value.numel, *[1] * (x.rank - axis % x.rank - 1)]
        return g.reshape(value.to(torch.float32), shape)

    levels = x.to(torch.float32)
    return (levels if zero is None else levels - along_axis(zero)) * along_axis(scale)
