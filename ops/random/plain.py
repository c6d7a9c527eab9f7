"""Random numbers for a runtime without 64-bit arithmetic, from its own RandomUniform in float32.

OpenVINO gives each node a Philox stream with a seed of its own, which moves on with each run, so nothing needs mixing.
A draw has 23 bits. Whatever needs more is put together from several.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterator, Sequence

import torch

from atenforge.ops import Builder, Dim, Like, Tensor

BITS = 23
# The product of two such digits, and a carry, fit into int32.
_DIGIT_BITS = 15
_BASE = 2**_DIGIT_BITS
# No integer is then likelier than another by more than 2^-14, even in the widest range.
_DIGITS = 3
_SPARE: weakref.WeakKeyDictionary[Builder, Iterator[int]] = weakref.WeakKeyDictionary()


def digits(g: Builder, shape: Sequence[Dim], count: int) -> Tensor:
    """Whole numbers below 2^count, in float32."""
    size = math.prod(shape)
    # OpenVINO merges random nodes whose inputs are alike, so each draws a different number of spare elements.
    spared = [size + next(_SPARE.setdefault(g, itertools.count(1)))]
    out = Like(torch.float32, spared)
    if isinstance(size, int):
        draw = g.op.RandomUniform(shape=spared, dtype=torch.float32, out=out)
    else:
        draw = g.op.RandomUniformLike(g.full(spared, 0, torch.float32), out=out)
    return g.reshape(g.op.Floor(g.narrow(draw, 0, 0, size) * 2.0**count), shape)


def open_uniform(g: Builder, shape: Sequence[Dim]) -> Tensor:
    """Uniform on (0, 1). A second draw fills the bits that float32 has to spare near 0."""
    fine = (digits(g, shape, BITS) + 0.5) * 2.0**-BITS
    return g.minimum((digits(g, shape, BITS) + fine) * 2.0**-BITS, 1 - 2.0**-24)


def integers_up_to(g: Builder, shape: Sequence[Dim], last: Tensor) -> Tensor:
    """Uniform from 0 to the int32 `last`: the whole part of (last + 1) times a random fraction, by long multiplication.

    OpenVINO divides integers in float32, so only multiples of the base, which that holds exactly, are divided.
    """

    def split(x: Tensor) -> tuple[Tensor, Tensor]:
        low = x & (_BASE - 1)
        return ((x ^ low).to(torch.float32) * (1 / _BASE)).to(torch.int32), low

    last_high, last_low = split(last)
    carry = g.tensor(0, torch.int32)
    for _ in range(_DIGITS):
        digit = digits(g, shape, _DIGIT_BITS).to(torch.int32)
        carry_high, carry_low = split(carry)
        carry = digit * last_high + carry_high + split(digit * (last_low + 1) + carry_low)[0]
    return carry
