"""Max pooling over fixed windows, and its inverse."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, known, lowers, opmath
from atenforge.ops.core.arguments import differ, reject_if
from atenforge.ops.nn.conv.windows import Window
from atenforge.ops.nn.pool.kernels import clipped, has_kernel, max_pool_values, pool, pooling_windows
from atenforge.ops.nn.pool.spans import Spans, along, window_maxima


def _max_pool(rank: int, *, with_indices: bool) -> Callable[..., Any]:
    def max_pool(
        g: Builder,
        x: Tensor,
        kernel: list[int],
        stride: list[int],
        padding: list[int],
        dilation: list[int],
        ceil_mode: bool,
    ) -> Tensor | tuple[Tensor, Tensor]:
        windows = pooling_windows(x, rank, kernel, stride, padding, dilation, ceil_mode)
        if not has_kernel(g, "MaxPool", x.dtype) or not all(map(_suits_kernel, windows, x.shape[-rank:])):
            results = _gathered(g, x, windows)
            return results if with_indices else results[0]
        # A node without indices is far faster, and is all that remains if the model drops them.
        values = max_pool_values(g, x, windows)
        return (values, _indices(g, x, windows, values)) if with_indices else values

    return max_pool


lowers(aten.max_pool1d.default)(_max_pool(1, with_indices=False))
lowers(aten.max_pool2d.default)(_max_pool(2, with_indices=False))
lowers(aten.max_pool3d.default)(_max_pool(3, with_indices=False))
lowers(aten.max_pool1d_with_indices.default)(_max_pool(1, with_indices=True))
lowers(aten.max_pool2d_with_indices.default)(_max_pool(2, with_indices=True))
lowers(aten.max_pool3d_with_indices.default)(_max_pool(3, with_indices=True))


def _suits_kernel(window: Window, size: Dim) -> bool:
    """ONNX Runtime wants less padding than the kernel has elements, even where dilation spreads those."""
    return max(window.before, window.after) < window.kernel and not _may_miss(window, size)


def _may_miss(window: Window, size: Dim) -> bool:
    """Whether a window can step from the padding on one side to the other's, and so hold nothing."""
    return window.dilation > 1 and window.before > 0 and not known(size >= window.dilation)


def _indices(g: Builder, x: Tensor, windows: Sequence[Window], values: Tensor) -> Tensor:
    sizes = x.shape[-len(windows) :]
    found = pool(g, "MaxPool", x, windows, indices=True) % math.prod(sizes)
    # The kernel finds no index in a window where nothing exceeds the dtype's lowest finite value.
    lowest = torch.iinfo(x.dtype).min if x.is_integral else torch.finfo(opmath(x.dtype)).min
    firsts = _flat_firsts(g, [clipped(g, w, size) for w, size in zip(windows, sizes, strict=True)], sizes)
    return g.where(values.to(opmath(x.dtype)) > lowest, found, firsts)


def _flat_firsts(g: Builder, axes: Sequence[Spans], sizes: Sequence[Dim]) -> Tensor:
    index = axes[0].first
    for spans, size in zip(axes[1:], sizes[1:], strict=True):
        index = g.unsqueeze(index, -1) * size + spans.first
    return index


def _gathered(g: Builder, x: Tensor, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
    sizes = x.shape[-len(windows) :]
    axes = [clipped(g, w, size) for w, size in zip(windows, sizes, strict=True)]
    values, indices = window_maxima(g, x, axes)
    for dim, (spans, window) in enumerate(zip(axes, windows, strict=True), -len(axes)):
        if _may_miss(window, sizes[dim]):
            missed = along(g, spans.last < spans.first, dim)
            values = g.where(missed, torch.iinfo(x.dtype).min if x.is_integral else -math.inf, values)
            indices = g.where(missed, _flat_firsts(g, axes, sizes), indices)
    return values, indices


@lowers(aten.max_unpool2d.default, aten.max_unpool3d.default)
def max_unpool(g: Builder, x: Tensor, indices: Tensor, sizes: list[Dim], *_windows: list[int]) -> Tensor:
    mismatch = indices.rank != x.rank or any(map(differ, indices.shape, x.shape))
    reject_if(mismatch, "indices of another shape than the input")
    planes = x.shape[: -len(sizes)]
    zeros = g.full([*planes, math.prod(sizes)], 0, x.dtype)
    filled = g.scatter(zeros, -1, g.flatten(indices, len(planes)), g.flatten(x, len(planes)))
    return g.reshape(filled, [*planes, *sizes])
