"""Softmax and its logarithm."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Tensor, aten, axis, lowers


def _along(g: Builder, op: str, x: Tensor, dim: int) -> Tensor:
    if x.rank == 0:
        return g.squeeze(_along(g, op, g.unsqueeze(x, 0), 0), 0)
    return g.emit(op, [x], {"axis": axis(dim, x.rank)})[0]


@lowers(aten.softmax.int, aten.special_softmax.default)
def softmax(g: Builder, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return _along(g, "Softmax", x.to(dtype), dim)


@lowers(aten.log_softmax.int, aten.special_log_softmax.default)
def log_softmax(g: Builder, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    x = x.to(dtype)
    if x.dtype != torch.float64:
        return _along(g, "LogSoftmax", x, dim)
    # ONNX Runtime's float64 kernel turns NaN into numbers.
    shifted = x - g.reduce("ReduceMax", x, dim, keepdim=True)
    return shifted - g.log(g.sum(g.exp(shifted), dim, keepdim=True))


@lowers(aten._softmax.default)
def softmax_kernel(g: Builder, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return softmax(g, x, dim, torch.float32 if half_to_float else None)


@lowers(aten._log_softmax.default)
def log_softmax_kernel(g: Builder, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return log_softmax(g, x, dim, torch.float32 if half_to_float else None)


@lowers(aten._safe_softmax.default)
def safe_softmax(g: Builder, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """Zero, where a row of nothing but -inf would give NaN."""
    weights = softmax(g, x, dim, dtype)
    return g.where(g.all(x == -math.inf, dim, keepdim=True), 0, weights) if x.is_floating else weights
