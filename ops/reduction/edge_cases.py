"""Sums that are long enough to drift."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, OpCase, Sample, sample


def _long_columns(make: Make) -> Iterator[Sample]:
    """Equal terms all round the same way. A row of this length is left to the runtime, but a column must not be."""
    yield sample(torch.full((20_000, 2), 0.1, dtype=make.dtype), 0)


CASES = [
    OpCase("sum.long_columns", "aten::sum.dim_IntList", samples=_long_columns, op=torch.sum, dtypes=[torch.float32])
]
