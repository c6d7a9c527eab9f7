"""GridSample as a weighted sum of gathered rows, in any rank."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

import torch

from atenforge.ops import FLOATS, Builder, Dim, Like, Tensor, opmath
from atenforge.ops.core.rewrites import SUBSTITUTES

# Of the cubic convolution (Keys 1981), as ONNX and PyTorch have it.
_SLOPE = -0.75

# A position along one axis, and its weight.
Tap = tuple[Tensor, Tensor | None]


@SUBSTITUTES.add("GridSample", FLOATS)
def grid_sample_by_rows(
    g: Builder,
    outs: Sequence[Like],
    x: Tensor,
    grid: Tensor,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor | None:
    mode = mode.removeprefix("bi")
    if mode == "cubic" and padding_mode != "zeros":
        return None
    dtype, sizes = opmath(x.dtype), x.shape[2:]
    points = g.flatten(grid.to(dtype), 1, -2)
    axes = []
    for i, size in enumerate(sizes):
        position = _position(g, g.select(points, -1, len(sizes) - 1 - i), size, padding_mode, bool(align_corners))
        axes.append([(*_inside(g, tap, size), weight) for tap, weight in _taps(g, position, mode)])
    # One row for each position, and a last one of zeros.
    rows = g.pad(g.flatten(g.movedim(x.to(dtype), 1, -1), 0, -2), {0: (0, 1)})
    terms = []
    for corner in itertools.product(*axes):
        indices, insides, weights = zip(*corner, strict=True)
        row = g.unsqueeze(g.arange(x.shape[0], torch.int32), 1)
        for index, size in zip(indices, sizes, strict=True):
            row = row * g.tensor(size, torch.int32) + index
        row = g.where(functools.reduce(operator.and_, insides), row, g.tensor(rows.shape[0] - 1, torch.int32))
        values = g.take(rows, 0, row)
        terms.append(values if mode == "nearest" else values * g.unsqueeze(functools.reduce(operator.mul, weights), -1))
    sampled = g.reshape(g.transpose(functools.reduce(operator.add, terms)), [*x.shape[:2], *grid.shape[1:-1]])
    return g.guard(sampled.to(x.dtype), rows.shape[0] < 2**31, "an image is too large for 32-bit indices")


def _position(g: Builder, coordinate: Tensor, size: Dim, padding_mode: str, align_corners: bool) -> Tensor:
    length = g.tensor(size, coordinate.dtype)
    position = (coordinate + 1) / 2 * (length - 1) if align_corners else ((coordinate + 1) * length - 1) / 2
    if padding_mode == "reflection":
        low, span = (0, length - 1) if align_corners else (-0.5, length)
        folded = g.fmod(abs(position - low), 2 * span)
        position = g.where(span > 0, g.minimum(folded, 2 * span - folded) + low, 0)
    return position if padding_mode == "zeros" else g.clamp(position, 0, length - 1)


def _taps(g: Builder, position: Tensor, mode: str) -> list[Tap]:
    if mode == "nearest":
        return [(g.op.Round(position), None)]
    base = g.op.Floor(position)
    after = position - base
    if mode == "linear":
        return [(base, 1 - after), (base + 1, after)]
    near = [((_SLOPE + 2) * d - (_SLOPE + 3)) * d * d + 1 for d in (after, 1 - after)]
    far = [((_SLOPE * d - 5 * _SLOPE) * d + 8 * _SLOPE) * d - 4 * _SLOPE for d in (after + 1, 2 - after)]
    return [(base - 1, far[0]), (base, near[0]), (base + 1, near[1]), (base + 2, far[1])]


def _inside(g: Builder, position: Tensor, size: Dim) -> tuple[Tensor, Tensor]:
    """The position as an index, and whether it is one."""
    is_inside = (position >= 0) & (position < size)
    return g.where(is_inside, position, 0).to(torch.int32), is_inside
