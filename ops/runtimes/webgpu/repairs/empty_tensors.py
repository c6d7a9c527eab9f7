"""Kernels that fail on an empty tensor, or end the process by dividing by its length."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, known, same_shape
from atenforge.ops.runtimes.substitutes.ranges import interval_of_dtype
from atenforge.ops.runtimes.webgpu.tables import DEVICE_FLOATS, repairs


def unless_empty(
    g: Builder, count: Dim, compute: Callable[[], Sequence[Tensor]], outs: Sequence[Like], value: float = 0
) -> Sequence[Tensor] | None:
    """Results that are all `value` if `count` is 0. None if it never is."""
    shapes = [[size for size in out.shape if size is not None] for out in outs]
    if known(count > 0) or any(len(shape) < len(out.shape) for shape, out in zip(shapes, outs, strict=True)):
        return None
    return g.cond(
        count > 0, compute, lambda: [g.full(shape, value, out.dtype) for shape, out in zip(shapes, outs, strict=True)]
    )


@repairs("Softmax", [torch.float32])
@repairs("ScatterND TopK", (*DEVICE_FLOATS, torch.int32))
def without_elements(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, *others: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    return unless_empty(g, x.numel, lambda: g.emit(op, [x, *others], attributes, outs), outs)


@repairs("ReduceMax ReduceMin", (*DEVICE_FLOATS, torch.int32))
def extreme_of_nothing(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, *axes: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    low, high = interval_of_dtype(x.dtype)
    neutral = low if op == "ReduceMax" else high
    return unless_empty(g, x.numel, lambda: g.emit(op, [x, *axes], attributes, outs), outs, neutral)


@repairs("MatMul", [torch.float32])
def product_of_no_terms(g: Builder, op: str, outs: Sequence[Like], a: Tensor, b: Tensor) -> Sequence[Tensor] | None:
    """Nor can it broadcast a batch of 1 to one of 0."""
    is_broadcast = b.rank > 2 and not same_shape(a.shape[:-2], b.shape[:-2])
    batch = math.prod(g.broadcast_shape(a.shape[:-2], b.shape[:-2])) if is_broadcast else 1
    return unless_empty(g, a.shape[-1] * batch, lambda: g.emit(op, [a, b], {}, outs), outs)
