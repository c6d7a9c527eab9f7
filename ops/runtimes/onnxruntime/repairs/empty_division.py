"""ONNX Runtime fails on an integer divisor of zero even when there is nothing to divide, as in `x % len(x)`."""

from __future__ import annotations

import functools
import math
from typing import Any

from atenforge.ops import INTEGERS, Builder, Tensor, expands, known, same_shape


def _with_idle_divisor_of_one(op: str, g: Builder, a: Tensor, b: Tensor, **attributes: Any) -> Tensor | None:
    if same_shape(a.shape, b.shape) or known(a.numel > 0) or (b.constant is not None and b.constant.all()):
        return None
    is_empty = math.prod(g.broadcast_shape(a.shape, b.shape)) == 0
    return g.emit(op, [a, g.where(is_empty, 1, b)], attributes)[0]


for _op in ("Div", "Mod"):
    expands(_op, INTEGERS, repair=True)(functools.partial(_with_idle_divisor_of_one, _op))
