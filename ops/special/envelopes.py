"""Bessel functions far from zero, where each is an exponential or a wave times a factor that varies slowly.

That factor is F(z) = sqrt(2z / pi) exp(z) K(z), on the real axis and on the imaginary one. It is smooth in 1 / z, so
it is interpolated at Chebyshev points when first needed.
"""

from __future__ import annotations

import cmath
import functools
from typing import Any

import numpy as np
import torch
from numpy.polynomial import chebyshev

from atenforge.ops import Builder, Tensor
from atenforge.ops.special.precision import polynomial

# Where each form starts to hold. Both then need the same degree.
DECAY_START, WAVE_START = 2.0, 4.0
_DEGREE = {torch.float32: 9, torch.float64: 23}
_RECURRENCE_DEPTH = 150


def decaying(x: Tensor, order: float) -> Tensor:
    """F(x)."""
    return polynomial(2 * DECAY_START / x - 1, [c.real for c in _interpolant(order, DECAY_START, _DEGREE[x.dtype])])


def wave(g: Builder, x: Tensor, order: float, phase: float) -> Tensor:
    """The real part of F(-ix) exp(i (x - phase)). The phase goes into the coefficients, since x - phase would round."""
    rotated = [c * cmath.exp(-1j * phase) for c in _interpolant(order, -1j * WAVE_START, _DEGREE[x.dtype])]
    t = 2 * WAVE_START / x - 1
    return polynomial(t, [c.real for c in rotated]) * g.op.Cos(x) - polynomial(t, [c.imag for c in rotated]) * g.op.Sin(
        x
    )


@functools.cache
def _interpolant(order: float, start: complex, degree: int) -> list[complex]:
    """F(z) as a polynomial in 2 start / z - 1. Only F - 1 is interpolated, which rounds less."""
    series: Any = chebyshev.chebinterpolate(lambda t: _excess(order, 2 * start / (t + 1)), degree)
    constant, *rest = map(complex, chebyshev.cheb2poly(series))
    return [1 + constant, *rest]


def _excess(order: float, z: Any) -> Any:
    """F(z) - 1 for an array, by Miller's backward recurrence on confluent hypergeometric functions (Temme 1975)."""
    ratio = total = np.zeros_like(z)
    for n in range(_RECURRENCE_DEPTH, 0, -1):
        ratio = 1 / (2 * (n + z) - ((n + 0.5) ** 2 - order**2) * ratio)
        total = ((n - 0.5) ** 2 - order**2) / n * ratio * (1 + total)
    return -total / (1 + total)
