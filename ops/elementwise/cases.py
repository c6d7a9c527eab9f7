from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.ops import INTEGERS, aten
from atenforge.ops.elementwise import (
    arithmetic,
    bits,
    comparisons,
    error_function,
    exponentials,
    powers,
    rounding,
    samples,
    selection,
    trigonometry,
)

_WITH_SCALAR = (
    aten.add.Scalar,
    aten.sub.Scalar,
    aten.rsub.Scalar,
    aten.mul.Scalar,
    aten.div.Scalar,
    aten.true_divide.Scalar,
    aten.floor_divide.Scalar,
    aten.fmod.Scalar,
    aten.remainder.Scalar,
    aten.eq.Scalar,
    aten.ne.Scalar,
    aten.lt.Scalar,
    aten.le.Scalar,
    aten.gt.Scalar,
    aten.ge.Scalar,
    aten.clamp_min.default,
    aten.clamp_max.default,
)
_OF_SCALAR = (
    aten.pow.Scalar,
    aten.remainder.Scalar_Tensor,
)
_BITWISE = (aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor)
_OPERATORS = (aten.__and__, aten.__or__, aten.__xor__)
_BITS = (torch.bool, *INTEGERS)

CASES = [
    *(OpCase(str(op), samples=samples.tensor_and_scalar, op=op) for op in _WITH_SCALAR),
    *(OpCase(str(op), samples=samples.scalar_and_tensor, op=op, complex=False) for op in _OF_SCALAR),
    *(
        OpCase(str(op.Scalar), samples=samples.tensor_and_integer, op=op.Scalar, dtypes=_BITS)
        for op in _BITWISE + _OPERATORS
    ),
    *(
        OpCase(str(op.Scalar_Tensor), samples=samples.integer_and_tensor, op=op.Scalar_Tensor, dtypes=_BITS)
        for op in _BITWISE
    ),
    *(OpCase(str(op.Tensor), samples=samples.two_tensors, op=op.Tensor, dtypes=_BITS) for op in _OPERATORS),
    OpCase("add", arithmetic.add),
    OpCase("sub", arithmetic.sub),
    OpCase("rsub", arithmetic.rsub),
    OpCase("mul", arithmetic.mul),
    OpCase("div"),
    OpCase("div.Scalar_mode", rounding.div_with_mode, samples=samples.scalar_divisions, op=aten.div.Scalar_mode),
    OpCase("true_divide", arithmetic.div),
    OpCase("neg", arithmetic.neg),
    OpCase("_neg_view", arithmetic.neg, opinfo="neg", op=aten._neg_view.default),
    OpCase("abs", arithmetic.abs_),
    OpCase("reciprocal", arithmetic.reciprocal),
    OpCase("floor", rounding.floor),
    OpCase("ceil", rounding.ceil),
    OpCase("trunc", rounding.trunc),
    OpCase("round", rounding.round_),
    OpCase("floor_divide", rounding.floor_divide),
    OpCase("fmod", rounding.fmod),
    OpCase("remainder", rounding.remainder),
    OpCase("sqrt", powers.sqrt, complex=False),
    OpCase("rsqrt", powers.rsqrt, complex=False),
    OpCase("pow", powers.pow_, complex=False),
    OpCase("pow.Tensor_Scalar", powers.pow_scalar, samples=samples.scalar_exponents, op=torch.pow, complex=False),
    OpCase("exp", exponentials.exp, complex=False),
    OpCase("log", exponentials.log, complex=False),
    OpCase("sigmoid", exponentials.sigmoid, complex=False),
    OpCase("sin", trigonometry.sin, complex=False),
    OpCase("cos", trigonometry.cos, complex=False),
    OpCase("tanh", trigonometry.tanh, complex=False),
    OpCase("erf", error_function.erf),
    OpCase("erfc", error_function.erfc),
    OpCase("special.erfcx", error_function.erfcx),
    *(
        OpCase(name, getattr(comparisons, name))
        for name in ("eq", "ne", "lt", "le", "gt", "ge", "isnan", "isinf", "isfinite")
    ),
    *(
        OpCase(f"{kind}_{name}", getattr(bits, f"{kind}_{name}"))
        for kind in ("logical", "bitwise")
        for name in ("not", "and", "or", "xor")
    ),
    OpCase("where", selection.where),
    OpCase("where.Scalar", selection.where, samples=samples.scalar_choices, op=torch.where),
    OpCase("masked_fill", selection.masked_fill),
    OpCase("maximum", selection.maximum),
    OpCase("minimum", selection.minimum),
    OpCase("max.binary", selection.maximum),
    OpCase("min.binary", selection.minimum),
    OpCase("clamp", selection.clamp),
    OpCase("clamp.Scalar", selection.clamp, samples=samples.bounds, op=torch.clamp),
    OpCase("clip", selection.clamp, samples=samples.bounds, op=torch.clip),
    OpCase("clamp_min", selection.maximum),
    OpCase("clamp_max", selection.minimum),
]
