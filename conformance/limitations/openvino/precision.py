"""Where OpenVINO rounds otherwise than PyTorch."""

from __future__ import annotations

import torch

from atenforge.conformance.limitations.openvino.reading import differs_only, spread, within_roundings
from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample
from atenforge.ops import HALVES
from atenforge.ops.core.dtypes import FLOAT8S

_SUMMING = ("Conv", "ConvTranspose", "DFT", "Gemm", "MatMul", "ReduceSum", "ReduceMean")


def _keeps_halves_unrounded(failure: Failure) -> bool:
    """One node at least gives a half that another one reads."""
    read = {name for node in failure.nodes() for name in node.input}
    inner = {failure.dtype(name) for node in failure.nodes() for name in node.output if name in read}
    return any(differs_only(failure, within_roundings(4, dtype)) for dtype in HALVES if dtype in inner)


def _rounds_through_float16(failure: Failure) -> bool:
    kinds = {failure.dtype(node.output[0]) for node in failure.nodes("Cast")} & set(FLOAT8S)
    if len(kinds) != 1 or len(failure.inputs) != 1:
        return False
    (x,), (kind,) = failure.inputs, kinds
    twice = x.half().to(kind).float()
    return differs_only(
        failure, lambda actual, _: (actual == twice) if actual.shape == x.shape else torch.tensor(False)
    )


def _is_a_level_off_at_ties(failure: Failure) -> bool:
    """The input lies half way between the two answers."""
    x = failure.inputs[0].double()

    def excused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        middle = (actual.double() + expected.double()) / 2
        return torch.isclose(middle, x, rtol=1e-5, atol=0) if actual.shape == x.shape else torch.tensor(False)

    return bool(failure.nodes("QuantizeLinear")) and differs_only(failure, excused)


LIMITATIONS = [
    Limitation(
        reason="OpenVINO keeps float32 between the nodes of a model in half precision",
        stage="mismatch",
        explains=_keeps_halves_unrounded,
        witness=Witness(lambda x: (x * 1.001).exp(), sample(spread(200, dtype=torch.float16).clamp(max=9))),
    ),
    Limitation(
        reason="OpenVINO rounds to float8 by way of float16",
        stage="mismatch",
        explains=_rounds_through_float16,
        witness=Witness(lambda x: x.to(torch.float8_e5m2).float(), sample(torch.tensor([9.000001]))),
    ),
    Limitation(
        reason="OpenVINO's QuantizeLinear breaks a tie after it has added the zero point",
        stage="mismatch",
        explains=_is_a_level_off_at_ties,
        witness=Witness(torch.fake_quantize_per_tensor_affine, sample(torch.arange(-8.5, 8) / 4, 0.25, 101, 0, 255)),
    ),
    Limitation(
        reason="OpenVINO sums in another order, and the terms cancel",
        stage="mismatch",
        explains=lambda failure: (
            failure.nodes(*_SUMMING) and differs_only(failure, within_roundings(64, torch.float32))
        ),
        witness=Witness(torch.fft.fft, sample(spread(4, 31) * 100), "dynamic"),
    ),
]
