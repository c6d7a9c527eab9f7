"""Samples for the overloads that no OpInfo calls, and for what OpInfos don't look at: the running statistics."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.ops import opmath


def _batches(make: Make) -> Iterator[tuple[torch.Tensor | None, ...]]:
    """An input, a weight, a bias, a running mean and a running variance."""
    for shape in ((5, 3), (2, 3, 4), (2, 3, 4, 5)):
        for dtype in dict.fromkeys((make.dtype, opmath(make.dtype))):
            like = Make(dtype)
            yield make(*shape), like(3), like(3), like(3), like(3, low=0.5)
    yield make(2, 3, 4), None, None, make(3), make(3, low=0.5)


def in_one_mode(make: Make) -> Iterator[Sample]:
    for tensors in _batches(make):
        yield sample(*tensors, 0.25, 1e-3)


def in_both_modes(make: Make) -> Iterator[Sample]:
    for tensors in _batches(make):
        for training in (False, True):
            yield sample(*tensors, training, 0.25, 1e-3)


def without_statistics(make: Make) -> Iterator[Sample]:
    for x, weight, bias, _, _ in _batches(make):
        yield sample(x, weight, bias, True, 0.25, 1e-3)


def tracked(make: Make) -> Iterator[Sample]:
    for shape in ((2, 3, 4), (2, 3, 4, 5), (1, 3, 2)):
        for training in (False, True):
            yield sample(make(*shape), make(3), make(3, low=0.5), make(3), make(3), training, 0.25)


def with_statistics(function: Callable[..., torch.Tensor]) -> Callable[..., tuple[torch.Tensor, ...]]:
    def call(x: torch.Tensor, mean: torch.Tensor, var: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, ...]:
        mean, var = mean.clone(), var.clone()
        return function(x, mean, var, *rest), mean, var

    return call
