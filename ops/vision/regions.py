"""Pooling over regions of interest, each given as (image, x1, y1, x2, y2)."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Like, Sym, Tensor, lowers
from atenforge.ops.nn.pool.spans import Spans, along, window_maxima


@lowers("torchvision::roi_align", promotion=PROMOTE)
def roi_align(
    g: Builder, x: Tensor, rois: Tensor, scale: float, height: Dim, width: Dim, sampling_ratio: int, aligned: bool
) -> Tensor:
    images, boxes = _images_and_boxes(g, rois, scale)
    needed = ["coordinate_transformation_mode"] if aligned else []
    if g.runs("RoiAlign", x.dtype, *needed) and not isinstance(height, Sym) and not isinstance(width, Sym):
        return g.op.RoiAlign(
            x,
            boxes,
            images,
            coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
            output_height=height,
            output_width=width,
            sampling_ratio=max(sampling_ratio, 0),
            out=Like(x.dtype, [rois.shape[0], x.shape[1], height, width]),
        )

    def align(number: Tensor, box: Tensor) -> list[Tensor]:
        image = g.take(x, 0, number)
        for dim, bins in ((-2, height), (-1, width)):
            start, end = _edges(g, box - 0.5 if aligned else box, dim)
            length = end - start if aligned else g.maximum(end - start, 1)
            image = _bin_averages(g, image, dim, start, length / bins, bins, sampling_ratio)
        return [image]

    return _each_region(g, align, images, boxes)[0]


def _bin_averages(g: Builder, x: Tensor, dim: int, start: Tensor, step: Tensor, bins: Dim, ratio: int) -> Tensor:
    """Along one axis, each bin's mean of evenly spaced, linearly interpolated samples."""
    samples = ratio if ratio > 0 else g.size_from(g.maximum(g.op.Ceil(step), 0), low=0)
    size, divisor = x.shape[dim], g.sizes.max(samples, 1)
    within = (g.unsqueeze(g.arange(divisor, x.dtype), 1) + 0.5) * step / divisor
    position = start + g.arange(bins, x.dtype) * step + within
    counted = (position >= -1) & (position <= size) & g.tensor(samples > 0)
    position = g.clamp(position, 0, size - 1)
    below = position.to(torch.int64)
    lower, upper = g.take(x, dim, below), g.take(x, dim, g.minimum(below + 1, size - 1))
    fraction, counted = (g.unsqueeze(t, *range(2, 1 - dim)) for t in (position - below.to(x.dtype), counted))
    return g.sum(g.where(counted, lower * (1 - fraction) + upper * fraction, 0), dim - 1) / divisor


@lowers("torchvision::roi_pool", promotion=PROMOTE)
def roi_pool(g: Builder, x: Tensor, rois: Tensor, scale: float, height: Dim, width: Dim) -> list[Tensor]:
    images, boxes = _images_and_boxes(g, rois, scale)
    # Halves round away from zero.
    whole = boxes.to(torch.int64)
    corners = whole + (2 * (boxes - whole.to(x.dtype))).to(torch.int64)
    # The search starts from this, so it passes over NaN, and leaves the index at -1 if nothing is larger.
    lowest = torch.finfo(torch.float32).min
    x = g.maximum(g.where(g.isnan(x), -math.inf, x), lowest)

    def maxima(number: Tensor, box: Tensor) -> list[Tensor]:
        (rows, no_rows), (columns, no_columns) = (
            _bins(g, *_edges(g, box, dim), bins, x.shape[dim], x.dtype) for dim, bins in ((-2, height), (-1, width))
        )
        values, indices = _maxima_in_region(g, x, g.size_from(number), rows, columns)
        empty = along(g, no_rows, -2) | no_columns
        return [g.where(empty, 0, values), g.where(empty | (values == lowest), -1, indices).to(torch.int32)]

    return _each_region(g, maxima, images, corners)


def _maxima_in_region(g: Builder, x: Tensor, image: Dim, rows: Spans, columns: Spans) -> tuple[Tensor, Tensor]:
    """`window_maxima` of one image, which reads only the rectangle that the bins cover."""
    starts, ends, within = [], [], []
    for spans in (rows, columns):
        # A bin outside the image may end before it starts, and then reads only its last position.
        start = g.size_from(g.amin(g.minimum(spans.first, spans.last)), low=0)
        starts.append(start)
        ends.append(g.size_from(g.amax(spans.last), low=0) + 1)
        within.append(Spans(spans.first - start, spans.last - start, spans.width))
    out = Like(x.dtype, [1, x.shape[1], *(end - start for start, end in zip(starts, ends, strict=True))])
    region = g.squeeze(g.op.Slice(x, [image, *starts], [image + 1, *ends], [0, 2, 3], out=out), 0)
    values, indices = window_maxima(g, region, within)
    # The indices count within the region. Each row before theirs is longer in the image, by the columns cropped.
    row = g.op.Div(indices, region.shape[-1])
    return values, indices + row * (x.shape[-1] - region.shape[-1]) + (starts[0] * x.shape[-1] + starts[1])


def _bins(g: Builder, start: Tensor, end: Tensor, bins: Dim, size: Dim, dtype: torch.dtype) -> tuple[Spans, Tensor]:
    """The bins of start, ..., end along one axis, and which of them lie outside the image."""
    step, number = g.maximum(end - start + 1, 1).to(dtype) / bins, g.arange(bins, dtype)
    first = g.maximum(g.op.Floor(number * step).to(torch.int64) + start, 0)
    last = g.minimum(g.op.Ceil((number + 1) * step).to(torch.int64) + start, size) - 1
    width = g.size_from(g.maximum(g.amax(last - first + 1), 1), low=1)
    return Spans(g.minimum(first, size - 1), g.maximum(last, 0), width), last < first


def _images_and_boxes(g: Builder, rois: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    return g.select(rois, 1, 0).to(torch.int64), g.narrow(rois, 1, 1, 4) * scale


def _edges(g: Builder, box: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    return g.select(box, 0, -1 - dim), g.select(box, 0, 1 - dim)


def _each_region(
    g: Builder, function: Callable[[Tensor, Tensor], list[Tensor]], images: Tensor, boxes: Tensor
) -> list[Tensor]:
    """Regions differ in size, so padding them all to the largest could take far more memory than a loop."""

    def body(i: Dim) -> list[Tensor]:
        return function(g.select(images, 0, i), g.select(boxes, 0, i))

    return g.loop(body, [], count=boxes.shape[0])
