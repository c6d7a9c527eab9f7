"""Where OpenVINO's ops on boxes depart from ONNX's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import FLOATS, Builder, Like, Tensor
from atenforge.ops.runtimes.openvino.repairs.table import TYPED_REPAIRS


@TYPED_REPAIRS.add("NonMaxSuppression", FLOATS)
def suppress_above_the_threshold(
    g: Builder, outs: Sequence[Like], boxes: Tensor, scores: Tensor, most: Tensor, threshold: Tensor
) -> Sequence[Tensor] | None:
    """It suppresses a box whose overlap equals the threshold, and divides by the number of boxes as it loads."""
    if boxes.is_empty:
        return [g.full([0, 3], 0, torch.int64)]
    if threshold.constant is None:
        return None
    above = torch.nextafter(threshold.constant, threshold.constant + 1).clamp(min=torch.finfo(torch.float32).tiny)
    return g.emit("NonMaxSuppression", [boxes, scores, most, g.constant(above)], {}, outs)


@TYPED_REPAIRS.add("RoiAlign", FLOATS)
def align_any_box(
    g: Builder, outs: Sequence[Like], x: Tensor, boxes: Tensor, images: Tensor, **attributes: Any
) -> Tensor:
    """It must be shown that a box has four numbers, and gives NaN for one with no samples in it."""
    if not boxes.is_static:
        boxes = g.append("Reshape", [boxes, g.vector([-1, 4])], {}, [Like(boxes.dtype, boxes.shape)])[0]
    (aligned,) = g.emit("RoiAlign", [x, boxes, images], attributes, outs)
    if attributes.get("sampling_ratio") or attributes.get("coordinate_transformation_mode") != "half_pixel":
        return aligned
    is_flat = g.any(g.narrow(boxes, 1, 2, 2) <= g.narrow(boxes, 1, 0, 2), 1)
    return g.where(g.unsqueeze(is_flat, 1, 2, 3), 0, aligned)
