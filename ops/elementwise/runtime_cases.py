"""Gaps in older versions of ONNX Runtime. The legalizer works round each, and plain mode watches it close."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.conformance import OpCase, onnxruntime_version, sample
from atenforge.conformance.spec.entries import Stage
from atenforge.ops.elementwise import arithmetic, comparisons, error_function, powers, trigonometry


def _gap(
    op: Callable[..., torch.Tensor],
    lowering: Callable[..., Any],
    operands: Sequence[float],
    dtypes: Sequence[torch.dtype],
    stage: Stage,
    reason: str,
    closed_in: str,
) -> OpCase:
    return OpCase(
        f"{op.__name__}.plain",
        lowering,
        # Long enough for the runtime's vector code.
        samples=lambda make: [sample(*(torch.full([32], value, dtype=make.dtype) for value in operands))],
        op=op,
        dtypes=dtypes,
        plain=True,
    ).xfail(reason=reason, stage=stage, mode="plain", enabled_if=onnxruntime_version < closed_in)


_SHORT_INTEGERS = [torch.int8, torch.uint8, torch.int16]

CASES = [
    _gap(torch.add, arithmetic.add, [100, 101], _SHORT_INTEGERS, "load", "no Add kernel for 8 and 16 bits", "1.21"),
    _gap(torch.lt, comparisons.lt, [3, 4], _SHORT_INTEGERS, "load", "no Less kernel for 8 and 16 bits", "1.21"),
    _gap(torch.cos, trigonometry.cos, [0.5], [torch.float64], "load", "no float64 Cos kernel", "1.29"),
    _gap(torch.sqrt, powers.sqrt, [math.inf], [torch.float32], "mismatch", "Sqrt makes NaN of infinity", "1.21"),
    _gap(torch.erf, error_function.erf, [math.nan], [torch.float32], "mismatch", "Erf makes 1 of NaN", "1.27"),
]
