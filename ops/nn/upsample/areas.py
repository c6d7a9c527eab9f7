"""`mode="inter-area"`, which follows OpenCV's INTER_AREA."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Tensor
from atenforge.ops.nn.upsample.axes import Axis
from atenforge.ops.nn.upsample.filters import fixed_point_sum, weighted_sum

# A smaller overlap with an element is taken for a rounding error.
_SLIVER = 1e-3


def inter_area(g: Builder, x: Tensor, axes: list[Axis]) -> Tensor:
    """If no axis grows, each pixel is the mean of the area that it covers. Otherwise it blends two neighbours.
    The weights are float32 in every dtype."""
    shrinks = (axes[0].step(g, torch.float64) >= 1) & (axes[1].step(g, torch.float64) >= 1)

    def resized(by_area: bool) -> list[Tensor]:
        y = x
        for axis in reversed(axes):
            taps, weights = _overlaps(g, axis) if by_area else _neighbours(g, axis)
            taps, weights = g.minimum(taps.to(torch.int64), axis.size - 1), weights.to(torch.float32)
            if x.is_integral:
                wide = weights.to(torch.float64)
                y = fixed_point_sum(g, y, axis.dim, taps, wide, g.amax(wide))
            else:
                y = weighted_sum(g, y, axis.dim, taps, weights.to(x.dtype))
        return [y]

    unchanged = g.tensor(axes[0].count == axes[0].size) & g.tensor(axes[1].count == axes[1].size)
    (y,) = g.cond(unchanged, lambda: [x], lambda: g.cond(shrinks, lambda: resized(True), lambda: resized(False)))
    return g.reshape(y, [*x.shape[:2], *(axis.count for axis in axes)])


def _overlaps(g: Builder, axis: Axis) -> tuple[Tensor, Tensor]:
    step = axis.step(g, torch.float64)
    start = g.arange(axis.count, torch.float64) * step
    end = g.minimum(start + step, g.tensor(axis.size, torch.float64))
    taps = g.op.Floor(start) + g.unsqueeze(g.arange(g.size_from(step + 2, low=0), torch.float64), 1)
    overlap = g.minimum(taps + 1, end) - g.maximum(taps, start)
    return taps, g.where(overlap > _SLIVER, overlap / (end - start), 0)


def _neighbours(g: Builder, axis: Axis) -> tuple[Tensor, Tensor]:
    step, number = axis.step(g, torch.float64), g.arange(axis.count, torch.float64)
    first = g.op.Floor(number * step)
    beyond = g.maximum(number + 1 - (first + 1) / step, 0)
    share = g.where(first < axis.size - 1, beyond - g.op.Floor(beyond), 0).to(torch.float32)
    return g.stack([first, first + 1], 0), g.stack([1 - share, share], 0)
