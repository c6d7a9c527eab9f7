"""Distributions over whole numbers."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Like, Scalar, Tensor, UnsupportedError, aten, known, lowers, opmath, same
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.random import plain, source
from atenforge.ops.random.parameters import require_positive, require_probability

_MOST_CATEGORIES = 2**24
_INT32 = torch.iinfo(torch.int32)


@lowers(aten.randint.low, aten.randint.low_generator)
def randint(g: Builder, low: Dim, high: Dim, shape: list[Dim], dtype: torch.dtype | None) -> Tensor:
    return _integers(g, low, high - 1, shape, dtype or torch.int64)


@lowers(aten.randint.default, aten.randint.generator)
def randint_below(g: Builder, high: Dim, shape: list[Dim], dtype: torch.dtype | None) -> Tensor:
    return randint(g, 0, high, shape, dtype)


@lowers(aten.randint_like.low_dtype, "aten::randint_like.low_generator_dtype")
def randint_like(g: Builder, x: Tensor, low: Dim, high: Dim, dtype: torch.dtype | None) -> Tensor:
    return randint(g, low, high, list(x.shape), dtype or x.dtype)


@lowers(
    aten.randint_like.default,
    aten.random.to,
    "aten::randint_like.generator",
    "aten::randint_like.Tensor",
    "aten::randint_like.Tensor_generator",
)
def randint_like_below(g: Builder, x: Tensor, high: Dim | Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return randint_like(g, x, 0, g.size_from(high) if isinstance(high, Tensor) else high, dtype)


@lowers(aten.random.default, "aten::random.from")
def random(g: Builder, x: Tensor, low: Dim = 0, high: Dim | None = None) -> Tensor:
    """With no upper bound, up to where the dtype stops holding every integer."""
    return _integers(g, low, _largest_count(x.dtype) if high is None else high - 1, list(x.shape), x.dtype)


def _largest_count(dtype: torch.dtype) -> int:
    if dtype.is_floating_point:
        return 1 << source.significant_bits(dtype)
    return 1 if dtype == torch.bool else torch.iinfo(dtype).max


def _integers(g: Builder, first: Dim, last: Dim, shape: list[Dim], dtype: torch.dtype) -> Tensor:
    """Uniform from `first` to `last`, both included. The span may exceed int64, so it is read as unsigned."""
    start, end = g.tensor(first, torch.int64), g.tensor(last, torch.int64)
    draw = _offsets(g, first, last, shape)
    draw = (g.guard(start, first <= last, "the range of a random integer is empty") + draw.to(torch.int64)).to(dtype)
    if not dtype.is_floating_point or (known(-_largest_count(dtype) <= first) and known(last <= _largest_count(dtype))):
        return draw
    rounded = draw.to(g.widest(dtype)).to(torch.int64)
    return g.where((rounded < start) | (rounded > end), start // 2 + end // 2, rounded).to(dtype)


def _offsets(g: Builder, first: Dim, last: Dim, shape: list[Dim]) -> Tensor:
    """Uniform from 0 to `last - first`."""
    start, end = g.tensor(first, torch.int64), g.tensor(last, torch.int64)
    if source.has_64_bits(g):
        draw = source.bits(g, shape)
        return draw if same(last - first, 2**64 - 1) else g.op.Mod(draw, (end - start + 1).to(torch.uint64))
    too_wide = "this range of random integers needs more than the 32 bits that the runtime computes in"
    if known(first < _INT32.min) or known(last > _INT32.max) or known(last - first > _INT32.max):
        raise UnsupportedError(too_wide)
    widest_offset = (end - start).to(torch.int32)  # Negative if it wraps round.
    fits = True if isinstance(last - first, int) else (widest_offset >= 0) | (end < start)
    return plain.integers_up_to(g, shape, g.guard(widest_offset, fits, too_wide))


@lowers(aten.randperm.default, aten.randperm.generator)
def randperm(g: Builder, n: Dim, dtype: torch.dtype | None) -> Tensor:
    order = _leaders(g, source.uniform(g, [n], g.widest()), n)
    if not source.has_64_bits(g):  # Short keys tie, and ties stay in order. So that order is made a random one too.
        order = g.take(order, 0, _leaders(g, source.uniform(g, [n], torch.float32), n))
    return order.to(dtype)


@lowers(aten.bernoulli.default)
def bernoulli(g: Builder, p: Tensor) -> Tensor:
    return bernoulli_like(g, p, p)


@lowers(aten.bernoulli.p, aten.bernoulli.Tensor)
def bernoulli_like(g: Builder, x: Tensor, p: Scalar | Tensor) -> Tensor:
    if not isinstance(p, Tensor):
        require_probability(p)
    if isinstance(p, Tensor) and p.is_floating:
        draw = source.uniform(g, x.shape, opmath(p.dtype))
    else:
        draw = source.fine_uniform(g, x.shape)
    return (draw < g.tensor(p, draw.dtype)).to(x.dtype)


@lowers(aten.geometric.default)
def geometric(g: Builder, x: Tensor, p: Scalar) -> Tensor:
    """The number of trials up to the first success."""
    reject_if(same(p, 0) or same(p, 1), "a geometric distribution with a `p` of 0 or 1")
    require_probability(p)
    rate = -g.log1p(-g.tensor(p, g.widest()))
    trials = g.op.Floor(source.standard_exponential(g, x.shape) / rate) + 1
    return (trials.to(torch.int64) if x.is_integral else trials).to(x.dtype)


@lowers(aten.multinomial.default)
def multinomial(g: Builder, weights: Tensor, count: Dim, replacement: bool) -> Tensor:
    reject_if(
        weights.rank not in (1, 2) or not weights.is_floating, "weights that are not a vector or a matrix of floats"
    )
    reject_if(below(_MOST_CATEGORIES, weights.shape[-1]), "more than 2^24 categories")
    reject_if(not replacement and below(weights.shape[-1], count), "more draws than categories, without replacement")
    require_positive(count, "num_samples")
    weights = weights.to(g.widest())
    valid = g.all((weights >= 0) & (weights < math.inf)) & g.all(g.sum(weights, -1) > 0)
    weights = g.guard(weights, valid, "multinomial needs finite weights, none negative and not all zero")
    if replacement and not same(count, 1):
        return _by_inversion(g, weights, count)
    # The order of arrival in a race of exponential clocks (Efraimidis and Spirakis 2006).
    return _leaders(g, weights / source.standard_exponential(g, weights.shape), count)


def _by_inversion(g: Builder, weights: Tensor, count: Dim) -> Tensor:
    """Bisects for the first running total beyond a uniform share of the whole."""
    totals = g.cumsum(weights, -1)
    shape = [*weights.shape[:-1], count]
    targets = source.fine_uniform(g, shape) * g.slice(totals, -1, -1)

    def halve(_: Dim, first: Tensor, candidates: Tensor) -> list[Tensor]:
        half = g.op.Div(candidates, 2)
        passed = g.gather(totals, -1, first + (half - 1)) <= targets
        return [g.where(passed, first + half, first), candidates - half]

    state = [g.full(shape, 0, torch.int64), g.tensor(weights.shape[-1], torch.int64)]
    return g.loop(halve, state, while_=lambda _, candidates: candidates > 1)[0]


def _leaders(g: Builder, scores: Tensor, count: Dim) -> Tensor:
    """The positions of the `count` highest scores along the last dim, highest first."""
    shape = [*scores.shape[:-1], count]
    if any(same(size, 0) for size in shape):
        return g.full(shape, 0, torch.int64)
    return g.op.TopK(scores, [count], out=[Like(scores.dtype, shape), Like(torch.int64, shape)])[1]
