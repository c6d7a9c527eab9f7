"""The OpInfos."""

from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.conformance.spec.costs import Cost
from atenforge.ops.elementwise import (
    arithmetic,
    bits,
    comparisons,
    complex_parts,
    divisors,
    error_function,
    exponentials,
    powers,
    representation,
    rounding,
    selection,
    signs,
    trigonometry,
)

_MAGNIFIED = "PyTorch rounds the argument of an exponential to float32, and the exponential magnifies that"
_HALF_QUOTIENT = "PyTorch rounds each step to half precision, which puts some large quotients off by one"

CASES = [
    *(
        OpCase(name, getattr(arithmetic, name)).judged_in_float64(
            matcher=lambda s: "alpha" in s.kwargs, reason="PyTorch rounds alpha * other to half precision"
        )
        for name in ("add", "sub", "rsub")
    ),
    OpCase("mul", arithmetic.mul),
    OpCase("div.no_rounding_mode", arithmetic.div),
    OpCase("true_divide", arithmetic.div),
    OpCase("neg", arithmetic.neg),
    OpCase("abs", arithmetic.abs_),
    OpCase("reciprocal", arithmetic.reciprocal),
    OpCase("positive", arithmetic.positive),
    OpCase("addcmul", arithmetic.addcmul),
    OpCase("addcdiv", arithmetic.addcdiv),
    OpCase("lerp", arithmetic.lerp),
    OpCase("__radd__", arithmetic.add),
    OpCase("__rsub__", arithmetic.rsub),
    OpCase("__rmul__", arithmetic.mul),
    OpCase("__rdiv__", arithmetic.reciprocal),
    OpCase("floor", rounding.floor),
    OpCase("ceil", rounding.ceil),
    OpCase("trunc", rounding.trunc),
    OpCase("round", rounding.round_),
    OpCase("frac", rounding.frac),
    OpCase("div.trunc_rounding", rounding.div_with_mode),
    OpCase("div.floor_rounding", rounding.div_with_mode).judged_in_float64(
        dtypes=[torch.float16], reason=_HALF_QUOTIENT
    ),
    OpCase("floor_divide", rounding.floor_divide).judged_in_float64(dtypes=[torch.float16], reason=_HALF_QUOTIENT),
    *(
        OpCase(name, lowering).judged_in_float64(
            dtypes=[torch.bfloat16], reason="PyTorch's vector kernel gives NaN where the quotient would overflow"
        )
        for name, lowering in (
            ("fmod", rounding.fmod),
            ("remainder", rounding.remainder),
            ("__rmod__", rounding.remainder),
        )
    ),
    OpCase("gcd", divisors.gcd),
    OpCase("lcm", divisors.lcm),
    OpCase("sign", signs.sign),
    OpCase("sgn", signs.sign).gradient_fixes_sizes("autograd makes its zeros from plain sizes"),
    OpCase("signbit", signs.signbit),
    OpCase("copysign", signs.copysign),
    OpCase("heaviside", signs.heaviside),
    OpCase("frexp", representation.frexp),
    OpCase("ldexp", representation.ldexp),
    OpCase("nextafter", representation.nextafter),
    OpCase("sqrt", powers.sqrt),
    OpCase("rsqrt", powers.rsqrt),
    OpCase("pow", powers.pow_).judged_in_float64(dtypes=[torch.complex64], reason=_MAGNIFIED),
    OpCase("__rpow__", powers.pow_).judged_in_float64(dtypes=[torch.complex64], reason=_MAGNIFIED),
    OpCase("square", powers.square),
    OpCase("float_power", powers.float_power).tolerance(
        {torch.complex64: (1e-9, 1e-12)},
        mode="numerics",
        reason="an exponent of 13,000i magnifies the rounding of the base's angle, to 3e-11",
    ),
    OpCase("hypot", powers.hypot),
    OpCase("exp", exponentials.exp),
    OpCase("exp2", exponentials.exp2),
    OpCase("expm1", exponentials.expm1),
    OpCase("log", exponentials.log),
    OpCase("log2", exponentials.log2),
    OpCase("log10", exponentials.log10),
    OpCase("log1p", exponentials.log1p),
    OpCase("logaddexp", exponentials.logaddexp).judged_in_float64(
        dtypes=[torch.complex64], reason="terms of opposite phase cancel, and PyTorch sums them in float32"
    ),
    OpCase("logaddexp2", exponentials.logaddexp2),
    OpCase("sigmoid", exponentials.sigmoid),
    OpCase("logit", exponentials.logit).judged_in_float64(
        reason="PyTorch rounds 1 - x and the quotient to half precision"
    ),
    OpCase("xlogy", exponentials.xlogy),
    OpCase("special.xlog1py", exponentials.xlog1py),
    OpCase("sin", trigonometry.sin),
    OpCase("cos", trigonometry.cos),
    OpCase("tan", trigonometry.tan),
    OpCase("asin", trigonometry.asin),
    OpCase("acos", trigonometry.acos),
    OpCase("atan", trigonometry.atan),
    OpCase("sinh", trigonometry.sinh),
    OpCase("cosh", trigonometry.cosh),
    OpCase("tanh", trigonometry.tanh),
    OpCase("asinh", trigonometry.asinh),
    OpCase("acosh", trigonometry.acosh),
    OpCase("atanh", trigonometry.atanh),
    OpCase("atan2", trigonometry.atan2),
    OpCase("sinc", trigonometry.sinc),
    OpCase("deg2rad", trigonometry.deg2rad),
    OpCase("rad2deg", trigonometry.rad2deg),
    OpCase("erf", error_function.erf),
    OpCase("erfc", error_function.erfc),
    OpCase("special.erfcx", error_function.erfcx).judged_in_float64(dtypes=[torch.float32], reason=_MAGNIFIED),
    OpCase("eq", comparisons.eq),
    OpCase("ne", comparisons.ne),
    OpCase("lt", comparisons.lt),
    OpCase("le", comparisons.le),
    OpCase("gt", comparisons.gt),
    OpCase("ge", comparisons.ge),
    OpCase("isclose", comparisons.isclose),
    OpCase("isnan", comparisons.isnan),
    OpCase("isinf", comparisons.isinf),
    OpCase("isposinf", comparisons.isposinf),
    OpCase("isneginf", comparisons.isneginf),
    OpCase("isfinite", comparisons.isfinite),
    OpCase("isreal", comparisons.isreal),
    OpCase("logical_not", bits.logical_not),
    OpCase("logical_and", bits.logical_and),
    OpCase("logical_or", bits.logical_or),
    OpCase("logical_xor", bits.logical_xor),
    OpCase("bitwise_not", bits.bitwise_not),
    OpCase("bitwise_and", bits.bitwise_and),
    OpCase("bitwise_or", bits.bitwise_or),
    OpCase("bitwise_xor", bits.bitwise_xor),
    OpCase("__rand__", bits.bitwise_and),
    OpCase("__ror__", bits.bitwise_or),
    OpCase("__rxor__", bits.bitwise_xor),
    OpCase("bitwise_left_shift", bits.left_shift),
    OpCase("bitwise_right_shift", bits.right_shift),
    OpCase("where", selection.where),
    OpCase("masked_fill", selection.masked_fill),
    OpCase("maximum", selection.maximum),
    OpCase("minimum", selection.minimum),
    OpCase("max.binary", selection.maximum),
    OpCase("min.binary", selection.minimum),
    OpCase("fmax", selection.fmax),
    OpCase("fmin", selection.fmin),
    OpCase("clamp", selection.clamp),
    OpCase("clamp_min", selection.maximum),
    OpCase("clamp_max", selection.minimum),
    OpCase("nan_to_num", selection.nan_to_num),
    OpCase("complex", complex_parts.complex_),
    OpCase("polar", complex_parts.polar),
    OpCase("real", complex_parts.real),
    OpCase("imag", complex_parts.imag),
    OpCase("angle", complex_parts.angle),
    OpCase("conj", complex_parts.conj),
    OpCase("conj_physical", complex_parts.conj),
    OpCase("view_as_real", complex_parts.view_as_real),
    OpCase("view_as_complex", complex_parts.view_as_complex),
]

COSTS = [Cost("nextafter", 110, "100,000 elements", torch.nextafter, lambda: [torch.randn(10**5), torch.randn(10**5)])]
