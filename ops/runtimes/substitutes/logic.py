"""Tests for NaN and infinities, and the logical ops, from comparisons, And and Not."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import FLOATS, Builder, Like, Tensor
from atenforge.ops.core.rewrites import SUBSTITUTES


@SUBSTITUTES.add("IsNaN", FLOATS)
def differs_from_itself(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor:
    """A shader's compiler may assume that x == x, but Equal's kernel does not know that its inputs are one tensor."""
    return ~g.binary("Equal", x, x)


@SUBSTITUTES.add("IsInf", FLOATS)
def beyond_the_finite(
    g: Builder, outs: Sequence[Like], x: Tensor, detect_negative: int = 1, detect_positive: int = 1
) -> Tensor | None:
    return abs(x) > torch.finfo(x.dtype).max if detect_negative and detect_positive else None


@SUBSTITUTES.add("Or", [torch.bool])
def not_neither(g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor:
    return _negated(_negated(a) & _negated(b))


@SUBSTITUTES.add("Xor", [torch.bool])
def unequal(g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor:
    return a != b


@SUBSTITUTES.add("BitwiseNot", [torch.int32, torch.int64])
def complement(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor:
    return -1 - x


def _negated(x: Tensor) -> Tensor:
    source = x.node.inputs[0] if x.node and x.node.op == "Not" else None
    return ~x if source is None else source
