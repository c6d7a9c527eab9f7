"""Where OpenVINO rounds otherwise than PyTorch."""

from __future__ import annotations

import torch

from atenforge.conformance.limitations.openvino.reading import differs_only, is_close, spread, within_roundings
from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample
from atenforge.ops import HALVES, INTEGERS
from atenforge.ops.core.dtypes import FLOAT8S

_HALFWAY_TO_INF = 61440
_SUMMING = ("Conv", "ConvTranspose", "Gemm", "MatMul", "ReduceSum", "ReduceMean")


def _keeps_halves_unrounded(failure: Failure) -> bool:
    """One node at least gives a half that another one reads."""
    read = {name for node in failure.nodes() for name in node.input}
    inner = {failure.dtype(name) for node in failure.nodes() for name in node.output if name in read}
    return any(differs_only(failure, within_roundings(4, dtype)) for dtype in HALVES if dtype in inner)


def _rounds_through_float16(failure: Failure) -> bool:
    kinds = {failure.dtype(node.output[0]) for node in failure.nodes("Cast")} & set(FLOAT8S)
    if len(kinds) != 1 or len(failure.inputs) != 1:
        return False
    (x,) = failure.inputs

    def excused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        """In float16 the input is half way between the two answers."""
        middle = torch.where(actual.isinf(), actual.sign() * _HALFWAY_TO_INF, (actual + expected) / 2)
        return x.half().float() == middle if actual.shape == x.shape else torch.tensor(False)

    return differs_only(failure, excused)


def _is_a_level_off_at_ties(failure: Failure) -> bool:
    """An integer is the next one; a real input lies half way between the two answers."""
    if not (failure.inputs and failure.nodes("QuantizeLinear")):
        return False
    x = failure.inputs[0].double()

    def excused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        if not expected.is_floating_point():
            return (actual.long() - expected.long()).abs() <= 1
        middle = (actual.double() + expected.double()) / 2
        return torch.isclose(middle, x, rtol=1e-5, atol=0) if actual.shape == x.shape else torch.tensor(False)

    return differs_only(failure, excused)


def _magnifies_an_exponent(failure: Failure) -> bool:
    """A complex exp(w) is off by the rounding of w, as a share of its own size."""
    if not all(map(failure.nodes, ("Exp", "Log", "Sin"))) or [x.is_complex() for x in failure.expected] != [True]:
        return False

    def excused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        size = expected.double().norm(dim=-1, keepdim=True)
        return (actual - expected).abs() <= 8 * torch.finfo(torch.float32).eps * (8 + size.log().abs()) * size

    return differs_only(failure, excused)


def _rounds_a_float64_step(failure: Failure) -> bool:
    """A whole number is off by one, and what is scaled by it by one level of a hundred or more."""

    def excused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        error = (actual.double() - expected.double()).abs()
        if expected.is_floating_point():
            return error <= expected.abs().max() / 50
        return error <= 1

    casts = failure.nodes("Cast", dtypes=[torch.float64])
    truncates = any(failure.dtype(node.output[0]) in INTEGERS for node in casts) and not any(
        x.is_floating_point() for x in failure.expected
    )
    return bool(truncates or failure.nodes("Round", dtypes=[torch.float64])) and differs_only(failure, excused)


def _drifts_in_a_transform(failure: Failure) -> bool:
    length = max((size for x in (*failure.inputs, *failure.expected) for size in x.shape), default=0)
    return bool(failure.nodes("DFT")) and differs_only(failure, within_roundings(max(4 * length, 64), torch.float32))


def _moves_counts_to_the_next_bin(failure: Failure) -> bool:
    """The total is right, and so are three quarters of the bins."""

    def excused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        wrong = ~is_close(actual, expected)
        return is_close(actual.sum(), expected.sum()) & (wrong.sum() <= max(2, wrong.numel() // 4))

    adds = any(x.s == b"add" for node in failure.nodes("ScatterElements") for x in node.attribute)
    return adds and bool(failure.nodes("Div")) and differs_only(failure, excused)


def _observed(x: torch.Tensor) -> torch.Tensor:
    on, rows = torch.ones(1, dtype=torch.int64), x.shape[0]
    low, high = x.new_full([rows], torch.inf), x.new_full([rows], -torch.inf)
    scale, zero_point = x.new_ones(rows), x.new_zeros(rows).int()
    return torch.fused_moving_avg_obs_fake_quant(x, on, on, low, high, scale, zero_point, 0.25, 0, 127, 0, True)


LIMITATIONS = [
    Limitation(
        reason="OpenVINO rounds the edges of a histogram otherwise, and a value on one falls into the next bin",
        stage="mismatch",
        explains=_moves_counts_to_the_next_bin,
        witness=Witness(torch.histogram, sample(torch.linspace(-1.3, 4.7, 61), 30)),
    ),
    Limitation(
        reason="without float64, a complex power is off by the rounding of its exponent",
        stage="mismatch",
        explains=_magnifies_an_exponent,
        witness=Witness(
            torch.pow, sample(spread(500, dtype=torch.complex64), spread(500, dtype=torch.complex64).flip(0))
        ),
    ),
    Limitation(
        reason="OpenVINO computes in float32 a value that PyTorch makes a whole number of in float64",
        stage="mismatch",
        explains=_rounds_a_float64_step,
        witness=Witness(_observed, sample(spread(300, 1).abs() * torch.tensor([-1.0, 1.0]))),
    ),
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
        witness=Witness(torch.matmul, sample(spread(64, 4096), spread(4096, 64))),
    ),
    Limitation(
        reason="OpenVINO's DFT loses digits in proportion to a length that is no power of two",
        stage="mismatch",
        explains=_drifts_in_a_transform,
        witness=Witness(torch.fft.fft, sample(spread(4, 31) * 100), "dynamic"),
    ),
]
