"""Kernels that turn NaN into a number, since WGSL's `max`, `min` and `clamp` may. Those of Max and Min test for it."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.runtimes.webgpu.tables import repairs


@repairs("Relu")
def relu(g: Builder, op: str, outs: Sequence[Like], x: Tensor) -> Tensor:
    return g.maximum(x, 0)


@repairs("Clip")
def clip(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, low: Tensor | None = None, high: Tensor | None = None
) -> Tensor:
    return g.clamp(x, low, high)


@repairs("HardSigmoid", [torch.float32])
def hard_sigmoid(g: Builder, op: str, outs: Sequence[Like], x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return g.clamp(x * alpha + beta, 0, 1)


@repairs("Softmax", [torch.float32])
def softmax(g: Builder, op: str, outs: Sequence[Like], x: Tensor, axis: int = -1) -> Tensor:
    """A row that should be NaN comes out as zeros. Any other adds up to 1."""
    weights: Tensor = g.op.Softmax(x, axis=axis)
    return weights / g.sum(weights, axis, keepdim=True)
