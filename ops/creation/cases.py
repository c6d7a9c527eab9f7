from __future__ import annotations

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, INTEGERS, aten
from atenforge.ops.creation import filled, patterns, ranges, samples

CASES = [
    OpCase("full", filled.full),
    OpCase("full.inferred_dtype", filled.full, samples=samples.inferred_fills, op=torch.full, dtypes=[torch.float32]),
    OpCase("zeros", filled.zeros),
    OpCase("ones", filled.ones),
    OpCase("empty", filled.zeros, shape_only=[0]),
    OpCase("empty_strided", filled.empty_with_layout, shape_only=[0]),
    OpCase("empty_permuted", filled.empty_with_layout, shape_only=[0]),
    OpCase("new_full", filled.new_full),
    OpCase("new_zeros", filled.new_zeros),
    OpCase("new_ones", filled.new_ones),
    OpCase("new_empty", filled.new_zeros, shape_only=[0]),
    OpCase("new_empty_strided", filled.new_zeros, shape_only=[0]),
    OpCase("full_like", filled.full_like),
    OpCase("zeros_like", filled.zeros_like),
    OpCase("ones_like", filled.ones_like),
    OpCase("empty_like", filled.zeros_like, shape_only=[0]),
    OpCase("fill", filled.full_like),
    OpCase("fill.Tensor", filled.full_like, samples=samples.fills, op=aten.fill.Tensor),
    OpCase("zero_", filled.zeros_like),
    OpCase("scalar_tensor", filled.scalar_tensor),
    OpCase("arange", ranges.arange, ranges.arange_to),
    OpCase("arange.mixed", ranges.arange, samples=samples.ranges, op=torch.arange, dtypes=[*FLOATS, *INTEGERS]),
    OpCase("linspace", ranges.linspace).judged_in_float64(reason="PyTorch rounds the step to half precision"),
    OpCase("logspace", ranges.logspace),
    OpCase("eye", patterns.eye),
    OpCase("tril_indices", patterns.tril_indices),
    OpCase("triu_indices", patterns.triu_indices),
    OpCase("nn.functional.one_hot", patterns.one_hot),
]
