"""Samples for the overloads and arguments that no OpInfo calls."""

from __future__ import annotations

import importlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.ops import opmath

_REDUCTIONS = ("none", "mean", "sum")


def _labelled(make: Make, *shapes: tuple[int, ...]) -> Iterator[Sample]:
    for shape, reduction in itertools.product(shapes, range(3)):
        target = make.index(*shape[:-1][:1], *shape[2:], high=3)
        yield sample(make(*shape), target, None, reduction, -100)
        yield sample(make(*shape), target, make(3, low=0.5), reduction, 1)


def labelled_rows(make: Make) -> Iterator[Sample]:
    return _labelled(make, (3,), (5, 3), (0, 3))


def labelled_images(make: Make) -> Iterator[Sample]:
    return _labelled(make, (2, 3, 4, 5))


def smoothed(make: Make) -> Iterator[Sample]:
    for shape, reduction, smoothing in itertools.product(((3,), (5, 3), (2, 3, 4)), _REDUCTIONS, (0.0, 0.2)):
        options: dict[str, Any] = {"reduction": reduction, "label_smoothing": smoothing}
        for weight in (None, make(3, low=0.5, high=2)):
            yield sample(make(*shape), make(*shape, low=0, high=1), weight, **options)
            yield sample(
                make(*shape), make.index(*shape[:-1][:1], *shape[2:], high=3), weight, ignore_index=1, **options
            )
    # An ignored example adds nothing, whatever its logits.
    logits = make(4, 3)
    logits[0], logits[1, 2] = math.nan, -math.inf
    yield sample(logits, torch.tensor([-100, 1, 0, 2]))
    yield sample(make(2, 3), torch.tensor([-100, -100]))


def certainties(make: Make) -> Iterator[Sample]:
    p = torch.tensor([0, 0, 1, 1, 0.5], dtype=make.dtype)
    yield sample(p, torch.tensor([0, 1, 0, 1, 1], dtype=make.dtype), None, 0)


def listed_labels(make: Make) -> Iterator[Sample]:
    for reduction in range(3):
        yield sample(make(3, 4), torch.tensor([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, -1]]), reduction)


def _alignments(make: Make) -> Iterator[tuple[torch.Tensor, torch.Tensor, list[int], list[int]]]:
    """Repeated labels, an empty target, an empty input, and a target too long for its input."""
    rows = torch.tensor([[1, 1, 3], [3, 1, 0], [0, 0, 0], [1, 1, 1], [0, 0, 0]])
    joined = torch.tensor([1, 1, 3, 3, 1, 1, 1, 1], dtype=torch.int32)
    for targets in (rows, joined):
        yield make(6, 5, 4).log_softmax(-1), targets, [6, 4, 3, 4, 0], [3, 2, 0, 3, 0]


def alignments(make: Make) -> Iterator[Sample]:
    for arguments, reduction, zero_infinity in itertools.product(_alignments(make), _REDUCTIONS, (False, True)):
        yield sample(*arguments, blank=2, reduction=reduction, zero_infinity=zero_infinity)
    yield sample(make(6, 4).log_softmax(-1), torch.tensor([1, 3]), torch.tensor(5), torch.tensor(2), reduction="none")


def alignments_by_list(make: Make) -> Iterator[Sample]:
    for arguments in _alignments(make):
        yield sample(*arguments, 2)


def alignments_by_tensor(make: Make) -> Iterator[Sample]:
    for log_p, targets, *lengths in _alignments(make):
        yield sample(log_p, targets, *map(torch.tensor, lengths), 2)


def chunked_linear_cross_entropy(*arguments: Any) -> Any:
    importlib.import_module("torch.nn.modules.linear_cross_entropy")
    return torch.ops.torch_nn._linear_cross_entropy_batch_chunked.default(*arguments)


def with_gradients(make: Make) -> Iterator[Sample]:
    for reduction, weight in itertools.product(("mean", "sum"), (None, make(3, low=0.5, high=2))):
        layer = (make(5, 4, low=-1, high=1), make(3, 4, low=-1, high=1), torch.tensor([0, 1, 2, 2, 0]), make(3))
        yield sample(*layer, weight, reduction, 1, 0.0, 2, "accurate", opmath(make.dtype), False, True, True, True)


def with_gradients_of_probabilities(make: Make) -> Iterator[Sample]:
    for labelled in with_gradients(make):
        matrix, _, bias, weight, reduction, _, *options = labelled.args
        yield sample(labelled.input, matrix, make(5, 3, low=0, high=1), bias, weight, reduction, -100, *options)


def fixed_variance(make: Make) -> Iterator[Sample]:
    for reduction, full, variance in itertools.product(_REDUCTIONS, (False, True), (2.5, 0.0)):
        yield sample(make(3, 4), make(3, 4), variance, full=full, eps=0.5, reduction=reduction)


def with_examples(resized: Sample) -> Sample | None:
    """For an empty batch, PyTorch's margin losses return memory that they never wrote."""
    return resized if resized.input.numel() else None


def with_classes(resized: Sample) -> Sample | None:
    """A label must name a class, which PyTorch doesn't check of one that it ignores."""
    return resized if resized.input.size(min(resized.input.ndim - 1, 1)) else None


def with_known_labels(resized: Sample) -> Sample | None:
    """PyTorch's CTC doesn't check that a label names a class."""
    return resized if (resized.args[0] < resized.input.size(-1)).all() else None


def overflowing_margins(make: Make) -> Iterator[Sample]:
    for reduction in ("none", "mean"):
        yield sample(make(2, 3, low=4, high=5), make(2, 3, low=-5, high=-4), reduction=reduction)
