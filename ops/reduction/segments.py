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
    if offsets is not None:
        bounds = offsets.to(torch.int64)
    elif lengths is not None:
        bounds = g.pad(g.cumsum(lengths.to(torch.int64), -1), {-1: (1, 0)})
    else:
        raise UnsupportedError("segments need `lengths` or `offsets`")
    dim, count = wrapped(axis, x.rank), bounds.shape[-1] - 1
    # Told that it is `unsafe`, PyTorch would read whatever lies past the data.
    bounds = g.guard(bounds, g.sum((bounds > x.shape[dim]).to(torch.int64)) == 0, "the segments reach past the data")
    trailing = range(dim + 1, x.rank)
    slots = g.expand(g.unsqueeze(_bounds_passed(g, bounds, x.shape[dim]), *trailing), x.shape)

    def collect(values: Tensor, how: str, start: Scalar) -> Tensor:
        # The first slot and the last take what lies outside every segment.
        empty = g.full([*x.shape[:dim], count + 2, *x.shape[dim + 1 :]], start, x.dtype)
        return g.narrow(g.scatter(empty, dim, slots, values, how), dim, 1, count)

    how, neutral = _REDUCTIONS[reduction.removeprefix("a")]
    result = collect(x, how, neutral if initial is None else initial)
    if how in ("max", "min"):
        return g.where(collect(g.isnan(x).to(x.dtype), "add", 0) > 0, math.nan, result)
    if reduction != "mean":
        return result
    sizes = g.unsqueeze(g.narrow(bounds, -1, 1, count) - g.narrow(bounds, -1, 0, count), *trailing).to(x.dtype)
    return result / (sizes if initial is None else g.maximum(sizes, 1))
