"""Convolutions of volumes as sums of those of images: one for each layer of the kernel, with the depth in the batch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from atenforge.ops import FLOATS, Builder, Like, Tensor, opmath
from atenforge.ops.core.rewrites import SUBSTITUTES

_RANK = 5


@SUBSTITUTES.add("Conv", FLOATS)
def conv_by_layers(
    g: Builder, outs: Sequence[Like], x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any
) -> Tensor | None:
    if x.rank != _RANK or "auto_pad" in attributes:
        return None
    pads = attributes.get("pads", [0] * 6)
    padded = g.pad(x, {2: (pads[0], pads[3])})
    return _sum_over_layers(g, "Conv", outs[0], padded, weight, bias, attributes.get("strides", [1])[0], attributes)


@SUBSTITUTES.add("ConvTranspose", FLOATS)
def conv_transpose_by_layers(
    g: Builder, outs: Sequence[Like], x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any
) -> Tensor | None:
    """Along the depth it is a convolution, by the mirrored kernel, of the input with zeros between its layers."""
    if x.rank != _RANK or attributes.keys() & {"auto_pad", "output_shape"}:
        return None
    stride, dilation = (attributes.get(name, [1])[0] for name in ("strides", "dilations"))
    reach, cropped = (weight.shape[2] - 1) * dilation, attributes.get("pads", [0])[0]
    spread = g.flatten(g.pad(g.unsqueeze(x, 3), {3: (0, stride - 1)}), 2, 3)
    extra = attributes.get("output_padding", [0])[0]
    padded = g.slice(g.pad(spread, {2: (reach, reach + extra)}), 2, cropped)
    return _sum_over_layers(g, "ConvTranspose", outs[0], padded, g.flip(weight, 2), bias, 1, attributes)


def _sum_over_layers(
    g: Builder,
    op: str,
    out: Like,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: int,
    attributes: dict[str, Any],
) -> Tensor | None:
    batch, channels, depth, *image = out.shape
    if not isinstance(weight.shape[2], int) or batch is None or depth is None:
        return None
    dtype, dilation = opmath(x.dtype), attributes.get("dilations", [1])[0]
    planar = {name: _without_depth(name, value) for name, value in attributes.items()}
    layers = g.movedim(x.to(dtype), 2, 1)
    terms: list[Tensor] = []
    for i in range(weight.shape[2]):
        starts = g.slice(layers, 1, i * dilation, step=stride)
        operands = [g.flatten(g.narrow(starts, 1, 0, depth), 0, 1), g.select(weight, 2, i).to(dtype)]
        if i == 0 and bias is not None:
            operands.append(bias.to(dtype))
        terms += g.emit(op, operands, planar, [Like(dtype, [batch * depth, channels, *image])])
    return g.movedim(g.unflatten(functools.reduce(operator.add, terms), 0, [batch, depth]), 1, 2).to(out.dtype)


def _without_depth(name: str, value: Any) -> Any:
    if name == "pads":
        return [*value[1:3], *value[4:]]
    return value[1:] if isinstance(value, list) else value
