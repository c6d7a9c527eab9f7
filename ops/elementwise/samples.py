"""Samples for the overloads that no OpInfo calls, and for the corners that none looks into."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.ops.core.torch_behaviour import saturates_clamp_bounds


def tensor_and_scalar(make: Make) -> Iterator[Sample]:
    for scalar in (3, 1, -2, 2.5):
        yield sample(make(2, 3), scalar)
    yield sample(make(), 2)


def upper_bounds(make: Make) -> Iterator[Sample]:
    """A PyTorch that saturates bounds rejects one that lies below every value, and takes one above them all."""
    beyond = 300 if make.dtype == torch.uint8 and saturates_clamp_bounds() else -2
    yield from (sample(make(2, 3), scalar) for scalar in (3, 1, beyond, 2.5))
    yield sample(make(), 2)


def scalar_and_tensor(make: Make) -> Iterator[Sample]:
    for scalar in (3, -2, 2.5):
        yield sample(scalar, make(2, 3, low=1, high=5))


def two_tensors(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 3), make(3, low=1, high=5))
    yield sample(make(2, 3), make(low=1, high=5, dtype=torch.int32))


def scalar_divisions(make: Make) -> Iterator[Sample]:
    for mode in (None, "floor", "trunc"):
        for scalar in (3, -2, 2.5):
            yield sample(make(2, 3), scalar, rounding_mode=mode)


def scalar_choices(make: Make) -> Iterator[Sample]:
    for x, y in ((make(3), 2), (2.5, make(2, 3)), (1, 0), (2.5, 0), (True, False)):
        yield sample(make(2, 3, dtype=torch.bool), x, y)


def bounds(make: Make) -> Iterator[Sample]:
    for low, high in ((2, 5), (5, 2), (None, 2), (2.5, None), (float("nan"), 2.0), (make(3), None)):
        yield sample(make(2, 3), low, high)
    yield sample(make(0, 3), 0, 1)
    yield sample(make(), 0, 1)


def scalar_exponents(make: Make) -> Iterator[Sample]:
    for exponent in (0, 1, 2, 3, 7, 0.5, -0.5, -1.0, -2.0, 2.0, 1.5, True):
        yield sample(make(2, 3, low=-3, high=3), exponent)


def tensor_and_integer(make: Make) -> Iterator[Sample]:
    for scalar in (3, 1, -2, 70):
        yield sample(make(2, 3), scalar)


def integer_and_tensor(make: Make) -> Iterator[Sample]:
    for scalar in (3, -2):
        yield sample(scalar, make(2, 3))


def integer_exponents(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 3), make(3, dtype=torch.int32))
    yield sample(make(2, 3), make(2, 3, low=-3000, high=3000, dtype=torch.int64))
