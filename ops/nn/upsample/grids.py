"""Sampling at the points of a grid, and the grid of an affine map."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Like, Tensor, aten, known, lowers
from atenforge.ops.nn.upsample.filters import keys_cubic

# PyTorch's enumerations, in their order.
MODES = ("linear", "nearest", "cubic")
PADDINGS = ("zeros", "border", "reflection")

# Along one axis: the whole positions that a point reads, each with its weight.
Taps = list[tuple[Tensor, Tensor | int]]


@lowers(aten.grid_sampler.default, aten.grid_sampler_2d.default, aten.grid_sampler_3d.default, promotion=PROMOTE)
def grid_sample(g: Builder, x: Tensor, grid: Tensor, interpolation: int, padding: int, align_corners: bool) -> Tensor:
    mode, outside, sizes = MODES[interpolation], PADDINGS[padding], x.shape[2:]
    shape = [*x.shape[:2], *grid.shape[1:-1]]
    if _suits_kernel(g, x, mode, outside, align_corners):
        name = mode if g.opset >= 20 or mode == "nearest" else f"bi{mode}"
        out = Like(x.dtype, shape)
        return g.op.GridSample(x, grid, mode=name, padding_mode=outside, align_corners=align_corners, out=out)
    points = g.flatten(grid, 1, -2)
    axes = [
        taps_of(g, g.select(points, -1, len(sizes) - 1 - i), size, mode, outside, align_corners)
        for i, size in enumerate(sizes)
    ]
    return g.reshape(sample_at(g, x, axes), shape)


def _suits_kernel(g: Builder, x: Tensor, mode: str, outside: str, align_corners: bool) -> bool:
    if not g.runs("GridSample", x.dtype) or (x.rank > 4 and g.opset < 20):
        return False
    # ONNX moves a cubic sample's centre into the image, where PyTorch moves each of its taps.
    if mode == "cubic":
        return outside == "zeros" and x.dtype != torch.float64 and x.rank == 4
    # ONNX Runtime rounds before it reflects, and can't reflect between corners that coincide.
    return outside != "reflection" or (mode == "linear" and all(known(n > int(align_corners)) for n in x.shape[2:]))


def pixel_position(coordinate: Tensor, length: Tensor, align_corners: bool) -> Tensor:
    """From [-1, 1] to where the elements lie at 0, 1, 2..."""
    return (coordinate + 1) / 2 * (length - 1) if align_corners else ((coordinate + 1) * length - 1) / 2


def taps_of(g: Builder, coordinate: Tensor, size: Dim, mode: str, outside: str, align_corners: bool) -> Taps:
    length = g.tensor(size, coordinate.dtype)
    position = pixel_position(coordinate, length, align_corners)

    def moved_inside(position: Tensor) -> Tensor:
        if outside == "reflection":
            position = _reflect(g, position, 0, length - 1) if align_corners else _reflect(g, position, -0.5, length)
        return position if outside == "zeros" else g.clamp(position, 0, length - 1)

    if mode == "nearest":
        return [(g.op.Round(moved_inside(position)), 1)]
    if mode == "linear":
        return linear_taps(g, moved_inside(position))
    base = g.op.Floor(position)
    return [(moved_inside(base + offset), keys_cubic(g, position - base - offset)) for offset in (-1, 0, 1, 2)]


def _reflect(g: Builder, position: Tensor, low: float, span: Tensor) -> Tensor:
    """Folds the line onto [low, low + span]."""
    rest = g.fmod(abs(position - low), 2 * span)
    return g.where(span > 0, g.minimum(rest, 2 * span - rest) + low, 0)


def linear_taps(g: Builder, position: Tensor) -> Taps:
    base = g.op.Floor(position)
    return [(base, 1 - (position - base)), (base + 1, position - base)]


def sample_at(g: Builder, x: Tensor, axes: Sequence[Taps]) -> Tensor:
    """[N, C, *sizes] at [N, P] points gives [N, C, P]. What lies outside is zero."""
    batch, sizes = x.shape[0], x.shape[2:]
    # One row for each position, and a last one of zeros.
    rows = g.pad(g.flatten(g.movedim(x, 1, -1), 0, -2), {0: (0, 1)})
    terms = []
    for corner in itertools.product(*axes):
        row, inside = g.unsqueeze(g.arange(batch), 1), []
        for (position, _), size in zip(corner, sizes, strict=True):
            row = row * size + position.to(torch.int64)
            inside += [position >= 0, position < size]
        values = g.take(rows, 0, g.where(functools.reduce(operator.and_, inside), row, -1))
        weight = math.prod(weight for _, weight in corner)
        terms.append(values * g.unsqueeze(weight, -1) if isinstance(weight, Tensor) else values)
    return g.transpose(functools.reduce(operator.add, terms))


@lowers(aten.affine_grid_generator.default, promotion=PROMOTE)
def affine_grid(g: Builder, theta: Tensor, size: list[Dim], align_corners: bool) -> Tensor:
    sizes = size[2:]
    coordinates = []
    for dim, count in enumerate(sizes):
        # Evenly spaced in [-1, 1], between the outer pixels' centres or their edges.
        span = g.sizes.max(count - 1, 1) if align_corners else count
        line = (2 * g.arange(count) - (count - 1)).to(theta.dtype) / span
        coordinates.append(g.expand(g.unsqueeze(line, *range(1, len(sizes) - dim)), sizes))
    points = g.stack([*reversed(coordinates), g.full(sizes, 1, theta.dtype)], -1)
    return g.reshape(g.flatten(points, 0, -2) @ g.transpose(theta), [theta.shape[0], *sizes, len(sizes)])
