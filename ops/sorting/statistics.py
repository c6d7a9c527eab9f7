"""Order statistics: the k-th value, medians, quantiles and the mode."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, axes, known, lowers
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.sorting.ordering import sort, topk
from atenforge.ops.sorting.unique import run_starts


def _picked(g: Builder, ranked: Sequence[Tensor], dim: int, rank: Tensor, keepdim: bool) -> list[Tensor]:
    """The values and indices at one place of each sorted slice."""
    picked = [g.gather(x, dim, rank) for x in ranked]
    return picked if keepdim else [g.squeeze(x, dim) for x in picked]


def _numbers(g: Builder, x: Tensor, dim: int) -> Tensor:
    """How many elements of each slice aren't NaN."""
    return g.sum((~g.isnan(x)).to(torch.int64), dim, keepdim=True)


@lowers(aten.kthvalue.default)
def kthvalue(g: Builder, x: Tensor, k: Dim, dim: int, keepdim: bool) -> list[Tensor]:
    reject_if(below(k, 1), "a `k` below 1")
    smallest = topk(g, x, k, dim, largest=False)
    return [g.take(y, dim, g.tensor([-1] if keepdim else -1)) for y in smallest] if x.rank else smallest


def _median_along(g: Builder, x: Tensor, dim: int, keepdim: bool, *, ignore_nan: bool) -> list[Tensor]:
    """The lower of two middle elements. Unless NaN is ignored, it is the first NaN, which follows the numbers."""
    if x.rank == 0:
        return [x, g.tensor(0)]
    numbers = _numbers(g, x, dim)
    middle = g.op.Div(g.maximum(numbers - 1, 0), 2)
    rank = middle if ignore_nan else g.where(numbers < x.shape[dim], numbers, middle)
    return _picked(g, sort(g, x, dim), dim, rank, keepdim)


def _median_of_all(g: Builder, x: Tensor, *, ignore_nan: bool) -> Tensor:
    flat = g.flatten(x)
    if not known(x.numel > 0):
        # PyTorch's median of nothing is NaN, cast to the dtype.
        filler = g.constant(torch.tensor([math.nan], device="cpu").to(x.dtype))
        flat = g.cat([flat, g.slice(filler, 0, x.numel)], 0)
    return _median_along(g, flat, 0, False, ignore_nan=ignore_nan)[0]


@lowers(aten.median.default, aten.median.dim)
def median(g: Builder, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | list[Tensor]:
    if dim is None:
        return _median_of_all(g, x, ignore_nan=False)
    return _median_along(g, x, dim, keepdim, ignore_nan=False)


@lowers(aten.nanmedian.default, aten.nanmedian.dim)
def nanmedian(g: Builder, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | list[Tensor]:
    if dim is None:
        return _median_of_all(g, x, ignore_nan=True)
    return _median_along(g, x, dim, keepdim, ignore_nan=True)


def _interpolated(g: Builder, ordered: Tensor, places: Tensor, interpolation: str) -> Tensor:
    """The elements at fractional places along the last axis."""

    def at(rounding: str) -> Tensor:
        return g.gather(ordered, -1, g.emit(rounding, [places])[0].to(torch.int64))

    if rounding := {"lower": "Floor", "higher": "Ceil", "nearest": "Round"}.get(interpolation):
        return at(rounding)
    below, above = at("Floor"), at("Ceil")
    share = g.tensor(0.5, places.dtype) if interpolation == "midpoint" else places - g.op.Floor(places)
    # Starting from the nearer end, as torch.lerp does, keeps the result between the two.
    return g.where(share < 0.5, below + share * (above - below), above - (above - below) * (1 - share))


def _quantile(
    g: Builder, x: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, interpolation: str, *, ignore_nan: bool
) -> Tensor:
    levels = g.tensor(q, x.dtype)
    if isinstance(q, Tensor):
        levels = g.guard(levels, g.all((q >= 0) & (q <= 1)), "quantiles must lie between 0 and 1")
    over = axes(dim, x.rank)
    rows = g.flatten(x) if dim is None or x.rank == 0 else g.movedim(x, dim, -1)
    numbers = _numbers(g, rows, -1)
    last = g.maximum(numbers - 1, 0).to(x.dtype)
    places = g.flatten(levels) * last
    if not ignore_nan:
        places = g.where(numbers < rows.shape[-1], numbers.to(x.dtype), places)
    result = g.movedim(_interpolated(g, sort(g, rows)[0], places, interpolation), -1, 0)
    shape = [1 if i in over else size for i, size in enumerate(x.shape) if keepdim or i not in over]
    return g.reshape(result, [*levels.shape, *shape])


@lowers(aten.quantile.default, aten.quantile.scalar)
def quantile(g: Builder, x: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, *, interpolation: str) -> Tensor:
    return _quantile(g, x, q, dim, keepdim, interpolation, ignore_nan=False)


@lowers(aten.nanquantile.default, aten.nanquantile.scalar)
def nanquantile(
    g: Builder, x: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, *, interpolation: str
) -> Tensor:
    return _quantile(g, x, q, dim, keepdim, interpolation, ignore_nan=True)


@lowers(aten.mode.default)
def mode(g: Builder, x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
    """The smallest of the most frequent values, and where it occurs last."""
    if x.rank == 0:
        return [x, g.tensor(0)]
    ranked = sort(g, x, dim)
    runs = g.cumsum(run_starts(g, ranked[0], dim).to(torch.int64), dim) - 1
    lengths = g.scatter(g.full(x.shape, 0, torch.int64), dim, runs, g.full(x.shape, 1, torch.int64), "add")
    longest = g.argmax(lengths, dim, keepdim=True)
    return _picked(g, ranked, dim, g.gather(g.cumsum(lengths, dim), dim, longest) - 1, keepdim)
