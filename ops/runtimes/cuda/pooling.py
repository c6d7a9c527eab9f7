"""The provider has no MaxPool from opset 22 on, which is the opset that bfloat16 convolutions need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from atenforge.ops.core.provenance import leaves_device
from atenforge.ops.core.rewrites import Rewrites
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

POOLING = Rewrites(takes_outs=True)


@POOLING.add("MaxPool", [torch.float16, torch.float32, torch.float64])
def max_pool_by_slices(g: Builder, outs: Sequence[Like], x: Tensor, **attributes: Any) -> Tensor | None:
    """Along one axis after another, the maximum of one strided slice for each position in the window."""
    if len(outs) > 1 or "auto_pad" in attributes or not leaves_device(g.target, "MaxPool", [x], attributes, outs):
        return None
    kernel = attributes["kernel_shape"]
    strides, dilations = (attributes.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    pads = attributes.get("pads", [0] * len(kernel))
    for dim, (taps, stride, dilation, before) in enumerate(zip(kernel, strides, dilations, pads, strict=False), 2):
        count = outs[0].shape[dim]
        assert count is not None
        reach = (count - 1) * stride + (taps - 1) * dilation + 1
        padded = g.pad(x, {dim: (before, g.sizes.max(reach - before - x.shape[dim], 0))}, -torch.inf)
        slices = [g.narrow(g.slice(padded, dim, tap * dilation, step=stride), dim, 0, count) for tap in range(taps)]
        x = g.op.Max(*slices)
    return x
