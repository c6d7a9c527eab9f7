"""ONNX Runtime compares float16 in float32, and drops a cast to float16 that its own cast back would follow.

The value is then compared before its rounding. The runtime keeps both casts if they are ours.
"""

from __future__ import annotations

import functools

import torch

from atenforge.ops import Builder, Like, Tensor, expands


def _after_rounding(op: str, g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    if not any(x.node and x.node.op == "Cast" for x in (a, b)):
        return None
    out = Like(torch.bool, g.broadcast_shape(a.shape, b.shape))
    return g.emit(op, [a.to(torch.float32), b.to(torch.float32)], {}, [out])[0]


for _op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
    expands(_op, [torch.float16], repair=True)(functools.partial(_after_rounding, _op))
