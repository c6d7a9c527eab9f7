"""The error function and its complements. `erfc` and `erfcx` keep their relative accuracy over the whole range."""

from __future__ import annotations

import functools
import math
import operator

import torch

from atenforge.ops import INT_TO_FLOAT, Builder, Tensor, aten, expands, lowers
from atenforge.ops.elementwise.numerics import polynomial

# The Maclaurin series of erf(x) / x in x^2 (DLMF 7.6.1), as far as float64 needs it below _SERIES_LIMIT.
_SERIES = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(12)]
_SERIES_LIMIT = 0.5
# Beyond this, erfcx(x) is 1 / (x sqrt(pi)) to the last digit.
_ASYMPTOTIC = 1e9
# Beyond this, exp(x^2) is infinite and exp(-x^2) is zero.
_GAUSSIAN_RANGE = 28.0


@lowers(aten.erf.default, promotion=INT_TO_FLOAT)
def erf(g: Builder, x: Tensor) -> Tensor:
    return g.op.Erf(x)


@expands("Erf", [torch.float64])
def erf_by_complement(g: Builder, x: Tensor) -> Tensor:
    size, square = abs(x), x * x
    far = g.op.Sign(x) * (1 - g.exp(-square) * _erfcx_of_positive(g, size))
    return g.where(size >= _SERIES_LIMIT, far, x * polynomial(square, _SERIES))


@lowers(aten.erfc.default, promotion=INT_TO_FLOAT)
def erfc(g: Builder, x: Tensor) -> Tensor:
    tail = exp_of_square(g, x, -1) * _erfcx_of_positive(g, abs(x))
    return g.where(x < 0, 2 - tail, tail)


@lowers(aten.special_erfcx.default, promotion=INT_TO_FLOAT)
def erfcx(g: Builder, x: Tensor) -> Tensor:
    """exp(x^2) erfc(x)."""
    mirrored = _erfcx_of_positive(g, abs(x))
    return g.where(x < 0, 2 * exp_of_square(g, x, 1) - mirrored, mirrored)


def exp_of_square(g: Builder, x: Tensor, factor: float) -> Tensor:
    """exp(factor x^2), for a factor of plus or minus 1 or 1/2.

    The exponential would magnify the rounding of x^2, so x is split into a head whose square is exact, and the rest.
    """
    size = g.minimum(abs(x), _GAUSSIAN_RANGE / math.sqrt(abs(factor)))
    head = g.op.Floor(size * 256.0) / 256.0
    return g.exp(head * head * factor) * g.exp((size - head) * (size + head) * factor)


def _erfcx_of_positive(g: Builder, x: Tensor) -> Tensor:
    """The midpoint rule on erfcx(x) = (2x / pi) integral_0^inf exp(-t^2) / (t^2 + x^2) dt (DLMF 7.7.1).

    With the residue of the poles at t = +-ix added, a step h leaves an error of about exp(-(pi / h)^2) (Matta and
    Reichel 1971). Every term is positive, so nothing cancels.
    """
    reach = math.sqrt(-math.log(torch.finfo(x.dtype).eps / 8))
    step = math.pi / reach
    nodes = [(n + 0.5) * step for n in reversed(range(math.ceil(reach / step)))]
    square = x * x
    terms = (2 * step / math.pi * math.exp(-t * t) / (square + t * t) for t in nodes)
    residue = g.where(x < reach, 2 * g.exp(square) / (1 + g.exp(x * (2 * reach))), 0)
    return g.where(x > _ASYMPTOTIC, 1 / math.sqrt(math.pi) / x, x * functools.reduce(operator.add, terms) + residue)
