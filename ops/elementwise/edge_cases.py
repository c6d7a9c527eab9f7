"""Values that no OpInfo's default samples hold."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from atenforge.conformance import Make, OpCase, Sample, sample
from atenforge.ops.elementwise import comparisons


def _nan_on_either_side(make: Make) -> Iterator[Sample]:
    x, y = torch.tensor([[math.nan, math.nan, 1, 1], [math.nan, 1, math.nan, 1]], dtype=make.dtype)
    for equal_nan in (True, False):
        yield sample(x, y, equal_nan=equal_nan)


def _largest_parts(make: Make) -> Iterator[Sample]:
    """The modulus is beyond the largest float."""
    parts = torch.tensor([[0.9, 0.9], [-0.9, 0.5], [0.1, -0.9]]) * torch.finfo(torch.float32).max
    yield sample(torch.view_as_complex(parts))


CASES = [
    OpCase("isclose.nan", comparisons.isclose, samples=_nan_on_either_side, op=torch.isclose, dtypes=[torch.float32]),
    OpCase("sqrt.largest", "aten::sqrt", samples=_largest_parts, op=torch.sqrt, dtypes=[torch.complex64]),
]
