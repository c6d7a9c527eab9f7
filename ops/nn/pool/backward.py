"""The gradients of pooling: a maximum's goes to the element that won, and an average's to each one of its window."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, Unpromoted, aten, lowers, same
from atenforge.ops.nn.conv.backward import spread_to
from atenforge.ops.nn.pool.adaptive import even_spans
from atenforge.ops.nn.pool.average import divisors
from atenforge.ops.nn.pool.kernels import pooling_windows
from atenforge.ops.nn.pool.spans import Spans, along
from atenforge.ops.reduction.adjoints import filter_adjoint


def _max_pool_backward(rank: int) -> Callable[..., Tensor]:
    def max_pool_backward(g: Builder, gradient: Tensor, x: Tensor, *windows_and_indices: Unpromoted) -> Tensor:
        """The indices already say all that the windows could."""
        indices = g.flatten(windows_and_indices[-1], -rank)
        zeros = g.full([*x.shape[:-rank], math.prod(x.shape[-rank:])], 0, x.dtype)
        return g.reshape(g.scatter(zeros, -1, indices, g.flatten(gradient, -rank), "add"), x.shape)

    return max_pool_backward


def _avg_pool_backward(rank: int) -> Callable[..., Tensor]:
    def avg_pool_backward(
        g: Builder,
        gradient: Tensor,
        x: Tensor,
        kernel: list[int],
        stride: list[int],
        padding: list[int],
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None,
    ) -> Tensor:
        sizes = x.shape[-rank:]
        windows = pooling_windows(x, rank, kernel, stride, padding, [1], ceil_mode)
        shares = gradient / g.tensor(divisor_override or divisors(g, windows, sizes, count_include_pad), x.dtype)
        planes = g.reshape(shares, [math.prod(x.shape[:-rank]), 1, *shares.shape[-rank:]])
        ones = g.full([1, 1, *(w.kernel for w in windows)], 1, x.dtype)
        symmetric = [dataclasses.replace(w, after=w.before) for w in windows]
        return g.reshape(spread_to(g, planes, ones, symmetric, 1, sizes), x.shape)

    return avg_pool_backward


def _adaptive_avg_pool_backward(rank: int) -> Callable[..., Tensor]:
    def adaptive_avg_pool_backward(g: Builder, gradient: Tensor, x: Tensor) -> Tensor:
        sizes = x.shape[-rank:]
        axes = list(map(functools.partial(even_spans, g), sizes, gradient.shape[-rank:]))
        for dim, spans in enumerate(axes, -rank):
            gradient = gradient / along(g, spans.lengths.to(x.dtype), dim)
        return _to_each_element(g, gradient, sizes, axes)

    return adaptive_avg_pool_backward


def _to_each_element(g: Builder, shares: Tensor, sizes: Sequence[Dim], axes: Sequence[Spans]) -> Tensor:
    """The last axis is gathered element by element, so it goes first, before the others have grown."""
    for dim in range(-1, -len(axes) - 1, -1):
        size, spans = sizes[dim], axes[dim]
        if not (same(spans.width, 1) and same(shares.shape[dim], size)):
            shares = filter_adjoint(g, shares, dim, size, g.transpose(spans.taps(g, filler=size)), None)
    return shares


max_pool2d_backward = lowers(
    aten.max_pool2d_with_indices_backward.default,
    aten.adaptive_max_pool2d_backward.default,
    aten.fractional_max_pool2d_backward.default,
    promotion=PROMOTE,
)(_max_pool_backward(2))
lowers(
    aten.max_pool3d_with_indices_backward.default,
    aten.adaptive_max_pool3d_backward.default,
    aten.fractional_max_pool3d_backward.default,
    promotion=PROMOTE,
)(_max_pool_backward(3))
lowers(aten.avg_pool2d_backward.default, promotion=PROMOTE)(_avg_pool_backward(2))
lowers(aten.avg_pool3d_backward.default, promotion=PROMOTE)(_avg_pool_backward(3))
lowers(aten._adaptive_avg_pool2d_backward.default, promotion=PROMOTE)(_adaptive_avg_pool_backward(2))
lowers(aten._adaptive_avg_pool3d_backward.default, promotion=PROMOTE)(_adaptive_avg_pool_backward(3))
