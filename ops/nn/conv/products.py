"""Convolutions as matrix products, for the dtypes in which the target has no kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import INTEGERS, Builder, Dim, Tensor, expands
from atenforge.ops.nn.conv.windows import Window, counts, overlap_add, patches, sliding, volume

_EXACT = (torch.float64, *INTEGERS)


@expands("Conv", _EXACT)
def conv_as_product(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    **placement: list[int],
) -> Tensor:
    windows = _windows(weight, **placement)
    sizes, depth = counts(x, windows), weight.shape[1] * volume(windows)
    columns = g.reshape(patches(g, x, windows), [x.shape[0], group, depth, math.prod(sizes)])
    filters = g.reshape(weight, [group, weight.shape[0] // group, depth])
    return with_bias(g, g.reshape(filters @ columns, [x.shape[0], weight.shape[0], *sizes]), bias)


@expands("ConvTranspose", _EXACT)
def conv_transpose_as_product(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    **placement: list[int],
) -> Tensor:
    windows = _windows(weight, **placement)
    sizes = spread_sizes(x, windows, output_padding or [0] * len(windows))
    return with_bias(g, spread(g, x, weight, windows, group, sizes), bias)


def spread(
    g: Builder, x: Tensor, weight: Tensor, windows: Sequence[Window], groups: Dim, sizes: Sequence[Dim]
) -> Tensor:
    """A transposed convolution: each input position adds one weighted window to the result."""
    batch, depth = x.shape[0], weight.shape[0] // groups
    filters = g.transpose(g.reshape(weight, [groups, depth, weight.shape[1] * volume(windows)]))
    columns = filters @ g.reshape(x, [batch, groups, depth, math.prod(x.shape[2:])])
    columns = g.reshape(columns, [batch, groups * weight.shape[1], *weight.shape[2:], *x.shape[2:]])
    return overlap_add(g, columns, windows, sizes)


def spread_sizes(x: Tensor, windows: Sequence[Window], output_padding: Sequence[Dim]) -> list[Dim]:
    return [
        (size - 1) * w.stride + w.extent - w.before - w.after + extra
        for size, w, extra in zip(x.shape[2:], windows, output_padding, strict=True)
    ]


def with_bias(g: Builder, y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + g.unsqueeze(bias, *range(1, y.rank - 1))


def _windows(
    weight: Tensor, strides: Sequence[int] = (1,), dilations: Sequence[int] = (1,), pads: Sequence[int] = (0, 0)
) -> list[Window]:
    half = len(pads) // 2
    return sliding(weight.shape[2:], strides, dilations, pads[:half], pads[half:])
