"""Float64 arithmetic with a constant that is almost neutral, as in `x + 1e-50` or `x * (1 + 1e-9)`.

ONNX Runtime's optimizer rounds a lone constant to float32 before it asks whether it is 0 or 1, and then drops the node.
"""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Like, Tensor, broadcast_shapes, expands

_FLOAT64 = [torch.float64]


@expands("Add", _FLOAT64, repair=True)
def add(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    if _mistaken_for(a, 0) or _mistaken_for(b, 0):
        return g.emit("Sum", [a, b], {}, [Like(a.dtype, broadcast_shapes(a.shape, b.shape))])[0]
    return None


@expands("Sub", _FLOAT64, repair=True)
def subtract(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    return a + -b if _mistaken_for(b, 0) else None


@expands("Mul", _FLOAT64, repair=True)
def multiply(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    return -a * -b if _mistaken_for(a, 1) or _mistaken_for(b, 1) else None


@expands("Div", _FLOAT64, repair=True)
def divide(g: Builder, a: Tensor, b: Tensor) -> Tensor | None:
    return -a / -b if _mistaken_for(b, 1) else None


def _mistaken_for(x: Tensor, neutral: int) -> bool:
    value = x.constant
    return value is not None and value.numel() == 1 and value.float().item() == neutral != value.item()
