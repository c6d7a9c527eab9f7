"""Overlaps at the threshold, and points on the line beyond which an image counts as 0."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops.vision import regions, samples, suppression


def _overlaps(make: Make) -> Iterator[Sample]:
    """Three boxes inside three unit squares, so that each overlap is the width of the inner box."""
    for threshold in (0.5, 0.3, 0.7):
        widths = torch.cat([torch.ones(3, dtype=make.dtype), around(make.dtype, threshold)])
        tops = torch.tensor([0, 2, 4, 0, 2, 4], dtype=make.dtype)
        boxes = torch.stack([torch.zeros_like(tops), tops, widths, tops + 1], 1)
        yield sample(boxes, -torch.arange(6).to(make.dtype), threshold)


def _points(make: Make) -> Iterator[Sample]:
    """Regions of no area, which sample one point each: at -1 and at the image's size, in one axis and in the other."""
    edges = (torch.tensor([[-1], [4]]) + torch.tensor([-(2.0**-16), 0, 2.0**-16]) + 0.5).flatten().to(make.dtype)
    inside = torch.ones_like(edges)
    for x, y in ((edges, inside), (inside, edges)):
        yield sample(make(1, 1, 4, 4, low=1), torch.stack([inside * 0, x, y, x, y], 1), 1.0, 1, 1, 1, True)


CASES = [
    at_thresholds("torchvision.nms", samples.operator("nms"), _overlaps, suppression.nms),
    at_thresholds(
        "torchvision.roi_align",
        samples.operator("roi_align"),
        _points,
        regions.roi_align,
        resize=samples.with_valid_regions,
    ),
]
