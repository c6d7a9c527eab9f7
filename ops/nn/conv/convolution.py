"""Every form of convolution, as ONNX's Conv and ConvTranspose."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Like, Sym, Tensor, UnsupportedError, aten, lowers, opmath
from atenforge.ops.core.arguments import below, differ, reject_if
from atenforge.ops.nn.conv import products
from atenforge.ops.nn.conv.windows import Window, check_steps, counts, onnx_attributes, pad_ahead, per_axis, sliding

# ONNX Runtime's widest block of channels, which is AVX-512's.
_BLOCK = 16
# With fewer products for each result, blocks gain less than it costs to leave the next activation unfused.
_LEAST_DEPTH = 1024


@lowers(aten.conv1d.default, aten.conv2d.default, aten.conv3d.default)
@lowers(aten.conv1d.padding, aten.conv2d.padding, aten.conv3d.padding, "aten::_convolution_mode")
def conv(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[Dim],
    padding: list[Dim] | str,
    dilation: list[Dim],
    groups: Dim,
) -> Tensor:
    if x.rank < weight.rank:
        return g.squeeze(conv(g, g.unsqueeze(x, 0), weight, bias, stride, padding, dilation, groups), 0)
    windows = sliding(weight.shape[2:], stride, dilation, [0] if isinstance(padding, str) else padding)
    _check(x, weight.shape[1] * groups, weight, windows, groups)
    if padding == "same":
        reject_if(any(differ(w.stride, 1) for w in windows), "padding='same' with a stride")
        windows = [dataclasses.replace(w, before=(w.extent - 1) // 2, after=w.extent // 2) for w in windows]
    if any(isinstance(width, Sym) for w in windows for width in (w.before, w.after)):
        x, windows = pad_ahead(g, x, windows)
    shape = [weight.shape[0], *counts(x, windows)]
    reject_if(any(below(size, 1) for size in shape[1:]), "a kernel that is larger than the padded input")
    # Without channels, an older ONNX Runtime never returns.
    (y,) = g.cond(
        weight.shape[1] > 0 if g.target.predates((1, 32)) else True,
        lambda: [_apply(g, "Conv", x, weight, bias, windows, groups, shape)],
        lambda: [g.full([x.shape[0], *shape], 0, x.dtype)],
    )
    # In PyTorch, no channels in means no channels out.
    return g.narrow(y, 1, 0, y.shape[1] * g.sizes.min(weight.shape[1], 1))


@lowers(aten.conv_transpose1d.default, aten.conv_transpose2d.input, aten.conv_transpose3d.input)
def conv_transpose(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[Dim],
    padding: list[Dim],
    output_padding: list[Dim],
    groups: Dim,
    dilation: list[Dim],
) -> Tensor:
    if x.rank < weight.rank:
        batch = g.unsqueeze(x, 0)
        return g.squeeze(conv_transpose(g, batch, weight, bias, stride, padding, output_padding, groups, dilation), 0)
    windows = sliding(weight.shape[2:], stride, dilation, padding)
    _check(x, weight.shape[0], weight, windows, groups)
    extras = per_axis(output_padding, len(windows))
    sizes = products.spread_sizes(x, windows, extras)
    # PyTorch allows an output padding up to the dilation, ONNX Runtime only up to the stride.
    if any(isinstance(extra, Sym) or extra >= int(w.stride) for w, extra in zip(windows, extras, strict=True)):
        wide = opmath(x.dtype)
        y = products.spread(g, x.to(wide), weight.to(wide), windows, groups, sizes)
        return products.with_bias(g, y, None if bias is None else bias.to(wide)).to(x.dtype)
    shape = [weight.shape[1] * groups, *sizes]
    return _apply(g, "ConvTranspose", x, weight, bias, windows, groups, shape, output_padding=extras)


@lowers(aten.convolution.default, "aten::_convolution", "aten::_convolution.deprecated")
def convolution(
    g: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[Dim],
    padding: list[Dim],
    dilation: list[Dim],
    transposed: bool,
    output_padding: list[Dim],
    groups: Dim,
    *_cudnn_flags: bool,
) -> Tensor:
    if transposed:
        return conv_transpose(g, x, weight, bias, stride, padding, output_padding, groups, dilation)
    return conv(g, x, weight, bias, stride, padding, dilation, groups)


@lowers(aten.conv_tbc.default, promotion=PROMOTE)
def conv_tbc(g: Builder, x: Tensor, weight: Tensor, bias: Tensor, padding: int) -> Tensor:
    """`x` is [time, batch, channel], and `weight` is [kernel, in, out]."""
    x = g.pad(x, {0: (padding, padding)})
    columns = g.movedim(g.take(x, 0, Window(weight.shape[0]).taps(g, x.shape[0])), 0, 2)
    return g.flatten(columns, 2) @ g.flatten(weight, 0, 1) + bias


def _check(x: Tensor, channels: Dim, weight: Tensor, windows: Sequence[Window], groups: Dim) -> None:
    check_steps(windows)
    reject_if(below(groups, 1), "a number of groups that is not positive")
    reject_if(x.rank != weight.rank or differ(x.shape[1], channels), "an input whose shape does not fit the weight's")
    if isinstance(groups, int) and isinstance(count := weight.shape[0], int):
        reject_if(count % groups != 0, "a weight whose first dim is not a multiple of the groups")


def _apply(
    g: Builder,
    op: str,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    windows: Sequence[Window],
    groups: Dim,
    shape: Sequence[Dim],
    **extra: list[Dim],
) -> Tensor:
    if any(operand is not None and operand.dtype != x.dtype for operand in (weight, bias)):
        raise UnsupportedError("a convolution's input, weight and bias must have one dtype")
    if isinstance(groups, Sym):
        # ONNX fixes the number of groups in the file. The channels may give it away; otherwise a loop takes them.
        if op != "Conv" or not isinstance(x.shape[1], int) or not isinstance(weight.shape[1], int) or weight.is_empty:
            return _group_by_group(g, op, x, weight, bias, windows, groups, shape, **extra)
        groups = x.shape[1] // weight.shape[1]
    if op == "Conv" and _is_faster_as_image(g, weight, groups):
        x, weight = g.unsqueeze(x, 2), g.unsqueeze(weight, 2)
        return g.squeeze(_apply(g, op, x, weight, bias, [Window(1), *windows], groups, [shape[0], 1, shape[1]]), 2)
    kernel = weight.shape[2:]
    attributes = {**onnx_attributes(windows), "group": groups, **extra}
    if not any(isinstance(size, Sym) for size in kernel):
        attributes["kernel_shape"] = kernel
    # Complex numbers need an op that is bilinear, which it is only without the bias.
    fused = [] if bias is None or x.is_complex else [bias]
    (y,) = g.emit(op, [x, weight, *fused], attributes, [Like(x.dtype, [x.shape[0], *shape])])
    return y if fused else products.with_bias(g, y, bias)


def _group_by_group(
    g: Builder,
    op: str,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    windows: Sequence[Window],
    groups: Dim,
    shape: Sequence[Dim],
    **extra: list[Dim],
) -> Tensor:
    """One product of all the patches would need no loop, but holds the input once for each element of the kernel."""
    inputs = g.unflatten(x, 1, [groups, x.shape[1] // groups])
    filters = g.unflatten(weight, 0, [groups, weight.shape[0] // groups])
    each = [shape[0] // groups, *shape[1:]]
    biases = None if bias is None else g.reshape(bias, [groups, each[0]])

    def one_group(i: Dim) -> list[Tensor]:
        shift = None if biases is None else g.select(biases, 0, i)
        return [_apply(g, op, g.select(inputs, 1, i), g.select(filters, 0, i), shift, windows, 1, each, **extra)]

    (stacked,) = g.loop(one_group, [], count=groups)
    return g.reshape(g.transpose(stacked, 0, 1), [x.shape[0], *shape])


def _is_faster_as_image(g: Builder, weight: Tensor, groups: Dim) -> bool:
    """ONNX Runtime's CPU kernel works on blocks of channels only in 2-D, so a sequence may gain as a one-row image."""
    if "conv1d-as-image" not in g.target.tuning or weight.rank != 3 or weight.dtype != torch.float32:
        return False
    if any(isinstance(size, Sym) for size in (*weight.shape, groups)):
        return False
    filters, channels, width = map(int, weight.shape)
    depthwise = channels == 1 and filters == groups
    deep = channels % _BLOCK == 0 and filters // groups % _BLOCK == 0 and channels * width >= _LEAST_DEPTH
    return width > 1 and filters % _BLOCK == 0 and (depthwise or deep)
