"""The values that OpenVINO can't hold, or loses."""

from __future__ import annotations

import torch
from torch.nn import functional

from atenforge.conformance.limitations.openvino.reading import differs_only, within_roundings
from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample

_NAN, _INF = torch.nan, torch.inf
_SINGLE = torch.finfo(torch.float32)
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def _is_wide(x: torch.Tensor) -> torch.Tensor:
    return (x.int() != x) if x.dtype == torch.int64 else torch.tensor(False)


def _is_only_at_nans(failure: Failure) -> bool:
    return differs_only(failure, lambda got, want: want.isnan() | _is_a_rounding_off(got, want))


def _is_a_rounding_off(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    return within_roundings(2, expected.dtype)(actual, expected)


def _differs_only_at_subnormals(failure: Failure) -> bool:
    singles = [x for x in failure.inputs if x.dtype in (torch.float32, torch.bfloat16)]

    def excused(_: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        marked = torch.zeros(expected.shape, dtype=torch.bool)
        for x in singles:
            sizes = zip(x.shape[::-1], expected.shape[::-1], strict=False)
            if x.ndim <= expected.ndim and all(own in (1, size) for own, size in sizes):
                marked |= (x != 0) & (x.abs() < _SINGLE.smallest_normal)
        return marked

    return differs_only(failure, excused)


LIMITATIONS = [
    Limitation(
        reason="OpenVINO holds int64 in 32 bits, and an input needs more",
        stage="mismatch",
        explains=lambda failure: any(_is_wide(x).any() for x in failure.inputs),
        witness=Witness(torch.sort, sample(torch.tensor([2**32, 1]))),
    ),
    Limitation(
        reason="OpenVINO holds int64 in 32 bits, and a result needs more",
        stage="mismatch",
        explains=lambda failure: differs_only(failure, lambda _, expected: _is_wide(expected)),
        witness=Witness(torch.square, sample(torch.tensor([2**20, 1]))),
    ),
    Limitation(
        reason="OpenVINO clamps an infinite Python float that the file takes as an input",
        stage="mismatch",
        explains=lambda failure: any(x.dtype == torch.float64 and x.isinf().any() for x in failure.inputs),
        witness=Witness(torch.masked_fill, sample(torch.ones(2), torch.tensor([True, False]), -_INF), "dynamic"),
    ),
    Limitation(
        reason="OpenVINO's Softmax gives numbers where PyTorch fills a row with NaN",
        stage="mismatch",
        explains=lambda failure: failure.nodes("Softmax", "LogSoftmax") and _is_only_at_nans(failure),
        witness=Witness(functional.log_softmax, sample(torch.tensor([[1.0, _INF]]), 1)),
    ),
    Limitation(
        reason="an activation that OpenVINO fuses into a layer makes a number of NaN",
        stage="mismatch",
        explains=lambda failure: (
            failure.nodes(*_LAYERS) and failure.nodes("Clip", "HardSigmoid", "Relu") and _is_only_at_nans(failure)
        ),
        witness=Witness(lambda x, w: (x @ w).relu(), sample(torch.full([2, 2], _NAN), torch.ones(2, 2))),
    ),
    Limitation(
        reason="OpenVINO divides by way of the reciprocal, which is infinite for a subnormal number",
        stage="mismatch",
        explains=lambda failure: failure.nodes("Div") and _differs_only_at_subnormals(failure),
        witness=Witness(torch.div, sample(torch.tensor([1e-42]), torch.tensor([1e-42]))),
    ),
]
