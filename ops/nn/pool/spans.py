"""Pooling by gathering each window's elements: exact in any dtype, for windows that no kernel has.

A window is a product of one span an axis, so it is reduced one axis at a time.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Dim, Like, Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Spans:
    """Along one axis, window i holds `first[i], first[i] + step, ..., last[i]`: at most `width` elements."""

    first: Tensor
    last: Tensor
    width: Dim
    step: Dim = 1

    @property
    def lengths(self) -> Tensor:
        """For a step of one."""
        return self.last - self.first + 1

    def taps(self, g: Builder, filler: Dim | None = None) -> Tensor:
        """[windows, width]: positions, where a short window ends in `filler` or else repeats its last."""
        taps, last = g.unsqueeze(self.first, 1) + g.arange(self.width) * self.step, g.unsqueeze(self.last, 1)
        return g.where(taps <= last, taps, last if filler is None else filler)


def window_sums(g: Builder, x: Tensor, dim: int, spans: Spans) -> Tensor:
    """`dim` is negative."""
    return g.sum(g.take(g.pad(x, {dim: (0, 1)}), dim, spans.taps(g, filler=-1)), dim)


def window_maxima(g: Builder, x: Tensor, axes: Sequence[Spans]) -> tuple[Tensor, Tensor]:
    """The maxima over the trailing axes, and their flat indices within those."""
    index: Tensor | None = None
    pitch: Dim = 1
    for dim, spans in zip(range(-1, -len(axes) - 1, -1), reversed(axes), strict=False):
        taps, size = spans.taps(g), x.shape[dim]
        row_starts = along(g, g.arange(taps.shape[0]) * spans.width, dim)
        position = g.take(g.flatten(taps), 0, row_starts + winner(g, g.take(x, dim, taps), dim))
        index = position if index is None else position * pitch + g.gather(index, dim, position)
        x, pitch = g.gather(x, dim, position), pitch * size
    assert index is not None
    return x, index


def winner(g: Builder, x: Tensor, dim: int) -> Tensor:
    """Where pooling finds the maximum along a negative `dim`: at the last NaN, or else the first largest number."""
    out = Like(torch.int64, [size for i, size in enumerate(x.shape, -x.rank) if i != dim])
    # ONNX Runtime ignores a negative axis when the tensor is empty.
    axis = x.rank + dim
    largest = g.op.ArgMax(x, axis=axis, keepdims=0, out=out)
    if x.is_integral:
        return largest
    nans = g.isnan(x)
    last_nan = g.op.ArgMax(nans.to(torch.uint8), axis=axis, keepdims=0, select_last_index=1, out=out)
    return g.where(g.any(nans, dim), last_nan, largest)


def along(g: Builder, vector: Tensor, dim: int) -> Tensor:
    """`vector`, shaped to broadcast along a negative `dim`."""
    return g.unsqueeze(vector, *range(1, -dim))
