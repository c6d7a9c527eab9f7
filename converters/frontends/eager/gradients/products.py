"""`matmul` and `linear`, whose own definitions choose among equivalent products by sizes and strides."""

from __future__ import annotations

import math
from typing import Any

import torch

from atenforge.converters.frontends.eager.gradients.composites import defines
from atenforge.converters.frontends.eager.gradients.shapes import common_shape, is_static, shape_of
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.ops import aten


@defines(aten.matmul.default)
def _matmul(trace: Trace, a: torch.Tensor, b: torch.Tensor) -> Any:
    if is_static(a, b) or not (a.ndim and b.ndim):
        return NotImplemented
    if a.ndim == 1:
        return torch.dot(a, b) if b.ndim == 1 else torch.matmul(a.unsqueeze(0), b).squeeze(-2)
    if b.ndim == 1:
        return torch.matmul(a, b.unsqueeze(1)).squeeze(-1)
    (*of_a, rows, inner), (*of_b, depth, columns) = shape_of(a), shape_of(b)
    if not of_b:
        return (
            torch.mm(a.reshape(math.prod(of_a) * rows, inner), b).view(*of_a, rows, columns) if of_a else torch.mm(a, b)
        )
    batch = common_shape(of_a, of_b)
    a = a.expand(*batch, rows, inner).reshape(math.prod(batch), rows, inner)
    b = b.expand(*batch, depth, columns).reshape(math.prod(batch), depth, columns)
    return aten._unsafe_view.default(torch.bmm(a, b), [*batch, rows, columns])


@defines(aten.linear.default)
def _linear(trace: Trace, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    if is_static(x, weight) and not trace.is_transformed:  # Under `vmap`, the dynamic axis is out of sight.
        return NotImplemented
    product = torch.matmul(x, weight.t())
    return product if bias is None else product + bias
