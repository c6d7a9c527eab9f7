"""Why samples of the neural-network ops fail on ONNX's reference evaluator."""

from __future__ import annotations

import torch
from torch.nn import functional

from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample

# The ops that round more than once on the way to an element.
_COMPOUND_OPS = ("BatchNormalization", "Conv", "Gelu", "GridSample", "LogSoftmax", "MatMul", "Softmax")
_ROUNDINGS = 32


def _values(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return (torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 3).to(dtype)


def _is_off_by_roundings(failure: Failure) -> bool:
    """Each element is within a few roundings of the largest in its tensor."""
    return bool(failure.actual) and all(
        (got.dtype, got.shape) == (want.dtype, want.shape)
        and torch.allclose(got, want, 0, _slack(want), equal_nan=True)
        for got, want in zip(failure.actual, failure.expected, strict=False)
    )


def _slack(x: torch.Tensor) -> float:
    if not (x.numel() and x.is_floating_point()):
        return 0.0
    return _ROUNDINGS * torch.finfo(x.dtype).eps * float(x.abs().nan_to_num(0, 0).max())


def _differs_only_at_nans(failure: Failure) -> bool:
    return all(
        got.shape == want.shape and torch.allclose(got[~want.isnan()], want[~want.isnan()], 1e-2, 1e-3)
        for got, want in zip(failure.actual, failure.expected, strict=False)
    )


def _stacks_in_a_loop(failure: Failure) -> bool:
    return any(len(loop.output) > len(loop.input) - 2 for loop in failure.nodes("Loop"))


def _has_groups(failure: Failure) -> bool:
    return any(x.name == "group" and x.i > 1 for node in failure.nodes("ConvTranspose") for x in node.attribute)


def _recurrent(layer: torch.nn.Module, x: torch.Tensor) -> Witness:
    return Witness(lambda x: layer(x)[0], sample(x))


def _packed_gru(data: torch.Tensor, batch_sizes: torch.Tensor, hidden: torch.Tensor, weight: torch.Tensor) -> object:
    return torch.gru(data, batch_sizes, hidden, [weight, weight], False, 1, 0.0, False, False)


LIMITATIONS = [
    Limitation(
        reason="the evaluator's Loop concatenates the outputs that it should stack, and the next node fails",
        stage="run",
        explains=_stacks_in_a_loop,
        witness=_recurrent(torch.nn.GRU(2, 3, bidirectional=True).double(), _values(4, 2, 2, dtype=torch.float64)),
    ),
    Limitation(
        reason="the evaluator's Loop concatenates the outputs that it should stack",
        stage="mismatch",
        explains=_stacks_in_a_loop,
        witness=_recurrent(torch.nn.GRU(2, 3).double(), _values(4, 2, 2, dtype=torch.float64)),
    ),
    Limitation(
        reason="the evaluator's recurrent layers ignore the lengths of the sequences",
        stage="mismatch",
        explains=lambda failure: any(any(node.input[4:5]) for node in failure.nodes("RNN", "GRU", "LSTM")),
        witness=Witness(_packed_gru, sample(_values(3, 2), torch.tensor([2, 1]), _values(1, 2, 2), _values(6, 2) / 9)),
    ),
    Limitation(
        reason="the evaluator's RNN has no Relu",
        stage="load",
        explains=lambda failure: failure.says("Unknown activation function 'Relu'"),
        witness=_recurrent(torch.nn.RNN(2, 3, nonlinearity="relu"), _values(4, 2, 2)),
    ),
    Limitation(
        reason="the evaluator's ConvTranspose fails with groups",
        stage="run",
        explains=lambda failure: _has_groups(failure) and failure.says("cannot reshape"),
        witness=Witness(functional.conv_transpose1d, sample(_values(2, 4, 5), _values(4, 3, 3), groups=2)),
    ),
    Limitation(
        reason="the evaluator's Col2Im, ConvTranspose, GridSample and reflecting Pad fail on an empty tensor",
        stage="run",
        explains=lambda failure: failure.has_empty_input and failure.says("Col2Im|ConvTranspose|GridSample|Reflect"),
        witness=Witness(functional.pad, sample(_values(2, 3, 5), [2, 1], "reflect"), "dynamic"),
    ),
    Limitation(
        reason="a check has stopped the run at other sizes, but the evaluator does not say which",
        stage="run",
        explains=lambda failure: failure.says("^at the sizes .*index 1 is out of bounds for axis 0 with size 1"),
        witness=Witness(torch.squeeze, sample(_values(2)), "dynamic"),
    ),
    Limitation(
        reason="the evaluator's AveragePool leaves NaN out of a mean",
        stage="mismatch",
        explains=lambda failure: failure.nodes("AveragePool") and failure.says("instead of nan"),
        witness=Witness(functional.avg_pool1d, sample(torch.tensor([[[1.0, torch.nan]]]), 2)),
    ),
    Limitation(
        reason="the evaluator's AveragePool sums in another order",
        stage="mismatch",
        explains=lambda failure: failure.nodes("AveragePool") and _is_off_by_roundings(failure),
        witness=Witness(functional.avg_pool1d, sample(_values(1, 8, 1024) * 1000, 32)),
    ),
    Limitation(
        reason="the evaluator's LogSoftmax gives -inf where PyTorch fills a row that holds an infinity with NaN",
        stage="mismatch",
        explains=lambda failure: (
            failure.nodes("LogSoftmax") and failure.says("instead of nan") and _differs_only_at_nans(failure)
        ),
        witness=Witness(functional.log_softmax, sample(torch.tensor([[1.0, torch.inf]]), 1)),
    ),
    Limitation(
        reason="the evaluator rounds each step inside an op to float16",
        stage="mismatch",
        explains=lambda failure: (
            failure.nodes(*_COMPOUND_OPS, dtypes=[torch.float16]) and _is_off_by_roundings(failure)
        ),
        witness=Witness(functional.gelu, sample(_values(100, dtype=torch.float16))),
    ),
]
