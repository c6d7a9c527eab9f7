"""The float16 kernels round every step to float16, where PyTorch computes in float32 and rounds once.

That goes for the sums in products and convolutions too. Their weights stay float16 in the file, but not once loaded.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.runtimes.webgpu.tables import repairs

_OF_SEVERAL_STEPS = """
    Acos Acosh Asin Asinh Atan Atanh AveragePool BatchNormalization Conv ConvTranspose Cos Cosh CumSum DFT Div Elu Erf
    Exp GRU Gelu Gemm GlobalAveragePool GridSample HardSigmoid HardSwish InstanceNormalization LSTM LayerNormalization
    LeakyRelu Log LogSoftmax MatMul Mish Pow RMSNormalization Reciprocal ReduceL1 ReduceL2 ReduceMean ReduceProd
    ReduceSum Resize Sigmoid Sin Sinh Softmax Softplus Sqrt Tan Tanh
"""


@repairs(_OF_SEVERAL_STEPS, [torch.float16])
def in_float32(g: Builder, op: str, outs: Sequence[Like], *inputs: Tensor | None, **attributes: Any) -> list[Tensor]:
    widened = [x if x is None else x.to(_wider(x.dtype)) for x in inputs]
    results = g.emit(op, widened, attributes, [Like(_wider(out.dtype), out.shape) for out in outs])
    return [x.to(out.dtype) for x, out in zip(results, outs, strict=True)]


def _wider(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype == torch.float16 else dtype
