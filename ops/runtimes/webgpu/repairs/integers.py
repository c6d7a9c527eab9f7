"""Integer kernels that go through floats, or that answer where PyTorch raises an error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.runtimes.substitutes.ranges import interval_of
from atenforge.ops.runtimes.webgpu.tables import repairs


@repairs("Pow", [torch.int32])
def power_on_cpu(g: Builder, op: str, outs: Sequence[Like], x: Tensor, exponent: Tensor) -> Tensor:
    """The kernel computes in float32. There is none for int64."""
    return g.emit(op, [x.to(torch.int64), exponent])[0].to(x.dtype)


@repairs("ReduceSum", [torch.int32])
def exact_sum(g: Builder, op: str, outs: Sequence[Like], *inputs: Tensor, **attributes: Any) -> Sequence[Tensor]:
    """Needs none of the CPU's repair, whose CumSum takes quadratic time here."""
    return g.append(op, inputs, attributes, outs)


@repairs("Div", [torch.int32])
def checked_division(g: Builder, op: str, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor | None:
    """In WGSL, a / 0 is a."""
    low, high = interval_of(b)
    if low > 0 or high < 0 or (b.constant is not None and b.constant.all()):
        return None
    is_idle = g.tensor(math.prod(g.broadcast_shape(a.shape, b.shape)) == 0, torch.bool)
    return g.emit(op, [a, g.guard(b, g.all(b != 0) | is_idle, "an integer is divided by zero")])[0]


@repairs("Cast")
def bytes_from_floats(g: Builder, op: str, outs: Sequence[Like], x: Tensor, **_: int) -> Tensor | None:
    """A negative number would become 0, where PyTorch wraps it round."""
    return x.to(torch.int32).to(torch.uint8) if outs[0].dtype == torch.uint8 else None
