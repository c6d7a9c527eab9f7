"""Where OpenVINO loses a NaN or an infinity, and a few cheap nodes keep it.

Softmax is left alone, as is an activation of a layer: it fuses those with their neighbours, which a repair would stop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops import FLOATS, Builder, Like, Tensor
from atenforge.ops.core.dtypes import ONNX_TYPES
from atenforge.ops.core.inference import op_set
from atenforge.ops.runtimes.openvino.repairs.table import REPAIRS, TYPED_REPAIRS

_LAYERS = op_set("Conv ConvTranspose Gemm MatMul")
_AFTER_LAYERS = op_set("Add BatchNormalization Cast Mul Reshape Squeeze")
_CLAMPED = (torch.bfloat16, torch.float64)


def _may_be_nan(x: Tensor) -> bool:
    return x.constant is None or bool(x.constant.isnan().any())


@REPAIRS.add("IsNaN", FLOATS)
def is_nan(g: Builder, x: Tensor) -> Tensor:
    """Without AVX-512, IsNaN and IsInf overwrite their input, which the rest of a fused kernel may still need."""
    return x != x


@REPAIRS.add("IsInf", FLOATS)
def is_inf(g: Builder, x: Tensor, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return abs(x) == math.inf
    return x == (math.inf if detect_positive else -math.inf)


@REPAIRS.add("Greater", FLOATS)
def greater(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """Its Greater is true of a NaN, and its Less is not."""
    return b < a


@REPAIRS.add("GreaterOrEqual", FLOATS)
def greater_or_equal(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    return b <= a


@REPAIRS.add("Cast", FLOATS)
def truth(g: Builder, x: Tensor, to: int, **_: int) -> Tensor | None:
    return x != 0 if to == ONNX_TYPES[torch.bool] else None


def _keeping_nan(op: str) -> Callable[..., Tensor]:
    def repaired(g: Builder, *operands: Tensor, **attributes: float) -> Tensor:
        (result,) = g.emit(op, operands, attributes)
        for x in filter(_may_be_nan, operands):
            result = g.where(x == x, result, x)
        return result

    return repaired


for _op in ("Celu", "Exp", "Max", "Min"):
    REPAIRS.add(_op, FLOATS)(_keeping_nan(_op))


def _follows_a_layer(x: Tensor | None, depth: int = 4) -> bool:
    if x is None or x.node is None or not depth:
        return False
    is_passed_on = x.node.op in _AFTER_LAYERS and any(_follows_a_layer(y, depth - 1) for y in x.node.inputs)
    return x.node.op in _LAYERS or is_passed_on


def _activation_keeping_nan(op: str) -> Callable[..., Tensor | None]:
    def repaired(g: Builder, x: Tensor, *bounds: Tensor | None, **attributes: float) -> Tensor | None:
        return None if _follows_a_layer(x) else g.where(x == x, g.emit(op, [x, *bounds], attributes)[0], x)

    return repaired


for _op in ("Clip", "HardSigmoid", "Relu"):
    REPAIRS.add(_op, FLOATS)(_activation_keeping_nan(_op))


def _reaching_infinity(op: str, infinity: float) -> Callable[..., Tensor | None]:
    def repaired(g: Builder, x: Tensor, axes: Tensor, keepdims: int = 1) -> Tensor | None:
        """It starts from the last finite number, and not from the infinity."""
        if infinity < 0 and x.node and x.node.op == "Abs":
            return None
        assert axes.constant is not None
        over, keepdim = axes.constant.tolist(), bool(keepdims)
        return g.where(g.all(x == infinity, over, keepdim), infinity, g.reduce(op, x, over, keepdim))

    return repaired


REPAIRS.add("ReduceMax", FLOATS)(_reaching_infinity("ReduceMax", -math.inf))
REPAIRS.add("ReduceMin", FLOATS)(_reaching_infinity("ReduceMin", math.inf))


def _is_infinite_constant(x: Tensor | None) -> bool:
    return x is not None and x.dtype in _CLAMPED and x.constant is not None and bool(x.constant.isinf().any())


def _in_float32(op: str) -> Callable[..., Tensor | None]:
    def repaired(g: Builder, outs: Sequence[Like], *inputs: Tensor | None, **attributes: Any) -> Tensor | None:
        """It computes the node in float32 anyway, but clamps a constant to the finite numbers on the way there."""
        if not any(map(_is_infinite_constant, inputs)):
            return None
        (out,) = outs
        singles = [x.to(torch.float32) if x is not None and x.is_floating else x for x in inputs]
        dtype = torch.float32 if out.dtype.is_floating_point else out.dtype
        return g.emit(op, singles, attributes, [Like(dtype, out.shape)])[0].to(out.dtype)

    return repaired


for _op in ("Add", "Concat", "Div", "Equal", "Less", "LessOrEqual", "Max", "Min", "Mul", "Pad", "Sub", "Where"):
    TYPED_REPAIRS.add(_op, _CLAMPED)(_in_float32(_op))
