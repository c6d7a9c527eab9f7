"""Arithmetic in which a short row, such as a point's two coordinates, is broadcast over the axes just before it.

ONNX Runtime would take one short row at a time. Expanding the operand first is up to eight times as fast.
"""

from __future__ import annotations

import functools
import math

import torch

from atenforge.ops import Builder, Tensor, same
from atenforge.ops.runtimes.onnxruntime.tables import CPU_TUNING

_LONGEST_ROW = 8
_FEWEST_COPIES = 16


def _with_long_rows(op: str, g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    if a.rank != b.rank or a.rank < 3 or not same(a.shape[-1], b.shape[-1]):
        return None
    if not isinstance(width := a.shape[-1], int) or not 1 < width <= _LONGEST_ROW:
        return None
    short, other = (a, b) if same(a.shape[-2], 1) else (b, a)
    copies: list[int] = []
    for own, size in zip(short.shape[-2::-1], other.shape[-2::-1], strict=True):
        if not same(own, 1) or not isinstance(size, int):
            break
        copies.insert(0, size)
    if math.prod(copies) < _FEWEST_COPIES or short.constant is not None:
        return None
    expanded = g.expand(short, [*short.shape[: -len(copies) - 1], *copies, width])
    return g.emit(op, [expanded if x is short else x for x in (a, b)])[0]


for _op in ("Add", "Sub", "Mul", "Div"):
    CPU_TUNING.add(_op, [torch.float32])(functools.partial(_with_long_rows, _op))
