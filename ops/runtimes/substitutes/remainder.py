"""Mod, exactly, and with no loop.

`a - trunc(a / b) * b` loses a digit for each one that the quotient has. But a float32 is a whole number below 2^24
times a power of two, and the remainder of m 2^d by n is that of m (2^d mod n). That power takes four squarings modulo
n. A product modulo n is found in int32: the float quotient is off by a few at most, so what it leaves is small, and
comes out right although both products wrap round.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import HALVES, Builder, Like, Tensor
from atenforge.ops.core.rewrites import SUBSTITUTES

_LOWEST_EXPONENT, _HIGHEST_EXPONENT, _FRACTION_BITS = -126, 127, 23
_EXPONENTS = range(_LOWEST_EXPONENT, _HIGHEST_EXPONENT + 1)
_SQUARINGS = 4


@SUBSTITUTES.add("Mod", [torch.int32])
def integer_remainder(g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor, fmod: int = 0) -> Tensor:
    rest = g.fmod(a, b)
    if fmod:
        return rest
    moved = g.where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)
    # This changes nothing, but shows the result's interval to the nodes that read it.
    return g.clamp(moved, g.minimum(b, 0), g.maximum(b, 0))


@SUBSTITUTES.add("Mod", [torch.float32, *HALVES])
def float_remainder(g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor, fmod: int = 1) -> Tensor:
    dtype, a, b = a.dtype, a.to(torch.float32), b.to(torch.float32)
    size, divisor = abs(a), abs(b)
    if _is_whole_power_of_two(divisor):
        rest = size - g.op.Floor(size / divisor) * divisor
    else:
        is_defined = (size < math.inf) & (divisor > 0)
        is_reduced = is_defined & (size >= divisor)
        rest = _remainder(g, g.where(is_reduced, size, 1), g.where(is_reduced, divisor, 1))
        rest = g.where(is_defined, rest, math.nan)
    return g.where(size < divisor, a, g.where(a < 0, -rest, rest)).to(dtype)


def _is_whole_power_of_two(x: Tensor) -> bool:
    if x.constant is None or x.constant.numel() != 1:
        return False
    value = x.constant.item()
    return bool(1 <= value <= 2**64 and math.frexp(value)[0] == 0.5)


def _remainder(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """For finite a >= b > 0."""
    (digits, position), (modulus, lower_position) = _split(g, a), _split(g, b)
    modulus = g.maximum(modulus, 1)

    def power_of_two(exponent: Tensor) -> Tensor:
        return g.fmod(g.take(g.tensor([2**i for i in range(2**_SQUARINGS)], torch.int32), 0, exponent), modulus)

    def times(x: Tensor, y: Tensor) -> Tensor:
        quotient = x.to(torch.float32) * y.to(torch.float32) / modulus.to(torch.float32)
        return g.fmod(x * y - quotient.to(torch.int32) * modulus, modulus)

    shift = position - lower_position
    power = power_of_two(g.op.Div(shift, 2**_SQUARINGS))
    for _ in range(_SQUARINGS):
        power = times(power, power)
    rest = times(times(power, power_of_two(g.fmod(shift, 2**_SQUARINGS))), g.fmod(digits, modulus))
    rest = g.where(rest < 0, rest + modulus, rest)
    return rest.to(torch.float32) * 2.0**-_FRACTION_BITS * _scale(g, lower_position)


def _split(g: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    """The digits of a positive number as a whole one, and the position of its exponent in `_EXPONENTS`."""
    nearest = g.op.Floor(g.log(x) / math.log(2) + (0.5 - _LOWEST_EXPONENT))
    position = g.clamp(nearest, 0, len(_EXPONENTS) - 1).to(torch.int32)
    position = g.maximum(position - (x < _scale(g, position)).to(torch.int32), 0)
    # 2^-127 is subnormal, which a GPU may read as zero.
    twice_inverse = g.take(g.tensor([2.0 ** (1 - e) for e in _EXPONENTS], torch.float32), 0, position)
    return (x * twice_inverse * 2.0 ** (_FRACTION_BITS - 1)).to(torch.int32), position


def _scale(g: Builder, position: Tensor) -> Tensor:
    return g.take(g.tensor([2.0**e for e in _EXPONENTS], torch.float32), 0, position)
