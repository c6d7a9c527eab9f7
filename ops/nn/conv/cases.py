from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from atenforge.conformance import ALL_DTYPES, OpCase
from atenforge.ops import FLOATS, aten
from atenforge.ops.nn.conv import columns, convolution, samples

_DTYPES = (*FLOATS, torch.int64)
_HALF_SUMS = "PyTorch rounds the partial sums to half precision"


def _long_sums(case: OpCase) -> OpCase:
    tolerances = {
        dtype: (1.3e-6, 1e-6) for dtype in (torch.float32, torch.complex64) if dtype in (case.dtypes or ALL_DTYPES)
    }
    return case.tolerance(tolerances, of_scale=True, reason="long sums, added in another order")


def _transposing(name: str, lowering: Callable[..., object], function: Callable[..., object], **options: Any) -> OpCase:
    case = OpCase(name, lowering, resize=functools.partial(samples.valid_without_onednn, function), **options)
    return _long_sums(case).judged_in_float64(reason=_HALF_SUMS)


CASES = [
    *(_long_sums(OpCase(f"nn.functional.conv{rank}d", convolution.conv)) for rank in (1, 2)),
    _long_sums(
        OpCase("nn.functional.conv3d", convolution.conv).tolerance(
            {torch.float32: (1.3e-6, 4e-5)}, reason="a result of one element is far smaller than the terms of its sum"
        )
    ),
    *(
        _transposing(f"nn.functional.{name}", convolution.conv_transpose, getattr(functional, name))
        for name in ("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
    ),
    *(
        _transposing(name, convolution.convolution, op, samples=calls, op=op, dtypes=_DTYPES).differentiated()
        for name, op, calls in (
            ("convolution", aten.convolution.default, samples.convolutions),
            ("_convolution", aten._convolution.default, samples.traced_convolutions),
        )
    ),
    _long_sums(
        OpCase(
            "_convolution.deprecated",
            convolution.convolution,
            samples=functools.partial(samples.traced_convolutions, flags=3),
            op=aten._convolution.deprecated,
            dtypes=[torch.float32],
        )
    ),
    _long_sums(
        OpCase(
            "_convolution_mode",
            convolution.conv,
            samples=samples.named_paddings,
            op=aten._convolution_mode.default,
            dtypes=_DTYPES,
        )
    ),
    _long_sums(
        OpCase(
            "conv_tbc", convolution.conv_tbc, samples=samples.time_first, op=torch.conv_tbc, dtypes=FLOATS
        ).gradient_fixes_sizes("autograd loops over the kernel, at plain sizes")
    )
    .judged_in_float64(reason=_HALF_SUMS)
    .differentiated(),
    OpCase("nn.functional.unfold", columns.im2col),
    OpCase(
        "nn.functional.fold",
        columns.col2im,
        samples=samples.folds,
        op=functional.fold,
        dtypes=(*FLOATS, torch.bool, torch.complex64),
    )
    .judged_in_float64(reason=_HALF_SUMS)
    .differentiated(),
]
