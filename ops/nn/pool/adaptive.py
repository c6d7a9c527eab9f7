"""Pooling to a given size, over windows that are evenly or pseudo-randomly placed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Like, Tensor, Unpromoted, aten, known, lowers, opmath, same, same_shape
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.nn.conv.windows import Window, per_axis
from atenforge.ops.nn.pool.kernels import has_kernel, max_pool_values, pool
from atenforge.ops.nn.pool.spans import Spans, along, window_maxima, window_sums, winner


def _adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    def adaptive_avg_pool(g: Builder, x: Tensor, output_size: list[Dim]) -> Tensor:
        sizes, counts = x.shape[-rank:], _counts(x, output_size, rank)
        if same_shape(sizes, counts):
            return x
        if all(same(count, 1) for count in counts):
            return _global_average(g, x, rank)
        if has_kernel(g, "AveragePool", x.dtype) and (windows := _uniform_windows(sizes, counts)):
            if known(x.shape[-rank - 1] > 0):
                return pool(g, "AveragePool", x, windows)
            # ONNX Runtime takes no channels for an error, but not an empty batch.
            planes = g.reshape(x, [math.prod(x.shape[:-rank]), 1, *sizes])
            return g.reshape(pool(g, "AveragePool", planes, windows), [*x.shape[:-rank], *counts])
        for dim, (size, count) in enumerate(zip(sizes, counts, strict=True), -rank):
            if same(count, 1):
                x = g.mean(x, dim, keepdim=True)
            elif not same(count, size):
                spans = even_spans(g, size, count)
                x = window_sums(g, x, dim, spans) / along(g, spans.lengths.to(x.dtype), dim)
        return x

    return adaptive_avg_pool


def _adaptive_max_pool(rank: int) -> Callable[..., tuple[Tensor, Tensor]]:
    def adaptive_max_pool(g: Builder, x: Tensor, output_size: list[Dim]) -> tuple[Tensor, Tensor]:
        sizes, counts = x.shape[-rank:], _counts(x, output_size, rank)
        values, indices = window_maxima(g, x, [even_spans(g, *pair) for pair in zip(sizes, counts, strict=True)])
        # Models seldom use the indices, and the values alone have faster ways.
        if has_kernel(g, "MaxPool", x.dtype) and (windows := _uniform_windows(sizes, counts)):
            values = max_pool_values(g, x, windows)
        elif all(same(count, 1) for count in counts):
            values = g.amax(x, range(-rank, 0), keepdim=True)
        return values, indices

    return adaptive_max_pool


lowers(aten.adaptive_avg_pool1d.default, promotion=PROMOTE)(_adaptive_avg_pool(1))
lowers(aten.adaptive_avg_pool2d.default, aten._adaptive_avg_pool2d.default, promotion=PROMOTE)(_adaptive_avg_pool(2))
lowers(aten.adaptive_avg_pool3d.default, aten._adaptive_avg_pool3d.default, promotion=PROMOTE)(_adaptive_avg_pool(3))
lowers(aten.adaptive_max_pool1d.default)(_adaptive_max_pool(1))
lowers(aten.adaptive_max_pool2d.default)(_adaptive_max_pool(2))
lowers(aten.adaptive_max_pool3d.default)(_adaptive_max_pool(3))


def _counts(x: Tensor, output_size: list[Dim], rank: int) -> list[Dim]:
    counts = per_axis(output_size, rank)
    reject_if(len(counts) != rank, f"an output_size of {len(counts)} dims for pooling over {rank}")
    reject_if(x.rank < rank, f"an input of {x.rank} dims for pooling over {rank}")
    reject_if(any(below(count, 0) for count in counts), "a negative output_size")
    return counts


def _global_average(g: Builder, x: Tensor, rank: int) -> Tensor:
    if x.rank == rank + 2 and known(x.shape[1] > 0) and has_kernel(g, "GlobalAveragePool", x.dtype):
        return g.op.GlobalAveragePool(x, out=Like(x.dtype, [*x.shape[:2], *[1] * rank]))
    return g.mean(x, range(-rank, 0), keepdim=True)


def even_spans(g: Builder, size: Dim, count: Dim) -> Spans:
    """Window i runs from floor(i size / count) up to ceil((i + 1) size / count)."""
    divisor = g.sizes.max(count, 1)
    # A window starts at most (count - gcd) / count into its first element.
    grain = math.gcd(size, count) if isinstance(size, int) and isinstance(count, int) else 1
    width = g.sizes.max((size + 2 * count - grain - 1) // divisor, 1)
    scaled = g.arange(count) * size
    return Spans(g.op.Div(scaled, divisor), g.op.Div(scaled + (size - 1), divisor), width)


def _uniform_windows(sizes: Sequence[Dim], counts: Sequence[Dim]) -> list[Window] | None:
    """The even spans as sliding windows, if they all have one length and one distance."""
    windows = []
    for size, count in zip(sizes, counts, strict=True):
        if same(size, count):
            windows.append(Window(1))
            continue
        if not (isinstance(size, int) and isinstance(count, int) and size > count > 0) or size % count > 1:
            return None
        windows.append(Window(size // count + size % count, size // count))
    return windows


@lowers(aten.fractional_max_pool2d.default, aten.fractional_max_pool3d.default)
def fractional_max_pool(
    g: Builder, x: Tensor, kernel: list[int], counts: list[int], samples: Unpromoted
) -> tuple[Tensor, Tensor]:
    rank = len(kernel)
    planes, sizes = x.shape[:-rank], x.shape[-rank:]
    samples = g.reshape(g.narrow(samples, 0, 0, x.shape[0] if len(planes) == 2 else 1), [*planes, rank])
    # In two dimensions, but not in three, the first sample is for the last axis.
    order = (1, 0) if rank == 2 else (0, 1, 2)
    corners, offsets = g.tensor([0]), g.tensor([0])
    for size, width, count, column in zip(sizes, kernel, counts, order, strict=True):
        samples = g.guard(samples, size >= count + width - 1, "the input is too small for the kernel and output size")
        starts = _fractional_starts(g, g.narrow(samples, -1, column, 1), size - width, count)
        corners = g.flatten(g.unsqueeze(corners, -1) * size + g.unsqueeze(starts, -2), -2)
        offsets = g.flatten(g.unsqueeze(offsets, -1) * size + g.arange(width))
    flat, taps = g.flatten(x, -rank), g.unsqueeze(corners, -1) + offsets
    candidates = g.reshape(g.gather(flat, -1, g.flatten(taps, -2)), taps.shape)
    indices = corners + g.take(offsets, 0, winner(g, candidates, -1))
    return g.reshape(g.gather(flat, -1, indices), [*planes, *counts]), g.reshape(indices, [*planes, *counts])


def _fractional_starts(g: Builder, sample: Tensor, last: Dim, count: int) -> Tensor:
    """floor((i + u) alpha) - floor(u alpha) for a sample u in [0, 1) (Graham 2014, "Fractional Max-Pooling")."""
    dtype, sample = sample.dtype, sample.to(opmath(sample.dtype))

    def rounded(value: Tensor) -> Tensor:
        return value.to(dtype).to(sample.dtype)

    alpha = rounded(rounded(g.tensor(last, sample.dtype)) / max(count - 1, 1))
    steps = rounded(rounded(g.arange(count, sample.dtype) + sample) * alpha).to(torch.int64)
    return g.where(g.arange(count) < count - 1, steps - rounded(sample * alpha).to(torch.int64), last)
