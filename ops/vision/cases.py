from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance import OpCase
from atenforge.ops.vision import deformation, regions, samples, suppression

_DTYPES = (torch.float32, torch.float64)


def _case(name: str, lowering: Callable[..., Any], **options: Any) -> OpCase:
    return OpCase(f"torchvision.{name}", lowering, op=samples.operator(name), dtypes=_DTYPES, **options)


CASES = [
    _case("nms", suppression.nms, samples=samples.detections),
    _case("roi_align", regions.roi_align, samples=samples.aligned_regions, resize=samples.with_valid_regions),
    _case("roi_pool", regions.roi_pool, samples=samples.pooled_regions, resize=samples.with_valid_regions),
    _case("deform_conv2d", deformation.deform_conv2d, samples=samples.deformations),
]
