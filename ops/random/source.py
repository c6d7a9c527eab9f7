"""The random bits behind every distribution.

ONNX Runtime gives node k a linear congruential generator with the seed s + k. The first draws of neighbouring nodes
then differ by 8e-6, all later ones are in arithmetic progression, and nodes of different subgraphs may draw the very
same numbers. So the runtime supplies only a key for each op and run, and SplitMix64 (Steele, Lea and Flood 2014)
makes each element from that key and the element's position.

That takes 64 bits. A runtime that has none, and no CPU to fall back to, is asked for every element: see `plain.py`.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterator, Sequence

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, opmath
from atenforge.ops.random import plain
from atenforge.ops.runtimes.onnxruntime.target import is_onnxruntime

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31
_STREAMS: weakref.WeakKeyDictionary[Builder, Iterator[int]] = weakref.WeakKeyDictionary()


def significant_bits(dtype: torch.dtype) -> int:
    return 1 - int(math.log2(torch.finfo(dtype).eps))


def has_64_bits(g: Builder) -> bool:
    return g.widest() == torch.float64


def bits(g: Builder, shape: Sequence[Dim], count: int = 64) -> Tensor:
    """Independent uint64 numbers below 2^count."""
    word = torch.uint64 if g.runs("Mul", torch.uint64) else torch.int64
    stream = next(_STREAMS.setdefault(g, itertools.count(1)))
    key = _mix(g, _entropy(g).to(word) + _wrapped(stream * _GOLDEN_GAMMA))
    counters = g.reshape(g.arange(math.prod(shape)), shape).to(word) * _wrapped(_GOLDEN_GAMMA)
    return _shift_right(g, _mix(g, counters + key), 64 - count)


def uniform(g: Builder, shape: Sequence[Dim], dtype: torch.dtype) -> Tensor:
    """Uniform on [0, 1). It has no more bits than `dtype` holds, so nothing rounds up to 1."""
    if dtype.is_complex:
        return g.complex(uniform(g, shape, dtype.to_real()), uniform(g, shape, dtype.to_real()))
    count = significant_bits(dtype)
    if not has_64_bits(g):
        return (plain.digits(g, shape, min(count, plain.BITS)) * 2.0 ** -min(count, plain.BITS)).to(dtype)
    return (bits(g, shape, count).to(opmath(dtype)) * 2.0**-count).to(dtype)


def fine_uniform(g: Builder, shape: Sequence[Dim]) -> Tensor:
    """Uniform on [0, 1) in the widest float, and dense enough near 0 to be compared with any small probability."""
    return uniform(g, shape, torch.float64) if has_64_bits(g) else plain.open_uniform(g, shape)


def open_uniform(g: Builder, shape: Sequence[Dim]) -> Tensor:
    """Uniform on (0, 1) in the widest float, for transforms that are singular at the ends."""
    if not has_64_bits(g):
        return plain.open_uniform(g, shape)
    return (bits(g, shape, 52).to(torch.float64) + 0.5) * 2.0**-52


def standard_exponential(g: Builder, shape: Sequence[Dim]) -> Tensor:
    """Positive and finite, in the widest float."""
    return -g.log(open_uniform(g, shape))


def standard_normal(g: Builder, shape: Sequence[Dim], dtype: torch.dtype) -> Tensor:
    """By the transform of Box and Muller (1958). A complex number's variance is shared between its parts."""
    if dtype.is_complex:
        return g.complex(*(standard_normal(g, shape, dtype.to_real()) * math.sqrt(0.5) for _ in range(2)))
    wide = opmath(dtype)
    radius = g.sqrt(g.log(open_uniform(g, shape).to(wide)) * -2.0)
    return (radius * g.op.Sin(uniform(g, shape, wide) * math.tau)).to(dtype)


def _entropy(g: Builder) -> Tensor:
    """An int64 scalar that differs from one run, and one iteration of a loop, to the next."""
    if g.opset < 22 or not is_onnxruntime(g.target):
        draw = g.op.RandomUniform(shape=[1], dtype=torch.float64, out=Like(torch.float64, [1]))
        return g.reshape(draw * 2.0**53, []).to(torch.int64)
    # From opset 22 on, Dropout is the only random op that ONNX Runtime has a kernel for.
    places = g.tensor([2**i for i in range(63)])
    ones, half = g.full(places.shape, 1, torch.float32), g.tensor(0.5, torch.float32)
    _, kept = g.op.Dropout(ones, half, True, out=[Like(torch.float32, places.shape), Like(torch.bool, places.shape)])
    return g.sum(kept.to(torch.int64) * places)


def _mix(g: Builder, z: Tensor) -> Tensor:
    for shift, multiplier in _MIXING_ROUNDS:
        z = (z ^ _shift_right(g, z, shift).to(z.dtype)) * _wrapped(multiplier)
    return z ^ _shift_right(g, z, _LAST_SHIFT).to(z.dtype)


def _shift_right(g: Builder, z: Tensor, count: int) -> Tensor:
    z = z.to(torch.uint64)
    return g.op.BitShift(z, count, direction="RIGHT") if count else z


def _wrapped(value: int) -> int:
    """The int64 with the same last 64 bits."""
    return (value + 2**63) % 2**64 - 2**63
