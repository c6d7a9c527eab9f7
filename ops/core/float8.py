"""Casts to the float8 dtypes, which overflow as PyTorch's do."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch

from atenforge.ops.core.tensor import Tensor
from atenforge.ops.core.torch_behaviour import saturates_float8

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

# From the largest float8_e5m2, 57344, to the next that it would have.
_HALFWAY_TO_INF = 61440.0
# The same for float8_e4m3fn, from 448. This tie rounds down.
_HALFWAY_TO_NAN = 464.0


def to_float8(g: Builder, x: Tensor, dtype: torch.dtype) -> Tensor:
    g.require_dtype(dtype)
    x = x.to(torch.float32)  # As PyTorch does, which rounds a float64 twice.
    if x.constant is not None:
        return g.constant(x.constant.to(dtype), x.name)
    if saturates_float8(dtype):  # Not by Cast's own attribute: runtimes and opsets differ on what that makes of inf.
        x = g.op.Clip(x, torch.finfo(dtype).min, torch.finfo(dtype).max)
    elif dtype == torch.float8_e5m2:  # ONNX Runtime makes NaN of a value that rounds up to inf.
        x = g.where(abs(x) >= _HALFWAY_TO_INF, x * math.inf, x)
    elif dtype == torch.float8_e4m3fn:  # And the largest value of one that rounds up to NaN.
        x = g.where(abs(x) > _HALFWAY_TO_NAN, math.nan, x)
    return g.emit("Cast", [x], {"to": dtype, "saturate": 0})[0]
