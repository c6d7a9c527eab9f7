"""Resizing by a separable filter: linear, cubic or Lanczos, with or without antialiasing."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import torch

from atenforge.ops import Builder, Tensor, known, opmath
from atenforge.ops.nn.upsample.axes import Axis, resize


def triangle(g: Builder, distance: Tensor) -> Tensor:
    return g.maximum(1 - abs(distance), 0)


def keys_cubic(g: Builder, distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys 1981, "Cubic convolution interpolation for digital image processing"."""
    t = abs(distance)
    inner = ((a + 2) * t - (a + 3)) * t * t + 1
    outer = ((a * t - 5 * a) * t + 8 * a) * t - 4 * a
    return g.where(t >= 2, 0, g.where(t < 1, inner, outer))


def lanczos(g: Builder, distance: Tensor) -> Tensor:
    """sinc(t) sinc(t / 3) for |t| < 3."""
    angle = distance * math.pi
    lobes = (g.op.Sin(angle) / angle) * (g.op.Sin(angle / 3) / (angle / 3))
    return g.where(distance == 0, 1, g.where(abs(distance) < 3, lobes, 0))


@dataclasses.dataclass(frozen=True)
class Filter:
    weight: Callable[[Builder, Tensor], Tensor]
    radius: int
    # The attributes with which Resize applies it.
    onnx: dict[str, object] | None
    antialias: bool = False


_RENORMALIZED: dict[str, object] = {"antialias": 1, "exclude_outside": 1}
LINEAR = Filter(triangle, 1, {"mode": "linear"})
CUBIC = Filter(keys_cubic, 2, {"mode": "cubic", "cubic_coeff_a": -0.75})
ANTIALIASED_LINEAR = Filter(triangle, 1, {"mode": "linear", **_RENORMALIZED}, antialias=True)
ANTIALIASED_CUBIC = Filter(
    functools.partial(keys_cubic, a=-0.5), 2, {"mode": "cubic", "cubic_coeff_a": -0.5, **_RENORMALIZED}, antialias=True
)
ANTIALIASED_LANCZOS = Filter(lanczos, 3, None, antialias=True)


def filtered(g: Builder, x: Tensor, axes: Sequence[Axis], *, kernel: Filter) -> Tensor:
    def gathered() -> Tensor:
        y = x.to(opmath(x.dtype))
        for axis in reversed(axes):
            y = _filter_axis(g, y, axis, kernel)
        return y.to(x.dtype)

    aligned = axes[0].align_corners
    # With antialiasing, PyTorch aligns the corners for the step but not for the centres.
    if not (kernel.onnx and x.is_floating and g.runs("Resize", opmath(x.dtype), *kernel.onnx)) or (
        aligned and kernel.antialias
    ):
        return gathered()
    placement = "align_corners" if aligned else "half_pixel"
    return resize(g, x, axes, {"coordinate_transformation_mode": placement, **kernel.onnx}, gathered)


def _filter_axis(g: Builder, x: Tensor, axis: Axis, kernel: Filter) -> Tensor:
    # Only the cubic kernel for floats filters an axis whose size stays.
    copied = axis.count == axis.size if kernel is not CUBIC or x.is_integral or axis.follows_sizes else False
    if known(copied):
        return x
    dtype = torch.float64 if x.is_integral else x.dtype
    taps, weights = taps_and_weights(g, axis, kernel, dtype)
    if x.is_integral:
        y = fixed_point_sum(g, x, axis.dim, taps, *_merged(g, taps, weights, kernel))
    else:
        y = weighted_sum(g, x, axis.dim, taps, weights)
    if copied is False or axis.follows_sizes:
        return y
    return g.where(copied, g.take(x, axis.dim, g.minimum(g.arange(axis.count), axis.size - 1)), y)


def taps_and_weights(g: Builder, axis: Axis, kernel: Filter, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return (_stretched_taps if kernel.antialias else _fixed_taps)(g, axis, kernel, dtype)


def _fixed_taps(g: Builder, axis: Axis, kernel: Filter, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """[2 radius, count]: the elements round each sample, where the edge repeats, and their weights."""
    centres = axis.centres(g, dtype)
    centres = g.maximum(centres, 0) if kernel.radius == 1 else centres
    base = g.minimum(g.op.Floor(centres), g.tensor(axis.size - 1, dtype))
    offsets = g.tensor([[offset] for offset in range(1 - kernel.radius, kernel.radius + 1)])
    weights = kernel.weight(g, offsets.to(dtype) - g.clamp(centres - base, 0, 1))
    return g.clamp(base.to(torch.int64) + offsets, 0, axis.size - 1), weights


def _stretched_taps(g: Builder, axis: Axis, kernel: Filter, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """[width, count]: the filter is stretched by the step if that shrinks, cut at the edges, and normalized."""
    step = axis.step(g, dtype)
    stretch = g.maximum(step, 1)
    support, centres = stretch * kernel.radius, step * (g.arange(axis.count, dtype) + 0.5)
    first = g.maximum((centres - support + 0.5).to(torch.int64), 0)
    end = g.minimum((centres + support + 0.5).to(torch.int64), axis.size)
    taps = first + g.unsqueeze(g.arange(g.size_from(2 * support + 2, low=0)), 1)
    weights = g.where(taps < end, kernel.weight(g, (taps.to(dtype) - centres + 0.5) * (1 / stretch)), 0)
    total = g.sum(weights, 0)
    return g.minimum(taps, end - 1), weights / g.where(total == 0, 1, total)


def weighted_sum(g: Builder, x: Tensor, dim: int, taps: Tensor, weights: Tensor) -> Tensor:
    return g.sum(g.take(x, dim, taps) * g.unsqueeze(weights, *range(2, 1 - dim)), dim - 1)


def _merged(g: Builder, taps: Tensor, weights: Tensor, kernel: Filter) -> tuple[Tensor, Tensor]:
    """The weights with those of a repeated edge element added up, and the largest of the partial sums."""
    if kernel.antialias:
        return weights, g.amax(weights)
    rows = [g.select(weights, 0, 0)]
    largest = rows[0]
    for k in range(1, 2 * kernel.radius):
        repeats, row = g.select(taps, 0, k) == g.select(taps, 0, k - 1), g.select(weights, 0, k)
        rows[-1:] = [g.where(repeats, 0, rows[-1]), g.where(repeats, rows[-1] + row, row)]
        largest = g.maximum(largest, rows[-1])
    return g.stack(rows, 0), g.amax(largest)


def fixed_point_sum(g: Builder, x: Tensor, dim: int, taps: Tensor, weights: Tensor, largest: Tensor) -> Tensor:
    """Bytes are filtered with weights scaled by the largest power of two, up to 2^22, that keeps them in int16."""
    powers = g.tensor([2.0**bits for bits in range(23)], torch.float64)
    unit = g.amax(g.where(largest * powers + 0.5 < 2**15, powers, 1))
    whole = (weights * unit + g.where(weights < 0, -0.5, g.tensor(0.5))).to(torch.int32)
    total = weighted_sum(g, x.to(torch.int32), dim, taps, whole) + (unit / 2).to(torch.int32)
    return g.clamp(g.op.Div(total, unit.to(torch.int32)), 0, 255).to(x.dtype)
