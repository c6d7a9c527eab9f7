"""Functions whose WGSL builtins are rough, overflow early, or leave out the cases that C defines."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.runtimes.webgpu.tables import repairs

_FLOAT32 = [torch.float32]
# Beyond this, 1 + x^2 rounds to x^2.
_LARGE = 1e10
# exp(x) is finite up to here.
_BEFORE_OVERFLOW = 88.0
_MOST_MULTIPLIED = 16


@repairs("Asin", _FLOAT32)
def asin(g: Builder, op: str, outs: Sequence[Like], x: Tensor) -> Tensor:
    """WGSL asks only four digits of `asin` and `acos`."""
    return g.emit("Atan", [x / g.sqrt((1 - x) * (1 + x))])[0]


@repairs("Acos", _FLOAT32)
def acos(g: Builder, op: str, outs: Sequence[Like], x: Tensor) -> Tensor:
    return 2 * g.emit("Atan", [g.sqrt((1 - x) / (1 + x))])[0]


@repairs("Asinh", _FLOAT32)
def asinh(g: Builder, op: str, outs: Sequence[Like], x: Tensor) -> Tensor:
    """The builtin squares its argument."""
    far = g.log(abs(x)) + math.log(2)
    return g.where(abs(x) > _LARGE, g.where(x < 0, -far, far), g.op.Asinh(x))


@repairs("Acosh", _FLOAT32)
def acosh(g: Builder, op: str, outs: Sequence[Like], x: Tensor) -> Tensor:
    near = g.log1p(x - 1 + g.sqrt(x - 1) * g.sqrt(x + 1))
    return g.where(x > _LARGE, g.log(x) + math.log(2), near)


@repairs("Sinh Cosh", _FLOAT32)
def hyperbolic(g: Builder, op: str, outs: Sequence[Like], x: Tensor) -> Tensor:
    """exp(x) / 2 is still finite a little after exp(x) has overflowed."""
    root = g.exp(abs(x) / 2)
    far = root / 2 * root
    return g.where(abs(x) > _BEFORE_OVERFLOW, far if op == "Cosh" else g.where(x < 0, -far, far), g.emit(op, [x])[0])


@repairs("Pow", _FLOAT32)
def power(g: Builder, op: str, outs: Sequence[Like], x: Tensor, exponent: Tensor) -> Tensor | None:
    """The kernel is 2^(y log2 |x|) with a sign. It gives 0 for 0^-1, and NaN for 1^inf."""
    if exponent.constant is not None and exponent.rank == 0:
        value = exponent.constant.item()
        if value in (0.5, 2):  # A root and a square are special to it, and norms are recognized by theirs.
            return None
        if value in range(-_MOST_MULTIPLIED, _MOST_MULTIPLIED + 1) and value:
            product = _multiplied(x, abs(int(value)))
            return product if value > 0 else g.op.Reciprocal(product)
    y, size = exponent.to(x.dtype), abs(x)
    # It also fails on some pairs of shapes that it should broadcast.
    operands = g.broadcast(size, y) if y.rank else [size, y]
    of_zero = g.where(y < 0, math.inf, g.where(y > 0, 0, y + 1))
    magnitude = g.where(size == 0, of_zero, g.where(size == 1, 1, g.op.Pow(*operands)))
    is_whole = g.op.Floor(y) == y
    is_odd = is_whole & (g.op.Floor(y * 0.5) * 2 != y)
    signed = g.where(is_odd & g.signbit(x), -magnitude, magnitude)
    return g.where(~is_whole & (x < 0) & (x > -math.inf), math.nan, signed)


def _multiplied(x: Tensor, count: int) -> Tensor:
    if count == 1:
        return x
    root = _multiplied(x, count // 2)
    return root * root * x if count % 2 else root * root
