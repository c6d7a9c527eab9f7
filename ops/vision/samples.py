"""torchvision's operators have no OpInfos."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from atenforge.conformance import Make, Sample, sample


def operator(name: str) -> Callable[..., Any]:
    """It imports torchvision only when it is called."""

    def op(*args: Any) -> Any:
        importlib.import_module("torchvision")
        return getattr(torch.ops.torchvision, name).default(*args)

    return op


def _boxes(make: Make, count: int, low: float, high: float) -> torch.Tensor:
    corner = make(count, 2, low=low, high=high)
    return torch.cat([corner, corner + make(count, 2, low=0.2, high=high)], 1)


def detections(make: Make) -> Iterator[Sample]:
    for threshold in (0.0, 0.3, 0.5, 1.5, -0.5):
        yield sample(_boxes(make, 30, 0, 9), make(30), threshold)
    yield sample(_boxes(make, 0, 0, 9), make(0), 0.5)
    # Tied scores, one NaN, and boxes that are inside out.
    yield sample(_boxes(make, 30, 0, 9), make(30, low=0, high=3).round(), 0.2)
    yield sample(_boxes(make, 9, 0, 3), make(9).index_fill(0, torch.tensor(5), math.nan), 0.2)
    yield sample(make(30, 4), make(30), 0.1)
    # The overlap is 3/10, which in float32 lies just above the threshold.
    pair = torch.tensor([[0, 0, 10, 1], [0, 0, 3, 1]], dtype=make.dtype)
    yield sample(pair, torch.tensor([2, 1], dtype=make.dtype), 0.3)


def _regions(make: Make, count: int, low: float, high: float) -> torch.Tensor:
    return torch.cat([make.index(count, 1, high=2).to(make.dtype), _boxes(make, count, low, high)], 1)


def pooled_regions(make: Make) -> Iterator[Sample]:
    # spatial_scale, pooled_height, pooled_width
    image = make(2, 3, 9, 11, low=-1, high=1)
    yield sample(image, _regions(make, 6, 0, 6), 1.0, 2, 3)
    yield sample(image, _regions(make, 8, -20, 40), 0.3, 4, 4)
    yield sample(image, _regions(make, 7, -3, 12).round(), 0.5, 1, 7)
    yield sample(image, _regions(make, 0, 0, 6), 1.0, 2, 2)
    yield sample(image, _regions(make, 6, 0, 6)[:, [0, 3, 4, 1, 2]], 1.0, 3, 2)


def aligned_regions(make: Make) -> Iterator[Sample]:
    for call in pooled_regions(make):
        for sampling_ratio, aligned in ((-1, False), (-1, True), (2, False), (3, True)):
            yield sample(call.input, *call.args, sampling_ratio, aligned)


def with_valid_regions(call: Sample) -> Sample | None:
    """torchvision checks neither that a region's image exists, nor that it has any pixels."""
    image, rois = call.tensors
    if rois.shape[1] != 5 or 0 in (image.shape[0], *image.shape[2:]):
        return None
    return call.with_tensors([image, torch.cat([rois[:, :1].abs().floor() % len(image), rois[:, 1:]], 1)])


def deformations(make: Make) -> Iterator[Sample]:
    def small(*shape: int, bound: float = 1) -> torch.Tensor:
        return make(*shape, low=-bound, high=bound)

    # weight, offset, mask, bias, then strides, paddings and dilations, then groups, offset_groups and use_mask
    plain, spread = (1, 1, 1, 1, 1, 1), (2, 1, 1, 0, 1, 2)
    for batch in (2, 0):
        x, offset, mask = small(batch, 4, 7, 8), small(batch, 18, 7, 8, bound=3), small(batch, 9, 7, 8)
        yield sample(x, small(5, 4, 3, 3), offset, mask, small(5), *plain, 1, 1, True)
    x, weight, offset = small(2, 6, 7, 8), small(10, 3, 3, 2), small(2, 36, 4, 6, bound=9)
    yield sample(x, weight, offset, small(2, 18, 4, 6), small(10), *spread, 2, 3, True)
    yield sample(x, weight, offset.round(), small(2, 1), small(10), *spread, 2, 3, False)
