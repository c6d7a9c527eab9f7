from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample


def scalar_operands(make: Make) -> Iterator[Sample]:
    yield sample(make(7, low=1.1, high=2), 3)
    yield sample(1.25, make(7, low=0.5, high=6))


def degrees(make: Make) -> Iterator[Sample]:
    """The OpInfos' values seldom lie in the interval of orthogonality, or on its ends."""
    x = torch.tensor([-1, -0.75, -0.25, 0, 0.125, 0.5, 0.875, 1], dtype=make.dtype)
    yield sample(x[:, None], torch.tensor([-1, -0.5, 0, 1, 2.5, 5, 6, 11, 20], dtype=make.dtype))
    yield from scalar_operands(make)


def has_degree_in_the_millions(given: Sample) -> bool:
    degree = torch.as_tensor(given.args[0])
    return bool(((degree > 1e6) & (degree < 1e7)).any())


def is_near_a_pole(given: Sample) -> bool:
    """Of the gamma function, other than the one at zero."""
    x = given.input
    return bool(((x < -0.5) & (x != x.round()) & ((x - x.round()).abs() < 1e-3)).any())
