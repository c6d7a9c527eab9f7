"""OpenVINO keeps float16 and bfloat16 in float32 between nodes, and drops the casts that would round them.

That is only more precise, until something is decided by the value. So the rounding is done by arithmetic where a
comparison or a whole number is made of it, and where a lowering rounds a step on purpose.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

from atenforge.ops import HALVES, Builder, Like, Tensor, is_integral
from atenforge.ops.core.dtypes import ONNX_TYPES, TORCH_TYPES
from atenforge.ops.core.inference import op_set
from atenforge.ops.runtimes.openvino.repairs.table import REPAIRS

_MOVING = op_set("Expand Gather GatherElements Reshape Slice Squeeze Transpose Unsqueeze")
# The step of a smaller bfloat16 has no reciprocal in float32.
_LEAST_EXPONENT = -100


def _is_unrounded(x: Tensor) -> bool:
    source: Tensor | None = x
    while source is not None and source.node and source.node.op in _MOVING:
        source = source.node.inputs[0]
    return x.dtype in HALVES and source is not None and source.node is not None


def _rounded(g: Builder, half: Tensor) -> Tensor:
    """In float32. The logarithm may be off by one just beside a power of two, which either step rounds to."""
    info = torch.finfo(half.dtype)
    (wide,) = g.append("Cast", [half], {"to": ONNX_TYPES[torch.float32]}, [Like(torch.float32, half.shape)])
    x = g.op.Identity(wide)  # Or the comparisons below would take it for one more cast to round.
    least = max(math.log2(info.smallest_normal), _LEAST_EXPONENT)
    exponent = g.op.Clip(g.op.Floor(g.log(abs(x)) * math.log2(math.e)), least, 127.0)
    step = 2.0**exponent * info.eps
    nearest = g.op.Round(x * (1 / step)) * step
    nearest = g.where(abs(nearest) > info.max, x * math.inf, nearest)
    return g.where(abs(x) < 2.0**_LEAST_EXPONENT, x, nearest) if least == _LEAST_EXPONENT else nearest


@REPAIRS.add("Cast", HALVES)
def widen_rounded(g: Builder, x: Tensor, to: int, **_: int) -> Tensor | None:
    dtype = TORCH_TYPES[to]
    is_on_purpose = x.node is not None and x.node.op == "Cast" and x.node.origin == g.origin
    if _is_unrounded(x) and (is_on_purpose or is_integral(dtype)):
        return _rounded(g, x).to(dtype)
    # Straight to an integer, it clamps an infinity to the largest half.
    return (x.to(torch.float32) * 1.0).to(dtype) if is_integral(dtype) and dtype != torch.bool else None


def _decided_by(g: Builder, x: Tensor) -> Tensor | None:
    """The rounded value, if `x` is an unrounded half or a cast of one to float32."""
    source = x.node.inputs[0] if x.dtype == torch.float32 and x.node and x.node.op == "Cast" else x
    return _rounded(g, source) if source is not None and _is_unrounded(source) else None


def _on_rounded_operands(op: str) -> Callable[..., Tensor | None]:
    def repaired(g: Builder, *operands: Tensor) -> Tensor | None:
        if len(operands) == 2 and operands[0] is operands[1]:
            return None
        rounded = [_decided_by(g, x) for x in operands]
        if all(x is None for x in rounded):
            return None
        (result,) = g.emit(
            op, [x.to(torch.float32) if y is None else y for x, y in zip(operands, rounded, strict=True)]
        )
        return result.to(operands[0].dtype) if result.is_floating else result

    return repaired


for _op in ("Ceil", "Equal", "Floor", "Less", "LessOrEqual", "Round"):
    REPAIRS.add(_op, (*HALVES, torch.float32))(_on_rounded_operands(_op))
