"""Backports of the bitwise ops, by arithmetic on one base-16 digit at a time."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch

from atenforge.ops.core.backports.table import before
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

_BASE = 16


@before(18, "BitwiseNot")
def invert(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor:
    return (-1 - x.to(torch.int64)).to(x.dtype)


def _by_digits(function: Callable[[int, int], int], g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor:
    """Floor division gives the digits of two's complement, and the sum wraps round into the sign."""
    dtype = a.dtype
    working = torch.int64 if dtype.itemsize >= 4 else torch.int32
    table = g.tensor([function(i, j) for i in range(_BASE) for j in range(_BASE)], working)
    a, b, digits = a.to(working), b.to(working), []
    for _ in range(2 * dtype.itemsize):
        low_a, low_b = a % _BASE, b % _BASE
        digits.append(g.take(table, 0, low_a * _BASE + low_b))
        a, b = g.op.Div(a - low_a, _BASE), g.op.Div(b - low_b, _BASE)
    return functools.reduce(lambda high, low: high * _BASE + low, reversed(digits)).to(dtype)


for _op, _function in (("And", operator.and_), ("Or", operator.or_), ("Xor", operator.xor)):
    before(18, f"Bitwise{_op}")(functools.partial(_by_digits, _function))
