"""ONNX ops that the provider turns into Core ML ops which compute something else."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from atenforge.ops.core.rewrites import Rewrites
from atenforge.ops.core.tensor import Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

REPAIRS = Rewrites()


@REPAIRS.add("Reciprocal", [torch.float16, torch.float32])
def reciprocal_by_division(g: Builder, x: Tensor) -> Tensor:
    """Core ML's `inverse` adds 1e-4 to its argument."""
    return g.tensor(1, x.dtype) / x


@REPAIRS.add("Div", [torch.int32, torch.int64])
def truncating_division(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """Core ML's `floor_div` rounds down, and ONNX's Div towards zero. This is right whichever of them runs."""
    quotient: Tensor = g.op.Div(a, b)
    rest = a - quotient * b
    went_past = (rest != 0) & ((rest < 0) ^ (a < 0))
    return quotient + went_past.to(a.dtype)
