"""The gradients of sampling at the points of a grid.

A sample is a sum over the corners round its point: an element times one weight for each axis. So each corner adds to
its element's gradient, and to the point's along each axis, where that axis's weight is replaced by its slope.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, aten, lowers
from atenforge.ops.nn.upsample.grids import MODES, PADDINGS, pixel_position, taps_of

# Of Keys's cubic, as in the forward pass.
_A = -0.75


class _Tap(NamedTuple):
    position: Tensor
    weight: Tensor
    slope: Tensor  # Of the weight, as the grid's coordinate grows.


@lowers(aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default, promotion=PROMOTE)
def grid_sample_backward(
    g: Builder,
    gradient: Tensor,
    x: Tensor,
    grid: Tensor,
    interpolation: int,
    padding: int,
    align_corners: bool,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, Tensor]:
    sizes, points, gradient = x.shape[2:], g.flatten(grid, 1, -2), g.flatten(gradient, 2)
    axes = [
        _taps(g, g.select(points, -1, len(sizes) - 1 - i), size, MODES[interpolation], PADDINGS[padding], align_corners)
        for i, size in enumerate(sizes)
    ]
    # A last element, of zeros, stands for all that lies outside.
    area, planes = math.prod(sizes), g.pad(g.flatten(x, 2), {2: (0, 1)})
    of_planes = g.full(planes.shape, 0, x.dtype)
    of_points = [g.full(points.shape[:2], 0, x.dtype)] * len(sizes)
    for corner in itertools.product(*axes):
        index = g.expand(g.unsqueeze(_flat_index(g, corner, sizes), 1), gradient.shape)
        weight = math.prod((tap.weight for tap in corner[1:]), start=corner[0].weight)
        of_planes = g.scatter(of_planes, 2, index, gradient * g.unsqueeze(weight, 1), "add")
        if MODES[interpolation] != "nearest":
            pull = g.sum(gradient * g.gather(planes, 2, index), 1)
            for i, tap in enumerate(corner):
                others = (other.weight for other in corner if other is not tap)
                of_points[i] = of_points[i] + math.prod(others, start=pull * tap.slope)
    of_input = g.reshape(g.narrow(of_planes, 2, 0, area), x.shape) if wanted[0] else None
    return of_input, g.reshape(g.stack(of_points[::-1], -1), grid.shape)


def _flat_index(g: Builder, corner: Sequence[_Tap], sizes: Sequence[Dim]) -> Tensor:
    index, inside = g.tensor(0), g.tensor(True)
    for tap, size in zip(corner, sizes, strict=True):
        index = index * size + tap.position.to(torch.int64)
        inside = inside & (tap.position >= 0) & (tap.position < size)
    return g.where(inside, index, math.prod(sizes))


def _taps(g: Builder, coordinate: Tensor, size: Dim, mode: str, outside: str, align_corners: bool) -> list[_Tap]:
    length = g.tensor(size, coordinate.dtype)
    position = pixel_position(coordinate, length, align_corners)
    speed = (length - 1 if align_corners else length) / 2
    if mode == "cubic":
        fraction = position - g.op.Floor(position)
        slopes = [_cubic_slope(g, fraction - offset) * speed for offset in (-1, 0, 1, 2)]
    else:
        speed = speed * _direction(g, position, length, outside, align_corners)
        slopes = [-speed, speed]
    taps = taps_of(g, coordinate, size, mode, outside, align_corners)
    return [
        _Tap(at, g.expand(g.tensor(weight, at.dtype), at.shape), slope)
        for (at, weight), slope in zip(taps, slopes, strict=False)
    ]


def _direction(g: Builder, position: Tensor, length: Tensor, outside: str, align_corners: bool) -> Tensor:
    """How a position, once moved into the image, follows the given one: 1, -1 if mirrored, or 0 at an edge."""
    direction = g.tensor(1, position.dtype)
    if outside == "zeros":
        return direction
    if outside == "reflection":
        low, span = (0.0, length - 1) if align_corners else (-0.5, length)
        rest = g.fmod(abs(position - low), 2 * span)
        direction = g.where((position < low) ^ (rest >= span), -1, direction)
        position = g.minimum(rest, 2 * span - rest) + low
    return g.where((position > 0) & (position < length - 1), direction, 0)


def _cubic_slope(g: Builder, distance: Tensor) -> Tensor:
    t = abs(distance)
    slope = g.where(t < 1, (3 * (_A + 2) * t - 2 * (_A + 3)) * t, (3 * _A * t - 10 * _A) * t + 8 * _A)
    return g.where(distance < 0, -slope, slope)
