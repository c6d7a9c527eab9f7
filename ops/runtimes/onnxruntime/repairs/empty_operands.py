"""ONNX Runtime 1.20 takes an empty constant for a neutral operand, and may fail to load while it drops the node."""

from __future__ import annotations

from atenforge.ops import FLOATS, INTEGERS, Builder, Tensor, expands


def _without_elements(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    if any(x.constant is not None and x.is_empty for x in (a, b)):
        return g.full(g.broadcast_shape(a.shape, b.shape), 0, a.dtype)
    return None


for _op in ("Add", "Sub", "Mul", "Div"):
    expands(_op, (*FLOATS, *INTEGERS), repair=True)(_without_elements)
