"""Samples for the overloads that no OpInfo calls, and for what OpInfos don't look at: the running statistics."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional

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


def outer_directions(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 3, 4), make(2, 1, 1), 0)
    yield sample(make(2, 3, 4), make(1, 1, 4), 2)


def directions(make: Make) -> Iterator[Sample]:
    yield from outer_directions(make)
    yield sample(make(2, 3, 4), make(1, 3, 1), 1)
    yield sample(make(2, 3, 4), make(), -1)
    yield sample(make(3), make(3), 0)


def mixed_precision(make: Make) -> Iterator[Sample]:
    wide = Make(opmath(make.dtype))
    yield sample(make(2, 6, 6), wide(6), wide(6))


def off_centre(make: Make) -> Iterator[Sample]:
    """E[x²] - E[x]² would lose every digit of these variances."""
    yield sample(make(2, 6, 6, low=-1, high=1) + 4096, make(6, low=0.5, high=1), make(6))


def every_norm(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return (
        functional.layer_norm(x, [6], weight, bias),
        functional.group_norm(x, 2, weight, bias),
        functional.instance_norm(x, weight=weight, bias=bias),
        functional.batch_norm(x, None, None, weight, bias, training=True),
    )


def not_empty(resized: Sample) -> Sample | None:
    """PyTorch's fused weight norm divides by its sizes, unchecked."""
    return resized if resized.input.numel() else None
