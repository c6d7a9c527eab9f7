"""Deformable convolution (Dai et al. 2017; with a mask, Zhu et al. 2019)."""

from __future__ import annotations

import math
from collections.abc import Sequence

from atenforge.ops import PROMOTE, Builder, Dim, Like, Tensor, known, lowers
from atenforge.ops.nn.conv.products import with_bias
from atenforge.ops.nn.conv.windows import Window, onnx_attributes, sliding, volume
from atenforge.ops.nn.upsample.grids import linear_taps, sample_at


@lowers("torchvision::deform_conv2d", promotion=PROMOTE)
def deform_conv2d(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: Dim,
    stride_w: Dim,
    pad_h: Dim,
    pad_w: Dim,
    dilation_h: Dim,
    dilation_w: Dim,
    groups: Dim,
    offset_groups: Dim,
    use_mask: bool,
) -> Tensor:
    windows = sliding(weight.shape[2:], [stride_h, stride_w], [dilation_h, dilation_w], [pad_h, pad_w])
    batch, filters, counts = x.shape[0], weight.shape[0], offset.shape[2:]
    shape = [batch, filters, *counts]
    # ONNX Runtime's kernel rejects an empty weight.
    if g.runs("DeformConv", x.dtype) and known(weight.numel > 0):
        attributes = {**onnx_attributes(windows), "group": groups, "offset_group": offset_groups}
        return g.op.DeformConv(x, weight, offset, bias, *[mask] * use_mask, **attributes, out=Like(x.dtype, shape))
    planes = g.reshape(x, [batch * offset_groups, x.shape[1] // offset_groups, *x.shape[2:]])
    columns = _displaced_patches(g, planes, offset, windows)
    if use_mask:
        columns *= g.reshape(mask, [planes.shape[0], 1, columns.shape[2]])
    depth = weight.shape[1] * volume(windows)
    columns = g.reshape(columns, [batch, groups, depth, math.prod(counts)])
    return with_bias(g, g.reshape(g.reshape(weight, [groups, filters // groups, depth]) @ columns, shape), bias)


def _displaced_patches(g: Builder, x: Tensor, offset: Tensor, windows: Sequence[Window]) -> Tensor:
    """[N, C, H, W] to [N, C, kernel * windows], where each tap of each window has an offset (dy, dx) of its own."""
    offset = g.reshape(offset, [x.shape[0], *(w.kernel for w in windows), 2, *offset.shape[2:]])
    rows = g.unsqueeze(windows[0].taps(g, x.shape[2]), 1, 3).to(x.dtype) + g.select(offset, 3, 0)
    columns = g.unsqueeze(windows[1].taps(g, x.shape[3]), 1).to(x.dtype) + g.select(offset, 3, 1)
    return sample_at(g, x, [linear_taps(g, g.flatten(position, 1)) for position in (rows, columns)])
