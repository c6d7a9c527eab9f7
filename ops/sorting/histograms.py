"""Counting into bins."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, known, lowers, opmath
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.sorting.searching import searchsorted

_SPLITTERS = {torch.float32: 2**12 + 1, torch.float64: 2**27 + 1}


def _tally(g: Builder, bins: Tensor, count: Dim, weights: Tensor | None) -> Tensor:
    """The weight, or the number of elements, in each bin. Bin number `count` is for what is to be left out."""
    weights = g.full(bins.shape, 1, torch.int64) if weights is None else weights
    return g.narrow(g.scatter(g.full([count + 1], 0, weights.dtype), 0, bins, weights, "add"), 0, 0, count)


@lowers(aten.bincount.default)
def bincount(g: Builder, x: Tensor, weights: Tensor | None, least: Dim) -> Tensor:
    if x.is_empty:
        return g.full([least], 0, torch.int64)
    x = g.guard(x.to(torch.int64), g.all(x >= 0), "bincount takes no negative numbers")
    count = g.size_from(g.amax(g.cat([x + 1, g.vector([least])], 0)), low=0)
    if weights is not None and weights.dtype != torch.float32:
        weights = weights.to(torch.float64)
    return _tally(g, x, count, weights)


def _span(g: Builder, x: Tensor, if_empty: Sequence[Scalar]) -> list[Tensor]:
    """The smallest and the largest element."""
    if x.is_empty:
        return [g.tensor(bound, x.dtype) for bound in if_empty]
    x = g.guard(x, g.all(g.isfinite(x)), "the range of a histogram must be finite")
    bounds = [g.amin(x), g.amax(x)]
    return (
        bounds if known(x.numel > 0) else [g.where(x.numel > 0, *pair) for pair in zip(bounds, if_empty, strict=True)]
    )


def _widened(g: Builder, bounds: Sequence[Tensor], margin: float) -> list[Tensor]:
    low, high = bounds
    return [g.where(low == high, low - margin, low), g.where(low == high, high + margin, high)]


@lowers(aten.histc.default)
def histc(g: Builder, x: Tensor, count: int, low: Scalar, high: Scalar) -> Tensor:
    """An element's bin comes from arithmetic in its own dtype, whose rounding decides for those on an edge."""
    dtype = x.dtype
    x = g.flatten(x).to(torch.float64 if x.is_integral else opmath(dtype))

    def rounded(value: Tensor) -> Tensor:
        return value.to(dtype).to(x.dtype) if dtype.is_floating_point else value

    bounds = g.cond(low == high, lambda: _span(g, x, [low, high]), lambda: [g.tensor(b, x.dtype) for b in (low, high)])
    first, last = map(rounded, _widened(g, bounds, margin=1))
    scaled = rounded(rounded(x - first) * rounded(g.tensor(count, x.dtype)))
    places = g.minimum(rounded(scaled / rounded(last - first)), count - 1)
    return _tally(g, g.where((x >= first) & (x <= last), places, count).to(torch.int64), count, None).to(dtype)


def _fused_multiply_add(g: Builder, step: Tensor, times: Tensor, start: Tensor) -> Tensor:
    """start + step * times, rounded once, for whole `times` that have at most half the bits of their dtype."""
    if step.dtype != times.dtype:
        return (step.to(times.dtype) * times + start.to(times.dtype)).to(step.dtype)
    # Veltkamp's split makes both products exact, and Knuth's two-sum recovers the error of the larger one's addition.
    shifted = step * float(_SPLITTERS[step.dtype])
    head = shifted - (shifted - step)
    total = start + head * times
    added = total - start
    return total + (((start - (total - added)) + (head * times - added)) + (step - head) * times)


def _even_edges(g: Builder, x: Tensor, count: int, span: Sequence[float] | None) -> Tensor:
    """To the last bit what `torch.linspace` gives, since that decides the bin of an element on an edge."""
    wide = g.precise(x.dtype) if span is None and count < _SPLITTERS[torch.float32] else g.widest(x.dtype)
    if span is None:
        bounds = [bound.to(wide) for bound in _span(g, x, [0, 1])]
    else:
        bounds = [g.tensor(bound, torch.float64) for bound in span]
    low, high = (bound.to(x.dtype) for bound in _widened(g, bounds, margin=0.5))
    places = g.arange(count + 1, wide)
    from_low = places < (count + 1) // 2
    times, start = g.where(from_low, places, places - count), g.where(from_low, low, high)
    return _fused_multiply_add(g, (high - low) / count, times, start)


def _coordinates(g: Builder, points: Tensor) -> list[Tensor]:
    return [g.flatten(g.select(points, -1, i)) for i in range(int(points.shape[-1]))]


def _histogram(
    g: Builder, coordinates: Sequence[Tensor], edges: Sequence[Tensor], weight: Tensor | None, density: bool
) -> Tensor:
    """Each bin holds its lower edge, and the last one its upper edge too."""
    shape = [cuts.shape[0] - 1 for cuts in edges]
    cells, inside = g.tensor(0), g.tensor(True)
    for x, cuts, count in zip(coordinates, edges, shape, strict=True):
        cells = cells * count + g.minimum(searchsorted(g, cuts, x, right=True), count) - 1
        inside &= (x >= g.select(cuts, 0, 0)) & (x <= g.select(cuts, 0, -1))
    total = math.prod(shape)
    tally = _tally(g, g.where(inside, cells, total), total, None if weight is None else g.flatten(weight))
    result = g.reshape(tally.to(coordinates[0].dtype), shape)
    if density:
        result /= g.sum(result)
        for dim, (cuts, count) in enumerate(zip(edges, shape, strict=True)):
            widths = g.narrow(cuts, 0, 1, count) - g.narrow(cuts, 0, 0, count)
            result /= g.unsqueeze(widths, *range(1, len(shape) - dim))
    return result


@lowers(aten.histogram.bin_ct, aten.histogram.bins_tensor)
def histogram(
    g: Builder,
    x: Tensor,
    bins: Tensor | int,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None,
    density: bool,
) -> list[Tensor]:
    edges = bins if isinstance(bins, Tensor) else _even_edges(g, x, bins, range)
    return [_histogram(g, [g.flatten(x)], [edges], weight, density), edges]


@lowers(aten.histogramdd.default, aten.histogramdd.int_bins, aten.histogramdd.TensorList_bins)
def histogramdd(
    g: Builder,
    points: Tensor,
    bins: int | Sequence[Tensor | int],
    spans: Sequence[float] | None,
    weight: Tensor | None,
    density: bool,
) -> tuple[Tensor, list[Tensor]]:
    coordinates = _coordinates(g, points)
    reject_if(not isinstance(bins, int) and len(bins) != len(coordinates), "bins that are not one for each coordinate")
    edges = [
        cuts if isinstance(cuts, Tensor) else _even_edges(g, coordinates[i], cuts, spans and spans[2 * i : 2 * i + 2])
        for i, cuts in enumerate([bins] * len(coordinates) if isinstance(bins, int) else bins)
    ]
    return _histogram(g, coordinates, edges, weight, density), edges


@lowers(aten._histogramdd_bin_edges.default)
def histogramdd_edges(
    g: Builder, points: Tensor, bins: list[int], *, range: Sequence[float] | None, weight: Tensor | None, density: bool
) -> list[Tensor]:
    return histogramdd(g, points, bins, range, weight, density)[1]


@lowers(aten._histogramdd_from_bin_cts.default, aten._histogramdd_from_bin_tensors.default)
def histogramdd_counts(
    g: Builder,
    points: Tensor,
    bins: Sequence[Tensor | int],
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None,
    density: bool,
) -> Tensor:
    return histogramdd(g, points, bins, range, weight, density)[0]
