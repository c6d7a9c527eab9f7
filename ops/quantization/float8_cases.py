from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import torch

from atenforge.conformance import Make, OpCase, Results, Sample, sample
from atenforge.ops import FLOATS, aten
from atenforge.ops.core.dtypes import FLOAT8S, dtype_name
from atenforge.ops.quantization import scaled_products


def _round_trip(dtype: torch.dtype, x: torch.Tensor) -> torch.Tensor:
    return x.to(dtype).transpose(0, -1).to(x.dtype)


def _every_boundary(dtype: torch.dtype, make: Make) -> Iterator[Sample]:
    """Each value of the dtype, the points halfway between two, and the floats next to those."""
    values = torch.arange(256, dtype=torch.uint8).view(dtype).float()
    values = values[values.isfinite()].sort().values
    step = values[-1] - values[-2]
    values = torch.cat([values[:1] - step, values, values[-1:] + step])
    halfway = (values[1:] + values[:-1]) / 2
    beside = [halfway.nextafter(torch.tensor(end)) for end in (-math.inf, math.inf)]
    extremes = torch.tensor([math.nan, math.inf, -math.inf, 1e30, -1e30, 1e-30, -1e-30, -0.0])
    yield from (
        sample(x.to(make.dtype)) for x in (torch.cat([values, halfway, *beside, extremes]), make(3, 4), make(0))
    )


def _identical(results: Results) -> None:
    torch.testing.assert_close(results.actual, results.expected, rtol=0, atol=0, equal_nan=True)


def _scaled_mm(a: torch.Tensor, b: torch.Tensor, *args: Any) -> Any:
    return aten._scaled_mm.default(a.to(torch.float8_e4m3fn), b.to(torch.float8_e5m2).t(), *args, out_dtype=a.dtype)


def _scaled_matrices(make: Make) -> Iterator[Sample]:
    for bias in (None, make(5)):
        yield sample(
            make(3, 16, low=-1, high=1), make(5, 16, low=-1, high=1), torch.tensor(0.5), torch.tensor(0.3), bias
        )


def _int8_weights(make: Make) -> Iterator[Sample]:
    levels = make(5, 32, low=-128, high=127, dtype=torch.int8)
    yield sample(make(3, 32, low=-1, high=1), levels, make(5, low=0.001, high=0.01))


def _whole_vectors(resized: Sample) -> Sample | None:
    """PyTorch's kernel reads past the end of any other row."""
    return resized if resized.input.shape[1] == 32 and resized.input.numel() else None


CASES = [
    *(
        OpCase(
            f"to.{dtype_name(dtype)}",
            aten.to.dtype,
            op=functools.partial(_round_trip, dtype),
            samples=functools.partial(_every_boundary, dtype),
            dtypes=FLOATS,
            comparison=_identical,
        )
        for dtype in FLOAT8S
    ),
    OpCase("_scaled_mm", scaled_products.scaled_mm, op=_scaled_mm, samples=_scaled_matrices, dtypes=[torch.float32]),
    OpCase(
        "_weight_int8pack_mm",
        scaled_products.int8_weight_mm,
        op=aten._weight_int8pack_mm.default,
        samples=_int8_weights,
        dtypes=[torch.float32],
        resize=_whole_vectors,
    ),
]
