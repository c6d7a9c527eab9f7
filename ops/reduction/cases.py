from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, aten
from atenforge.ops.reduction import extremes, moments, samples, scans, sums

_INEXACT = (*FLOATS, torch.complex64)

CASES = [
    OpCase("sum", sums.sum_),
    OpCase("mean", sums.mean),
    OpCase("amax", extremes.amax),
    OpCase("amin", extremes.amin),
    OpCase("aminmax", extremes.aminmax, extremes=True),
    OpCase("max.reduction_no_dim", extremes.amax, extremes=True),
    OpCase("min.reduction_no_dim", extremes.amin, extremes=True),
    OpCase("max.reduction_with_dim", extremes.max_with_index, extremes=True),
    OpCase("min.reduction_with_dim", extremes.min_with_index, extremes=True),
    OpCase("argmax", extremes.argmax),
    OpCase("argmin", extremes.argmin),
    OpCase("any", extremes.any_),
    OpCase("all", extremes.all_),
    OpCase("_is_any_true", extremes.any_, opinfo="t", op=aten._is_any_true.default, dtypes=[torch.bool]),
    OpCase("_is_all_true", extremes.all_, opinfo="t", op=aten._is_all_true.default, dtypes=[torch.bool]),
    OpCase("var", moments.var),
    OpCase("std", moments.std),
    OpCase("var_mean", moments.var_mean),
    OpCase("std_mean", moments.std_mean),
    *(
        OpCase(f"{name}.positional", samples=samples.unbiased_or_not, op=getattr(torch, name), dtypes=_INEXACT)
        for name in ("var", "std", "var_mean", "std_mean")
    ),
    OpCase("cumsum", scans.cumsum, extremes=True),
]
