"""OpenVINO divides by multiplying with the reciprocal, so 3 x / x may fall just short of 3.

Where a whole number is made of a quotient, that is corrected by its exact remainder. The product in the remainder is
taken in halves of 12 bits, which multiply without rounding (Dekker 1971).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from atenforge.ops import Builder, Tensor, is_integral
from atenforge.ops.core.dtypes import TORCH_TYPES
from atenforge.ops.runtimes.openvino.repairs.table import REPAIRS

_SPLITTER = 2.0**12 + 1


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


def _corrected(g: Builder, quotient: Tensor, a: Tensor, b: Tensor) -> Tensor:
    rest = a
    for factor in _halves(quotient):
        for other in _halves(b):
            rest = rest - factor * other
    better = quotient + rest / b
    return g.where(abs(better) < math.inf, better, quotient)


def _is_power_of_two(x: Tensor) -> bool:
    return x.constant is not None and bool((torch.frexp(x.constant).mantissa.abs() == 0.5).all())


def _exact(g: Builder, x: Tensor) -> Tensor | None:
    """A quotient, or a multiple of one, after the correction. None for any other value."""
    if x.node is None or x.node.op not in ("Div", "Mul"):
        return None
    a, b = (y for y in x.node.inputs if y is not None)
    if x.node.op == "Mul":
        factors = [_exact(g, y) if y.node and y.node.op == "Div" else None for y in (a, b)]
        if all(y is None for y in factors):
            return None
        first, second = (old if new is None else new for old, new in zip((a, b), factors, strict=True))
        return first * second
    if _is_power_of_two(b):
        return None
    # In float32, or the halves of a float64 constant would be folded with more bits than OpenVINO has.
    return _corrected(g, *(y.to(torch.float32) for y in (x, a, b))).to(x.dtype)


def _of_exact_quotient(op: str) -> Callable[..., Tensor | None]:
    def repaired(g: Builder, x: Tensor, **attributes: Any) -> Tensor | None:
        if op == "Cast" and not is_integral(TORCH_TYPES[attributes["to"]]):
            return None
        return None if (exact := _exact(g, x)) is None else g.emit(op, [exact], attributes)[0]

    return repaired


for _op in ("Cast", "Ceil", "Floor", "Round"):
    REPAIRS.add(_op, (torch.float32, torch.float64))(_of_exact_quotient(_op))
