"""Each activation whose result or gradient jumps, at the jump and one step to either side."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch.nn import functional

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.slopes import with_slopes
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops import FLOATS
from atenforge.ops.nn.activation import backward, piecewise, smooth

# Every dtype has the first. Each rounds one of the others up, and one down.
_LIMITS = (0.5, 0.1, 0.7, 0.3)
_KINKED = ("relu", "relu6", "hardsigmoid", "hardswish", "leaky_relu", "selu")


def _radii(make: Make) -> Iterator[Sample]:
    return (sample(around(make.dtype, -radius, radius), radius) for radius in _LIMITS)


def _limits(make: Make) -> Iterator[Sample]:
    return (sample(around(make.dtype, limit), limit, -2.0) for limit in _LIMITS)


def _bounds(make: Make) -> Iterator[Sample]:
    return (sample(around(make.dtype, -bound, 2 * bound), -bound, 2 * bound) for bound in _LIMITS)


def _straightened(make: Make) -> Iterator[Sample]:
    for beta, limit in ((2, 1), (1, 0.1), (-4, 0.7), (1, 20)):
        yield sample(around(make.dtype, limit / beta), beta, limit)


def _kinks(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, -3, 0, 3, 6), torch.tensor([0.25], dtype=make.dtype))


def _each_kinked(x: torch.Tensor, slope: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
    plain = [with_slopes(getattr(functional, name))(x) for name in _KINKED]
    return [*plain, with_slopes(functional.elu)(x, 0.5), with_slopes(functional.prelu)(x, slope)]


CASES = [
    *(
        at_thresholds(name, with_slopes(getattr(functional, name)), samples, *lowerings, dtypes=FLOATS)
        for name, samples, lowerings in (
            ("hardshrink", _radii, (piecewise.hardshrink, backward.shrink_backward)),
            ("softshrink", _radii, (piecewise.softshrink, backward.shrink_backward)),
            ("threshold", _limits, (piecewise.threshold, backward.threshold_backward)),
            ("hardtanh", _bounds, (piecewise.hardtanh, backward.hardtanh_backward)),
            ("softplus", _straightened, (smooth.softplus, backward.softplus_backward)),
        )
    ),
    at_thresholds(
        "activations",
        _each_kinked,
        _kinks,
        backward.hardsigmoid_backward,
        backward.hardswish_backward,
        backward.leaky_relu_backward,
        backward.elu_backward,
        backward.prelu_backward,
        dtypes=FLOATS,
    ),
]
