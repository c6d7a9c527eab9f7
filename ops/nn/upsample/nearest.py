"""Nearest-neighbour resizing. One rounding picks another element, so the arithmetic is PyTorch's, bit for bit."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Tensor, opmath
from atenforge.ops.nn.upsample.axes import Axis, resize

# PyTorch has a second kernel for images whose height and width add up to at most this, and the two round differently.
_SMALL_IMAGE = 128
_CORNERED = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_CENTRED = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}


def nearest(g: Builder, x: Tensor, axes: Sequence[Axis], *, exact: bool) -> Tensor:
    """Sample i is element floor(i step) or, if `exact`, floor((i + 1/2) step)."""
    small = g.tensor(len(axes) == 2 and sum(axis.count for axis in axes) <= _SMALL_IMAGE)
    dtype = torch.float32 if x.is_integral else opmath(x.real.dtype)
    sources = [sources_of(g, axis, dtype, small, exact) for axis in axes]

    def gathered() -> Tensor:
        # The last axis is gathered element by element, so it goes first, before the others have grown.
        y = x
        for axis, source in zip(reversed(axes), reversed(sources), strict=True):
            y = g.take(y, axis.dim, source)
        return y

    if not g.runs("Resize", x.dtype):
        return gathered()
    provided = [_resize_picks(g, *pair, exact) for pair in zip(axes, sources, strict=True)]
    placement = _CENTRED if exact else _CORNERED
    return resize(g, x, axes, {"mode": "nearest", **placement}, gathered, provided)


def sources_of(g: Builder, axis: Axis, dtype: torch.dtype, small: Tensor, exact: bool) -> Tensor:
    def floor(position: Tensor) -> Tensor:
        return position.to(torch.float32).to(torch.int64)

    number, step = g.arange(axis.count), axis.step(g, torch.float32)
    if exact:
        # A fused multiply-add, which rounds once.
        centres = axis.step(g, dtype).to(torch.float64) * (number.to(torch.float64) + 0.5) - 0.5
        usual = floor(g.maximum(centres.to(dtype), 0) + 0.5)
        in_small = floor((number.to(torch.float32) + 0.5) * step)
    else:
        usual = floor(number.to(dtype) * axis.step(g, dtype))
        step = g.where(axis.count == axis.size, 1, g.where(axis.count == 2 * axis.size, 0.5, step))
        in_small = floor(number.to(torch.float32) * step)
    return g.minimum(g.where(small, in_small, usual), axis.size - 1)


def _resize_picks(g: Builder, axis: Axis, sources: Tensor, exact: bool) -> Tensor:
    """Whether Resize, which divides by the scale, picks these sources, both in float32 and in float64."""
    scale = axis.exact_scale
    if scale is not None:
        # A whole scale is safe unless its step is rounded down, and so can fall just short of an element.
        product = torch.tensor(1 / scale, dtype=torch.float32, device="cpu").item() * scale
        if (exact or product >= 1) if scale.is_integer() else (not exact and product == 1):
            return g.tensor(True)
    ratio = scale or (g.number(axis.count) / axis.size if axis.follows_sizes else axis.scale)
    assert ratio is not None
    narrow, wide = (
        ((g.arange(axis.count, dtype) + 0.5 * exact) / g.tensor(ratio, dtype)).to(torch.int64)
        for dtype in (torch.float32, torch.float64)
    )
    return (narrow == sources) & (wide == sources)
