"""Output types of the ONNX ops that need no `out=`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops.core.dtypes import TORCH_TYPES
from atenforge.ops.core.sizes import broadcast_shapes
from atenforge.ops.core.tensor import Like, Tensor


def op_set(names: str) -> frozenset[str]:
    return frozenset(names.split())


_LIKE_FIRST_INPUT = op_set(
    """Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Ceil Celu Clip Cos Cosh CumSum Elu Erf Exp
    Floor Gelu HardSigmoid HardSwish Identity InstanceNormalization LayerNormalization LeakyRelu Log LogSoftmax Mish
    Neg Not PRelu RMSNormalization Reciprocal Relu ReverseSequence Round ScatterElements ScatterND Selu Shrink Sigmoid
    Sign Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh ThresholdedRelu Trilu"""
)
_BROADCASTING = op_set("Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Max Min Mod Mul Or Pow Sub Xor")
_PREDICATES = op_set("Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual")


def infer(op: str, inputs: Sequence[Tensor], attributes: dict[str, Any]) -> Like:
    first = inputs[0]
    if op in _LIKE_FIRST_INPUT:
        return Like(first.dtype, first.shape)
    if op == "Cast":
        return Like(TORCH_TYPES[attributes["to"]], first.shape)
    if op in _BROADCASTING:
        dtype = first.dtype
    elif op in _PREDICATES:
        dtype = torch.bool
    elif op == "Where":
        dtype = inputs[1].dtype
    else:
        raise TypeError(f"{op} needs its output's type: pass out=Like(dtype, shape)")
    return Like(dtype, broadcast_shapes(*(x.shape for x in inputs)))
