"""Reductions over consecutive segments whose bounds are known only at run time."""

from __future__ import annotations

import math

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Scalar, Tensor, Unpromoted, UnsupportedError, aten, lowers
from atenforge.ops import axis as wrapped

# ONNX's name for each reduction, and its result for an empty segment.
_REDUCTIONS = {
    "sum": ("add", 0),
    "mean": ("add", 0),
    "prod": ("mul", 1),
    "max": ("max", -math.inf),
    "min": ("min", math.inf),
}


def _bounds_passed(g: Builder, bounds: Tensor, length: Dim) -> Tensor:
    """For each of `length` positions, how many of the bounds lie at or before it."""
    marks = g.full([*bounds.shape[:-1], length + 1], 0, torch.int64)
    marks = g.scatter(marks, -1, g.minimum(bounds, length), g.full(bounds.shape, 1, torch.int64), "add")
    return g.narrow(g.cumsum(marks, -1), -1, 0, length)


class _Segments:
    """The segments of `x` along an axis. Each element has a slot: that of its segment, or one before or after all."""

    def __init__(self, g: Builder, x: Tensor, lengths: Tensor | None, offsets: Tensor | None, axis: int) -> None:
        if offsets is not None:
            bounds = offsets.to(torch.int64)
        elif lengths is not None:
            bounds = g.pad(g.cumsum(lengths.to(torch.int64), -1), {-1: (1, 0)})
        else:
            raise UnsupportedError("segments need `lengths` or `offsets`")
        dim, count = wrapped(axis, x.rank), bounds.shape[-1] - 1
        # Told that it is `unsafe`, PyTorch would read whatever lies past the data.
        within = g.sum((bounds > x.shape[dim]).to(torch.int64)) == 0
        bounds = g.guard(bounds, within, "the segments reach past the data")
        trailing = range(dim + 1, x.rank)
        self._g, self._dim, self._count = g, dim, count
        self._slots = g.expand(g.unsqueeze(_bounds_passed(g, bounds, x.shape[dim]), *trailing), x.shape)
        self.sizes = g.unsqueeze(g.narrow(bounds, -1, 1, count) - g.narrow(bounds, -1, 0, count), *trailing).to(x.dtype)

    def collect(self, values: Tensor, how: str, start: Scalar) -> Tensor:
        g, dim = self._g, self._dim
        empty = g.full([*values.shape[:dim], self._count + 2, *values.shape[dim + 1 :]], start, values.dtype)
        return g.narrow(g.scatter(empty, dim, self._slots, values, how), dim, 1, self._count)

    def spread(self, values: Tensor) -> Tensor:
        """For each element, the value of its segment, or 0 outside them."""
        return self._g.gather(self._g.pad(values, {self._dim: (1, 1)}), self._dim, self._slots)


@lowers(aten.segment_reduce.default, promotion=PROMOTE)
def segment_reduce(
    g: Builder,
    x: Tensor,
    reduction: str,
    *,
    lengths: Unpromoted | None,
    indices: Unpromoted | None,
    offsets: Unpromoted | None,
    axis: int,
    unsafe: bool,
    initial: Scalar | None,
) -> Tensor:
    segments = _Segments(g, x, lengths, offsets, axis)
    how, neutral = _REDUCTIONS[reduction.removeprefix("a")]
    result = segments.collect(x, how, neutral if initial is None else initial)
    if how in ("max", "min"):
        return g.where(segments.collect(g.isnan(x).to(x.dtype), "add", 0) > 0, math.nan, result)
    if reduction != "mean":
        return result
    return result / (segments.sizes if initial is None else g.maximum(segments.sizes, 1))


@lowers(aten._segment_reduce_backward.default, promotion=PROMOTE)
def segment_reduce_backward(
    g: Builder,
    gradient: Tensor,
    result: Tensor,
    x: Tensor,
    reduction: str,
    *,
    lengths: Unpromoted | None,
    offsets: Unpromoted | None,
    axis: int,
    initial: Scalar | None,
) -> Tensor:
    segments = _Segments(g, x, lengths, offsets, axis)
    if reduction in ("sum", "mean"):
        return segments.spread(gradient / segments.sizes if reduction == "mean" else gradient)
    if reduction == "prod":
        # The product of the others. That of a zero or a NaN can't be had by dividing.
        is_zero, is_nan = x == 0, g.isnan(x)
        plain = g.where(is_zero | is_nan, 1, x)
        zeros, nans = (
            segments.spread(segments.collect(mark.to(x.dtype), "add", 0)) - mark.to(x.dtype)
            for mark in (is_zero, is_nan)
        )
        others = segments.spread(gradient * segments.collect(plain, "mul", 1 if initial is None else initial)) / plain
        return g.where(nans > 0, math.nan, g.where(zeros > 0, 0, others))
    attains = g.isnan(x) | (x == segments.spread(result))
    # PyTorch shares a gradient among ties only if it is positive.
    shared = g.where(gradient > 0, gradient / segments.collect(attains.to(x.dtype), "add", 0), gradient)
    return g.where(attains, segments.spread(shared), 0)
