"""Average pooling over fixed windows."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, aten, lowers, same
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.nn.conv.windows import Window, volume
from atenforge.ops.nn.pool.kernels import clipped, has_kernel, pool, pooling_windows
from atenforge.ops.nn.pool.spans import along, window_sums


def _avg_pool(rank: int) -> Callable[..., Tensor]:
    def avg_pool(
        g: Builder,
        x: Tensor,
        kernel: list[int],
        stride: list[int],
        padding: list[int],
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None = None,
    ) -> Tensor:
        reject_if(same(divisor_override, 0), "a divisor of 0")
        sizes = x.shape[-rank:]
        windows = pooling_windows(x, rank, kernel, stride, padding, [1], ceil_mode)
        include_pad = count_include_pad and any(w.before for w in windows)
        native = has_kernel(g, "AveragePool", x.dtype)
        # What `ceil_mode` adds to the padding never counts, and ONNX counts all of it or none.
        if native and divisor_override is None and (not include_pad or all(w.after == w.before for w in windows)):
            return pool(g, "AveragePool", x, windows, count_include_pad=include_pad)
        divisor = g.tensor(divisor_override or divisors(g, windows, sizes, include_pad), x.dtype)
        if native:
            return pool(g, "AveragePool", x, windows, count_include_pad=True) * (volume(windows) / divisor)
        for dim, window in enumerate(windows, -rank):
            x = window_sums(g, x, dim, clipped(g, window, x.shape[dim]))
        return g.op.Div(x, divisor)

    return avg_pool


lowers(aten.avg_pool1d.default, promotion=PROMOTE)(_avg_pool(1))
lowers(aten.avg_pool2d.default, promotion=PROMOTE)(_avg_pool(2))
lowers(aten.avg_pool3d.default, promotion=PROMOTE)(_avg_pool(3))


def divisors(g: Builder, windows: Sequence[Window], sizes: Sequence[Dim], include_pad: bool) -> Tensor:
    lengths = []
    for dim, (w, size) in enumerate(zip(windows, sizes, strict=True), -len(windows)):
        padded = g.minimum(size + w.before - w.starts(g, size), w.kernel)
        lengths.append(along(g, padded if include_pad else clipped(g, w, size).lengths, dim))
    return functools.reduce(operator.mul, lengths)
