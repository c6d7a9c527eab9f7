from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, aten
from atenforge.ops.nn.activation import backward, piecewise, randomized, samples, smooth, softmax

_ROUNDED_SUM = "PyTorch rounds the sum of the exponentials to half precision"

_WIDE = (torch.float32, torch.float64)

CASES = [
    OpCase("nn.functional.relu", piecewise.relu),
    OpCase("nn.functional.relu6", piecewise.relu6),
    OpCase("nn.functional.hardtanh", piecewise.hardtanh),
    OpCase("nn.functional.hardsigmoid", piecewise.hardsigmoid),
    OpCase("nn.functional.hardswish", piecewise.hardswish, extremes=True),
    OpCase("nn.functional.leaky_relu", piecewise.leaky_relu, extremes=True),
    OpCase("nn.functional.prelu", piecewise.prelu),
    OpCase(
        "_prelu_kernel",
        piecewise.prelu_broadcasting,
        samples=samples.broadcast_slopes,
        op=aten._prelu_kernel.default,
        dtypes=FLOATS,
    ),
    OpCase("nn.functional.rrelu", randomized.rrelu, nondeterministic=True, comparison=samples.slopes_in_range),
    *(
        OpCase(
            name,
            lowering,
            samples=samples.noisy,
            op=op,
            dtypes=[torch.bfloat16, torch.float32, torch.float64],
            nondeterministic=True,
            comparison=samples.slopes_in_range,
        )
        for name, lowering, op in (
            ("rrelu_with_noise", randomized.rrelu_with_noise, samples.rrelu_and_its_noise),
            ("rrelu_with_noise_functional", randomized.rrelu_with_slopes, aten.rrelu_with_noise_functional.default),
        )
    ),
    OpCase("nn.functional.threshold", piecewise.threshold),
    OpCase("nn.functional.hardshrink", piecewise.hardshrink),
    OpCase("nn.functional.softshrink", piecewise.softshrink),
    OpCase("nn.functional.gelu", smooth.gelu, extremes=True).judged_in_float64(
        dtypes=[torch.float16, torch.bfloat16, torch.float32],
        matcher=lambda s: s.input.isposinf().any(),
        reason="with AVX-512, PyTorch's oneDNN kernel gives NaN for infinity, and its other kernels infinity",
    ),
    OpCase("nn.functional.silu", smooth.silu).judged_in_float64(
        dtypes=[torch.complex64], reason="1 + exp(-z) cancels near its zeros, and PyTorch computes it in complex64"
    ),
    OpCase("nn.functional.glu", smooth.glu),
    OpCase("nn.functional.elu", smooth.elu),
    OpCase("aten.elu", smooth.elu, samples=samples.scaled_elu, op=aten.elu.default, dtypes=FLOATS).differentiated(),
    OpCase("nn.functional.selu", smooth.selu),
    OpCase("nn.functional.celu", smooth.celu),
    OpCase("nn.functional.softplus", smooth.softplus),
    OpCase("nn.functional.mish", smooth.mish),
    OpCase("nn.functional.logsigmoid", smooth.log_sigmoid),
    OpCase(
        "log_sigmoid_forward",
        smooth.log_sigmoid_forward,
        opinfo="nn.functional.logsigmoid",
        op=aten.log_sigmoid_forward.default,
    ),
    OpCase("nn.functional.softsign", aten.abs.default, aten.div.Tensor),
    OpCase(
        "activations.kinks",
        piecewise.relu,
        piecewise.hardswish,
        smooth.elu,
        samples=samples.kinks,
        op=samples.applied,
        dtypes=FLOATS,
    ).differentiated(),
    OpCase(
        "glu_jvp",
        backward.glu_tangent,
        samples=samples.glu_tangents,
        op=aten.glu_jvp.default,
        dtypes=_WIDE,
        resize=samples.with_its_result,
    ),
    OpCase("nn.functional.tanhshrink", aten.tanh.default, aten.sub.Tensor).judged_in_float64(
        reason="PyTorch rounds the tanh to half precision before it subtracts"
    ),
    OpCase("nn.functional.softmin", softmax.softmax),
    OpCase("softmax", softmax.softmax, extremes=True),
    OpCase("log_softmax", softmax.log_softmax, extremes=True).judged_in_float64(reason=_ROUNDED_SUM),
    OpCase("special.softmax", softmax.softmax, opinfo="softmax", variant="", op=aten.special_softmax.default),
    OpCase(
        "special.log_softmax", softmax.log_softmax, opinfo="softmax", variant="", op=aten.special_log_softmax.default
    ).judged_in_float64(reason=_ROUNDED_SUM),
    OpCase("_softmax", softmax.softmax_kernel, samples=samples.rows, op=aten._softmax.default, dtypes=FLOATS),
    OpCase(
        "_log_softmax", softmax.log_softmax_kernel, samples=samples.rows, op=aten._log_softmax.default, dtypes=FLOATS
    ).judged_in_float64(reason=_ROUNDED_SUM),
    OpCase("_softmax_backward_data", backward.softmax_backward).judged_in_float64(reason=_ROUNDED_SUM),
    OpCase("torch.ops.aten._safe_softmax.default", softmax.safe_softmax),
    OpCase(
        "_safe_softmax.masked",
        softmax.safe_softmax,
        samples=samples.masked_rows,
        op=aten._safe_softmax.default,
        dtypes=FLOATS,
    ),
]
