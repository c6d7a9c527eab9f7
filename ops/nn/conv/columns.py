"""`unfold` and `fold`: images to columns of patches, and back."""

from __future__ import annotations

import math

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Like, Tensor, aten, lowers
from atenforge.ops.nn.conv.windows import counts, onnx_attributes, overlap_add, patches, per_axis, sliding, volume


@lowers(aten.im2col.default)
def im2col(
    g: Builder, x: Tensor, kernel: list[int], dilation: list[int], padding: list[int], stride: list[int]
) -> Tensor:
    windows = sliding(per_axis(kernel, 2), stride, dilation, padding)
    columns = patches(g, g.unsqueeze(x, 0) if x.rank == 3 else x, windows)
    return g.reshape(columns, [*x.shape[:-3], x.shape[-3] * volume(windows), math.prod(counts(x, windows))])


@lowers(aten.col2im.default, promotion=PROMOTE)
def col2im(
    g: Builder,
    x: Tensor,
    output_size: list[Dim],
    kernel: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Tensor:
    if x.rank == 2:
        return g.squeeze(col2im(g, g.unsqueeze(x, 0), output_size, kernel, dilation, padding, stride), 0)
    sizes, kernel = per_axis(output_size, 2), per_axis(kernel, 2)
    windows = sliding(kernel, stride, dilation, padding)
    planes = [x.shape[0], x.shape[1] // volume(windows)]
    if not x.is_integral and g.runs("Col2Im", x.real.dtype):
        return g.op.Col2Im(x, sizes, kernel, **onnx_attributes(windows), out=Like(x.dtype, planes + sizes))
    blocks = [w.count(size) for w, size in zip(windows, sizes, strict=True)]
    terms = g.reshape(x.to(torch.int32) if x.dtype == torch.bool else x, [*planes, *kernel, *blocks])
    return overlap_add(g, terms, windows, sizes).to(x.dtype)
