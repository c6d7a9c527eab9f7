"""When an activation can be left to the runtime's own kernel."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Scalar, Tensor


def has_kernel(g: Builder, op: str, x: Tensor, *attributes: Scalar) -> bool:
    """Attributes are float32 numbers fixed in the file: too coarse for float64, and no place for a runtime value."""
    fixed = all(isinstance(value, int | float) for value in attributes)
    return fixed and x.dtype != torch.float64 and g.runs(op, x.dtype)


def for_fusion(x: Tensor) -> Tensor:
    """`x`, for a chain of nodes that runtimes fuse or run in float32. Bfloat16 would be rounded at each step, and so
    would float16 on a target that has us widen its products."""
    is_rounded = x.dtype == torch.bfloat16 or (x.dtype == torch.float16 and not x.g.runs("MatMul", x.dtype))
    return x.to(torch.float32) if is_rounded else x
