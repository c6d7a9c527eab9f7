"""Convolutions that the provider takes, and then fails on or gets wrong."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, known
from atenforge.ops.runtimes.webgpu.tables import repairs


@repairs("Conv ConvTranspose", [torch.float32])
def volumes_on_cpu(
    g: Builder, op: str, outs: Sequence[Like], *inputs: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    """For what no substitute has taken, such as a kernel of dynamic depth. In float64, the provider leaves it alone."""
    (out,) = outs
    if len(out.shape) < 5 or (op == "Conv" and attributes.get("group", 1) == 1):
        return None
    (y,) = g.emit(op, [x.to(torch.float64) for x in inputs], attributes, [Like(torch.float64, out.shape)])
    return [y.to(out.dtype)]


@repairs("ConvTranspose", [torch.float32])
def with_two_channels_a_group(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any
) -> Tensor | None:
    """The kernel reads the wrong weights where each of several groups makes one channel of an even number."""
    groups, (out,), channels = attributes.get("group", 1), outs, weight.shape[1]
    if groups == 1 or known(channels > 1) or known(weight.shape[0] // groups % 2 == 1):
        return None
    wide = Like(out.dtype, [out.shape[0], groups * (channels + 1), *out.shape[2:]])
    (y,) = g.emit(op, [x, g.pad(weight, {1: (0, 1)})], attributes, [wide])
    y = g.flatten(g.narrow(g.unflatten(y, 1, [groups, channels + 1]), 2, 0, channels), 1, 2)
    return y if bias is None else y + g.unsqueeze(bias, *range(1, y.rank - 1))


@repairs("Conv", [torch.float32])
def with_channels_in_fours(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, weight: Tensor, *bias: Tensor, **attributes: Any
) -> Sequence[Tensor] | None:
    """The kernel that reads three channels at a time is right for 3 of them, but is also used for 6, 9, 15..."""
    filters, channels = weight.shape[:2]
    is_safe = isinstance(channels, int) and (channels == 3 or channels % 3 != 0 or channels % 4 == 0)
    if is_safe or x.rank > 4 or attributes.get("group", 1) > 1 or known(filters % 4 != 0):
        return None
    widths: dict[int, tuple[Dim, Dim]] = {1: (0, 3 - (channels + 3) % 4)}
    return g.emit(op, [g.pad(x, widths), g.pad(weight, widths), *bias], attributes, outs)
