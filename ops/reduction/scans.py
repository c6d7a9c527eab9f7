"""Running sums, products and extremes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, aten, known, lowers, opmath
from atenforge.ops.reduction.sums import DOUBLED, accumulated


def _is_trivial(x: Tensor, dim: int) -> bool:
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
    return g.cumsum(x.to(DOUBLED.get(dtype)), dim).to(dtype)


@lowers(aten.cumprod.default)
def cumprod(g: Builder, x: Tensor, dim: int, *, dtype: torch.dtype | None) -> Tensor:
    x, dtype = accumulated(x, dtype)
    if _is_trivial(x, dim):
        return x.to(dtype)
    x = x.to(DOUBLED.get(dtype))
    (product,) = scan_by_doubling(g, lambda a, b: [a * b], [x], dim)
    if not x.is_integral:
        # A stretch from the middle can overflow or vanish where no prefix does: 0, 1e200, 1e200.
        vanished = (product == 0) & (g.cumsum((x == 0).to(torch.int64), dim) == 0)
        (product,) = g.cond(
            g.any(vanished | ~g.isfinite(product)),
            lambda: [scan_in_order(g, operator.mul, x, dim, 1)],
            lambda: [product],
        )
    return product.to(dtype)


def _running_extreme(g: Builder, extreme: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int) -> list[Tensor]:
    """The latest of equal elements wins, and NaN beats every number.

    Only the values are scanned. An element that equals its running extreme is a record, and each index is that of the
    latest record, which is found by its number.
    """
    if _is_trivial(x, dim):
        return [x, g.full(x.shape, 0, torch.int64)]
    keys = x.to(torch.uint8 if x.dtype == torch.bool else opmath(x.dtype))
    (running,) = scan_by_doubling(g, lambda a, b: [extreme(a, b)], [keys], dim)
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
    if x.is_complex and not _is_trivial(x, dim):
        # The order of the steps picks the logarithm's branch.
        return scan_in_order(g, _log_add_exp, x, dim, -math.inf)
    return scan_by_doubling(g, lambda a, b: [_log_add_exp(a, b)], [x], dim)[0]
