"""The numbers that the series are made of."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

EULER_GAMMA = 0.5772156649015329


@functools.cache
def bernoulli_number(n: int) -> Fraction:
    """By the recurrence DLMF 24.5.3."""
    if n == 0:
        return Fraction(1)
    return -sum((math.comb(n + 1, k) * bernoulli_number(k) for k in range(n)), Fraction(0)) / (n + 1)


def digamma_at(n: int) -> float:
    return math.fsum(1 / k for k in range(1, n)) - EULER_GAMMA


def zeta_minus_one(s: int) -> float:
    """The sum of k^-s from k = 2, with the Euler-Maclaurin formula for its tail (DLMF 25.2.9)."""
    end = 20
    corrections = (
        float(bernoulli_number(k) / k) * math.comb(s + k - 2, k - 1) * end ** (1.0 - s - k) for k in range(2, 16, 2)
    )
    tail = [end ** (1.0 - s) / (s - 1), end**-s / 2, *corrections]
    return math.fsum([k**-s for k in range(2, end)] + tail)
