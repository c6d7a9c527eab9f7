"""Arithmetic between a number and a tensor whose last size is 1, such as one coordinate of a grid.

ONNX Runtime takes such a tensor one element at a time, 25 times as slowly, unless the number has the tensor's rank.
"""

from __future__ import annotations

import functools

import torch

from atenforge.ops import Builder, Tensor, same
from atenforge.ops.runtimes.onnxruntime.tables import CPU_TUNING


def _with_equal_ranks(op: str, g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    column, number = (a, b) if a.rank else (b, a)
    if number.rank or number.constant is None or column.rank < 2 or not same(column.shape[-1], 1):
        return None
    if _is_statistic(column):
        return None
    ranked = g.reshape(number, [1] * column.rank)
    return g.emit(op, [ranked if x is number else x for x in (a, b)])[0]


def _is_statistic(x: Tensor) -> bool:
    """A hand-written norm is fused only if its numbers are scalars."""
    return x.node is not None and x.node.op in ("ReduceMean", "Sqrt")


for _op in ("Add", "Sub", "Mul", "Div"):
    CPU_TUNING.add(_op, [torch.float32])(functools.partial(_with_equal_ranks, _op))
