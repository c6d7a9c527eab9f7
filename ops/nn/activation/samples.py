"""Samples for the overloads and arguments that no OpInfo calls."""

from __future__ import annotations

import math
from collections.abc import Iterator

from atenforge.conformance import Make, Sample, sample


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
