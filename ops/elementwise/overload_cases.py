"""The overloads and aliases that no OpInfo calls."""

from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, INTEGERS, aten
from atenforge.ops.elementwise import arithmetic, complex_parts, powers, representation, rounding, samples, selection

_BITS = (torch.bool, *INTEGERS)
_REAL = (*FLOATS, *INTEGERS)
_BITWISE = (aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor)
_SHIFTS = (aten.bitwise_left_shift, aten.bitwise_right_shift)
_OPERATORS = (aten.__and__, aten.__or__, aten.__xor__)
_SHIFT_OPERATORS = (aten.__lshift__, aten.__rshift__)

# (samples, dtypes, overloads)
_OVERLOADS = [
    (
        samples.tensor_and_scalar,
        None,
        [
            aten.add.Scalar,
            aten.mul.Scalar,
            aten.div.Scalar,
            aten.true_divide.Scalar,
            aten.eq.Scalar,
            aten.ne.Scalar,
            aten.float_power.Tensor_Scalar,
        ],
    ),
    (samples.tensor_and_scalar, (*_REAL, torch.complex64), [aten.sub.Scalar, aten.rsub.Scalar]),
    (
        samples.tensor_and_scalar,
        (*_REAL, torch.bool),
        [
            aten.lt.Scalar,
            aten.le.Scalar,
            aten.gt.Scalar,
            aten.ge.Scalar,
            aten.floor_divide.Scalar,
            aten.fmod.Scalar,
            aten.remainder.Scalar,
            aten.clamp_min.default,
            aten.copysign.Scalar,
            aten.xlogy.Scalar_Other,
            aten.special_xlog1py.other_scalar,
        ],
    ),
    (samples.upper_bounds, _REAL, [aten.clamp_max.default]),
    (
        samples.scalar_and_tensor,
        _REAL,
        [
            aten.pow.Scalar,
            aten.float_power.Scalar,
            aten.remainder.Scalar_Tensor,
            aten.xlogy.Scalar_Self,
            aten.special_xlog1py.self_scalar,
        ],
    ),
    (samples.tensor_and_integer, _BITS, [op.Scalar for op in _BITWISE + _OPERATORS]),
    (
        samples.tensor_and_integer,
        INTEGERS,
        [op.Tensor_Scalar for op in _SHIFTS] + [op.Scalar for op in _SHIFT_OPERATORS],
    ),
    (samples.integer_and_tensor, INTEGERS, [op.Scalar_Tensor for op in _BITWISE + _SHIFTS]),
    (samples.two_tensors, _BITS, [op.Tensor for op in _OPERATORS]),
    (samples.two_tensors, INTEGERS, [op.Tensor for op in _SHIFT_OPERATORS]),
]

CASES = [
    *(OpCase(str(op), op, samples=draw, op=op, dtypes=dtypes) for draw, dtypes, ops in _OVERLOADS for op in ops),
    OpCase(
        "div.Scalar_mode",
        rounding.div_with_mode,
        samples=samples.scalar_divisions,
        op=aten.div.Scalar_mode,
        dtypes=_REAL,
    ),
    OpCase("pow.Tensor_Scalar", powers.pow_scalar, samples=samples.scalar_exponents, op=torch.pow).judged_in_float64(
        dtypes=[torch.complex64],
        reason="PyTorch takes exp(n log z) in float32, which magnifies the rounding of the logarithm",
    ),
    OpCase(
        "ldexp.integer",
        representation.ldexp,
        samples=samples.integer_exponents,
        op=torch.ldexp,
        dtypes=[torch.float32, torch.float64],
    ),
    OpCase("where.Scalar", selection.where, samples=samples.scalar_choices, op=torch.where),
    OpCase("clamp.Scalar", selection.clamp, samples=samples.bounds, op=torch.clamp, dtypes=_REAL),
    OpCase("clip", selection.clamp, samples=samples.bounds, op=torch.clip, dtypes=_REAL),
    OpCase("_neg_view", arithmetic.neg, opinfo="neg", op=aten._neg_view.default),
    OpCase("aten.conj", complex_parts.conj, opinfo="real", op=aten.conj.default),
    OpCase("_conj", complex_parts.conj, opinfo="imag", op=aten._conj.default),
    OpCase("_conj_physical", complex_parts.conj, opinfo="imag", op=aten._conj_physical.default),
]
