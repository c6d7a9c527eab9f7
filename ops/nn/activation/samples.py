"""Samples for the overloads and arguments that no OpInfo calls."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from atenforge.conformance import Make, Results, Sample, sample
from atenforge.ops import aten
from atenforge.ops.random.samples import assert_same_distribution


def rows(make: Make) -> Iterator[Sample]:
    for shape, dim in (((), 0), ((5,), 0), ((3, 4), -1), ((2, 3, 4), 1), ((2, 0), 1), ((0, 3), 1)):
        yield sample(make(*shape), dim, False)


def masked_rows(make: Make) -> Iterator[Sample]:
    x = make(3, 4)
    x[0], x[1, :2] = -math.inf, -math.inf
    yield sample(x, 1)
    yield sample(x, 0)


def scaled_elu(make: Make) -> Iterator[Sample]:
    for alpha, scale, input_scale in ((2, 3, 1), (-0.5, 1.5, 1), (0.7, -2.0, 0.5), (1.0, 1.0, -0.25)):
        yield sample(make(3, 4), alpha, scale, input_scale)


def broadcast_slopes(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 3, 4), make(1, 3, 1))
    yield sample(make(2, 3), make(1, 1))


def noisy(make: Make) -> Iterator[Sample]:
    for training in (True, False):
        yield sample(make(150, 100), make(150, 100), 0.25, 0.75, training)


def rrelu_and_its_noise(x: torch.Tensor, noise: torch.Tensor, *options: Any) -> tuple[torch.Tensor, torch.Tensor]:
    noise = noise.clone()
    return aten.rrelu_with_noise(x, noise, *options), noise


def slopes_in_range(results: Results) -> None:
    """In training, each negative input has a slope of its own, distributed as PyTorch's are."""
    given = results.sample
    first = len(given.tensors) - 1
    if not given.argument(first + 2, "training"):
        for actual, expected in zip(results.actual, results.expected, strict=True):
            results.assert_close(actual, expected)
        return
    x, (output, *noise) = given.input, results.actual
    sloped = (x < 0) & x.isfinite()
    results.assert_close(output[~(x < 0)], x[~(x < 0)])
    ours, theirs = (y[sloped].double() / x[sloped].double() for y in (output, results.expected[0]))
    lower, upper = given.argument(first, "lower", 1 / 8), given.argument(first + 1, "upper", 1 / 3)
    error = 2 * torch.finfo(x.dtype).eps
    assert ((ours >= lower - error) & (ours <= upper + error)).all(), "a slope is out of range"
    assert_same_distribution(ours, theirs)
    for slopes in noise:
        results.assert_close(x * slopes, output)


def kinks(make: Make) -> Iterator[Sample]:
    """Where an activation has no derivative, and PyTorch picks one side's. In place, autograd saves the result."""
    x = torch.tensor([-6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 20], dtype=make.dtype)
    for name in ("relu", "relu6", "hardtanh", "hardsigmoid", "hardswish", "leaky_relu", "elu", "celu", "selu"):
        yield sample(x, name)
        yield sample(x, name, inplace=True)
    for name in ("hardshrink", "softshrink", "softplus", "logsigmoid"):
        yield sample(x, name)


def applied(x: torch.Tensor, name: str, **options: bool) -> torch.Tensor:
    return getattr(torch.nn.functional, name)(x.clone(), **options)


def glu_tangents(make: Make) -> Iterator[Sample]:
    for dim in (0, -1):
        x = make(4, 3, 6)
        yield sample(torch.nn.functional.glu(x, dim), x, make(4, 3, 6), dim)


def with_its_result(resized: Sample) -> Sample | None:
    """The op's first argument is the gated unit's own result, which the kernel does not check."""
    x, _, dim = resized.args
    return resized if resized.input.shape[dim] * 2 == x.shape[dim] else None
