"""Running sums, products and extremes.

ONNX has only the running sum. Any other is cut into short strips, which a loop scans side by side. The strips' totals
are then scanned by doubling, and each strip is combined with the total of those before it (Blelloch 1990).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, aten, axis, known, lowers, opmath
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.reduction.sums import SINGLES, accumulated

# Doubling passes over its input log2(n) times. Strips of this length make that input small, in few steps.
_STRIP = 16


def _is_trivial(x: Tensor, dim: int) -> bool:
    dim = axis(dim, x.rank)
    return x.rank == 0 or x.is_empty or known(x.shape[dim] <= 1)


def scan_by_doubling(
    g: Builder, combine: Callable[..., Sequence[Tensor]], tensors: Sequence[Tensor], dim: int
) -> list[Tensor]:
    """The running value of an associative `combine(*earlier, *later)`, in log2(n) steps (Hillis and Steele 1986)."""
    if _is_trivial(tensors[0], dim):
        return list(tensors)
    length = tensors[0].shape[dim]

    def double(_: Dim, covered: Tensor, *partial: Tensor) -> list[Tensor]:
        done = g.size_from(covered, low=1)
        pairs = (g.narrow(x, dim, start, length - done) for start in (0, done) for x in partial)
        joined = zip(partial, combine(*pairs), strict=True)
        return [covered * 2, *(g.cat([g.narrow(x, dim, 0, done), rest], dim) for x, rest in joined)]

    return g.loop(double, [g.tensor(1), *tensors], while_=lambda covered, *_: covered < length)[1:]


def scan_in_strips(g: Builder, combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int) -> Tensor:
    """The running value of an associative `combine(earlier, later)`, which is applied about twice to each element."""
    if _is_trivial(x, dim):
        return x
    length = x.shape[dim]
    # A dynamic length may be 0 or 1, but the loop needs a step to take, and the totals a first strip.
    width = g.sizes.max(g.sizes.min(length, _STRIP), 2)
    count = g.sizes.max((length + width - 1) // width, 1)
    # What fills the last strip comes after every element, so it enters no result.
    padded = g.pad(g.movedim(x, dim, -1), {-1: (0, count * width - length)})
    lanes = g.movedim(g.unflatten(padded, -1, [count, width]), -1, 0)  # [width, ..., count]

    def step(i: Dim, running: Tensor) -> list[Tensor]:
        return [combine(running, g.select(lanes, 0, i + 1))] * 2

    totals, later = g.loop(step, [g.select(lanes, 0, 0)], count=width - 1)
    within = g.reshape(g.cat([g.narrow(lanes, 0, 0, 1), later], 0), lanes.shape)
    if not known(count == 1):
        (before,) = scan_by_doubling(g, lambda a, b: [combine(a, b)], [g.narrow(totals, -1, 0, count - 1)], -1)
        within = g.cat([g.narrow(within, -1, 0, 1), combine(before, g.narrow(within, -1, 1, count - 1))], -1)
    return g.movedim(g.narrow(g.flatten(g.movedim(within, 0, -1), -2), -1, 0, length), -1, dim)


def scan_in_order(g: Builder, combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int, start: float) -> Tensor:
    """One step an element, for a `combine` whose result depends on how it is bracketed."""
    rows = g.movedim(x, dim, 0)

    def step(i: Dim, running: Tensor) -> list[Tensor]:
        return [combine(running, g.select(rows, 0, i))] * 2

    return g.movedim(g.loop(step, [g.full(rows.shape[1:], start, x.dtype)], count=rows.shape[0])[1], 0, dim)


@lowers(aten.cumsum.default)
def cumsum(g: Builder, x: Tensor, dim: int, *, dtype: torch.dtype | None) -> Tensor:
    """As in PyTorch, a float32 total runs in double precision, so that a long one doesn't drift."""
    x, dtype = accumulated(x, dtype)
    if dtype not in SINGLES:
        return g.cumsum(x, dim).to(dtype)
    if g.precise(dtype) != dtype:
        return g.cumsum(x.to(g.precise(dtype)), dim).to(dtype)
    return _cumsum_in_two_parts(g, x, dim)


def _cumsum_in_two_parts(g: Builder, x: Tensor, dim: int) -> Tensor:
    """Splits each term into a head and a small rest. The heads lie on a grid so coarse that their sums are exact
    (Rump, Ogita and Oishi 2008)."""
    if x.parts:
        return g.complex(*(_cumsum_in_two_parts(g, part, dim) for part in x.parts))
    if _is_trivial(x, dim):
        return x
    shift = g.sum(abs(x), dim, keepdim=True) * 4
    splits = shift < torch.finfo(x.dtype).max / 2
    heads = g.where(splits, (x + shift) - shift, 0)
    return g.cumsum(heads, dim) + g.cumsum(x - heads, dim)


@lowers(aten.cumprod.default)
def cumprod(g: Builder, x: Tensor, dim: int, *, dtype: torch.dtype | None) -> Tensor:
    x, dtype = accumulated(x, dtype)
    if _is_trivial(x, dim):
        return x.to(dtype)
    if dtype in SINGLES:  # As in PyTorch, a product that leaves the range of float32 can come back.
        x = x.to(g.widest(dtype))
    product = scan_in_strips(g, operator.mul, x, dim)
    if not x.is_integral:
        (product,) = g.cond(
            _grouping_may_matter(g, x, product, dim),
            lambda: [scan_in_order(g, operator.mul, x, dim, 1)],
            lambda: [product],
        )
    return product.to(dtype)


def _grouping_may_matter(g: Builder, x: Tensor, product: Tensor, dim: int) -> Tensor:
    """Whether a stretch from the middle may have overflowed or lost digits where no prefix does: 0, 1e200, 1e200.

    A stretch is the ratio of two prefixes, so it is a normal number while they keep to half the range of exponents.
    And if no factor exceeds 1, a stretch lies between its prefix and 1.
    """
    least, magnitude = math.sqrt(torch.finfo(x.dtype).tiny), abs(product)
    rightly_zero = (magnitude == 0) & (g.cumsum((x == 0).to(torch.int64), dim) > 0)
    in_range = (magnitude > least) & (magnitude < 1 / least)
    return g.any(abs(x) > 1) & ~g.all(in_range | rightly_zero)


def _running_extreme(g: Builder, extreme: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int) -> list[Tensor]:
    """The latest of equal elements wins, and NaN beats every number.

    Only the values are scanned. An element that equals its running extreme is a record, and each index is that of the
    latest record, which is found by its number.
    """
    if _is_trivial(x, dim):
        return [x, g.full(x.shape, 0, torch.int64)]
    keys = x.to(torch.uint8 if x.dtype == torch.bool else opmath(x.dtype))
    running = scan_in_strips(g, extreme, keys, dim)
    is_record = (keys == running) | g.isnan(keys)
    latest = g.cumsum(is_record.to(torch.int64), dim) - 1
    positions = g.expand(g.positions(x, dim), x.shape)
    # The first of the positions that share a number is the record's own.
    indices = g.gather(
        g.scatter(g.full(x.shape, x.shape[dim], torch.int64), dim, latest, positions, "min"), dim, latest
    )
    return [g.gather(x, dim, indices), indices]


@lowers(aten.cummax.default)
def cummax(g: Builder, x: Tensor, dim: int) -> list[Tensor]:
    return _running_extreme(g, g.maximum, x, dim)


@lowers(aten.cummin.default)
def cummin(g: Builder, x: Tensor, dim: int) -> list[Tensor]:
    return _running_extreme(g, g.minimum, x, dim)


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    """high + log(1 + exp(low - high)), which can't overflow."""
    g = a.g
    rising = a.real < b.real
    low, high = g.where(rising, a, b), g.where(rising, b, a)
    ratio = g.exp(low - high)
    total = high + (g.log(1 + ratio) if a.is_complex else g.log1p(ratio))
    return g.where(g.isinf(high.real) & (low.real == high.real), high, total)


@lowers(aten.logcumsumexp.default, promotion=PROMOTE)
def logcumsumexp(g: Builder, x: Tensor, dim: int) -> Tensor:
    reject_if(x.is_integral, "`logcumsumexp` of integers")
    if x.is_complex and not _is_trivial(x, dim):
        # The order of the steps picks the logarithm's branch.
        return scan_in_order(g, _log_add_exp, x, dim, -math.inf)
    return scan_in_strips(g, _log_add_exp, x, dim)
