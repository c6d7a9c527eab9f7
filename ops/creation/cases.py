from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

import torch

from atenforge.conformance import ALL_DTYPES, OpCase
from atenforge.conformance.exporting import past_the_dispatcher
from atenforge.ops import FLOATS, INTEGERS, aten
from atenforge.ops.creation import filled, patterns, ranges, samples


def _zero_tensor(*args: Any, **kwargs: Any) -> torch.Tensor:
    """The clone has memory, which the lazy tensor of zeros lacks."""
    return aten._efficientzerotensor.default(*args, **kwargs).clone()


def _scripted_tensor(op: Any, value: complex, dtypes: Collection[torch.dtype]) -> OpCase:
    call = past_the_dispatcher(op)
    return OpCase(str(op), filled.tensor, samples=samples.scalars(value), op=call, dtypes=dtypes)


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
    OpCase("_efficientzerotensor", filled.zeros, opinfo="zeros", op=_zero_tensor),
    _scripted_tensor(aten.tensor.bool, True, ALL_DTYPES),
    _scripted_tensor(aten.tensor.int, 7, ALL_DTYPES),
    _scripted_tensor(aten.tensor.float, 2.7, ALL_DTYPES),
    _scripted_tensor(aten.tensor.complex, 1 - 2.5j, [torch.complex64]),
    OpCase(
        "range",
        ranges.inclusive_range,
        samples=samples.inclusive_ranges,
        op=aten.range.step,
        dtypes=[*FLOATS, *INTEGERS],
    ),
    OpCase("_dim_arange", ranges.dim_arange, samples=samples.dims, op=aten._dim_arange.default),
    OpCase("arange", ranges.arange, ranges.arange_to),
    OpCase("arange.mixed", ranges.arange, samples=samples.ranges, op=torch.arange, dtypes=[*FLOATS, *INTEGERS]),
    OpCase("linspace", ranges.linspace),
    OpCase("logspace", ranges.logspace),
    # The capture takes the ends out of their tensors, so only the other front ends call these.
    *(
        OpCase(str(op), op, samples=functools.partial(samples.ends, op), op=op, dtypes=[torch.float32, torch.float64])
        for packet in (aten.linspace, aten.logspace)
        for op in (packet.Tensor_Tensor, packet.Tensor_Scalar, packet.Scalar_Tensor)
    ),
    OpCase("eye", patterns.eye),
    OpCase("tril_indices", patterns.tril_indices),
    OpCase("triu_indices", patterns.triu_indices),
    OpCase("nn.functional.one_hot", patterns.one_hot),
]
