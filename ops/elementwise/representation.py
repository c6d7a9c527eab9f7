"""Ops on a float's mantissa and exponent. ONNX can't see the bits, but scaling by a power of two is exact."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Tensor, aten, lowers, opmath, result_type
from atenforge.ops.elementwise.arithmetic import mul
from atenforge.ops.elementwise.numerics import negated_where
from atenforge.ops.elementwise.powers import pow_


@lowers(aten.frexp.Tensor)
def frexp(g: Builder, x: Tensor) -> list[Tensor]:
    mantissa, exponent = split_float(g, x.to(opmath(x.dtype)))
    return [mantissa.to(x.dtype), exponent.to(torch.int32)]


@lowers(aten.ldexp.Tensor)
def ldexp(g: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    if x.is_floating and exponent.is_integral:
        wide = opmath(x.dtype)
        return times_power_of_two(g, x.to(wide), exponent.to(wide)).to(x.dtype)
    two = g.tensor(2, result_type(2.0, exponent) if x.is_integral or x.dtype == torch.float32 else x.dtype)
    return mul(g, x, pow_(g, two, exponent))


@lowers(aten.nextafter.default)
def nextafter(g: Builder, x: Tensor, target: Tensor) -> Tensor:
    dtype = result_type(x, target)
    info = torch.finfo(dtype)
    x, target = x.to(dtype).to(opmath(dtype)), target.to(dtype).to(opmath(dtype))
    negative = (x < 0) | ((x == 0) & (target < 0))
    inwards = (target > x) ^ ~negative
    size = abs(x)
    mantissa, exponent = split_float(g, size)
    # The numbers just below a power of two lie twice as close as those above.
    exponent = exponent - 1 - (inwards & (mantissa == 0.5)).to(x.dtype)
    spacing = g.where(size <= info.tiny, info.tiny, 2.0**exponent) * info.eps
    moved = g.where(inwards, g.where(g.isinf(x), info.max, size - spacing), size + spacing)
    reached = x == target
    # The sign comes last, so that a zero keeps it.
    negative = (reached & g.signbit(target)) | (~reached & negative)
    return negated_where(g, negative, g.where(g.isnan(target), math.nan, g.where(reached, size, moved))).to(dtype)


def split_float(g: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    """m and e, both floats, with x = m 2^e and 1/2 <= |m| < 1. Zero, infinities and NaN have e = 0."""
    size = g.where(g.isfinite(x) & (x != 0), abs(x), 0.5)
    # The logarithm is only a guess, since it rounds. It is within 1/2 of the truth, so e is it or the next integer.
    guess = g.op.Round(g.log(size) / math.log(2))
    too_small = times_power_of_two(g, size, -guess) >= 1
    exponent = guess + too_small.to(x.dtype)
    return times_power_of_two(g, x, -exponent), exponent


def times_power_of_two(g: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    """x 2^exponent for whole exponents, in three steps: the power may be out of range where the product isn't."""
    limit = 2.5 * math.frexp(torch.finfo(x.dtype).max)[1]
    exponent = g.clamp(exponent, -limit, limit)
    third = g.op.Round(exponent / 3)
    factor = 2.0**third
    return x * factor * factor * 2.0 ** (exponent - 2 * third)
