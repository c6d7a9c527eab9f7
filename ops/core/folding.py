"""Computes small nodes whose inputs are all constants, while the graph is built."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops.core.tensor import Like, Tensor

# Larger results are left to the runtime, so that weights are neither copied nor stored twice.
FOLD_LIMIT = 1024

_ELEMENTWISE: dict[str, Callable[..., torch.Tensor]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "And": torch.logical_and,
    "Equal": torch.eq,
    "Floor": torch.floor,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "IsNaN": torch.isnan,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Where": torch.where,
}
_UNCOMPUTABLE = (torch.uint16, torch.uint32, torch.uint64)


def fold(op: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any], out: Like) -> torch.Tensor | None:
    """The node's value, or None to leave it in the graph."""
    shape = [size for size in out.shape if isinstance(size, int)]
    if len(shape) < len(out.shape):
        return None
    if 0 in shape:
        return torch.empty(shape, dtype=out.dtype, device="cpu")
    values = [x.constant for x in inputs if x is not None and x.constant is not None]
    if not values or len(values) < len(inputs) or math.prod(shape) > FOLD_LIMIT:
        return None
    first = values[0]
    if op in ("Reshape", "Squeeze", "Unsqueeze"):
        return first.reshape(shape)
    if op == "Cast":
        return first.to(out.dtype)
    if op == "Expand":
        return first.expand(shape)
    if op == "Transpose":
        return first.permute(attributes["perm"])
    if op == "Concat":
        return torch.cat(values, attributes["axis"])
    if op == "Div" and first.is_floating_point():
        return first / values[1]
    if op == "Range" and not first.is_floating_point():
        return first + values[2] * torch.arange(shape[0], dtype=out.dtype, device="cpu")
    if op in _ELEMENTWISE and values[-1].dtype not in _UNCOMPUTABLE:
        return _ELEMENTWISE[op](*values)
    return None
