"""Integrals by the trapezoid rule, and derivatives by finite differences."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import INT_TO_FLOAT, Builder, Scalar, Tensor, aten, axis, lowers, opmath, result_type, same
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.reduction.arguments import distinct_axes
from atenforge.ops.reduction.scans import cumsum


def _neighbours(g: Builder, x: Tensor, dim: int, gap: int = 1) -> tuple[Tensor, Tensor]:
    return g.slice(x, dim, None, -gap), g.slice(x, dim, gap)


def _differences(g: Builder, x: Tensor, dim: int, gap: int = 1) -> Tensor:
    earlier, later = _neighbours(g, x.to(opmath(x.dtype)), dim, gap)
    return later - earlier


def _along(g: Builder, vector: Tensor, dim: int, rank: int) -> Tensor:
    return g.unsqueeze(vector, *(i for i in range(rank) if i != dim))


def _doubled_areas(g: Builder, y: Tensor, x: Tensor, dim: int) -> Tensor:
    """Integers stay integers, as in PyTorch, until the areas are halved."""
    x = _along(g, x, dim, y.rank) if x.rank == 1 else g.unsqueeze(x, *range(y.rank - x.rank))
    left, right = _neighbours(g, y.to(opmath(y.dtype)), dim)
    dtype = opmath(result_type(y, x))
    areas = (left + right).to(dtype) * _differences(g, x, dim).to(dtype)
    return areas.to(torch.int64) if areas.is_integral else areas


def _halved(total: Tensor, dtype: torch.dtype) -> Tensor:
    return (total.to(opmath(dtype)) / 2).to(dtype)


@lowers(aten.trapezoid.x, aten.trapz.x)
def trapezoid(g: Builder, y: Tensor, x: Tensor, *, dim: int) -> Tensor:
    dim = axis(dim, y.rank)
    if same(y.shape[dim], 0):
        return g.sum(y, dim)
    return _halved(g.sum(_doubled_areas(g, y, x, dim), dim), INT_TO_FLOAT.dtype([y, x]))


@lowers(aten.trapezoid.dx, aten.trapz.dx)
def uniform_trapezoid(g: Builder, y: Tensor, *, dx: Scalar, dim: int) -> Tensor:
    if same(y.shape[dim], 0):
        return g.sum(y, dim)
    dtype = INT_TO_FLOAT.dtype([y])
    wide = y.to(opmath(dtype))
    first, last = (g.sum(g.slice(y.to(opmath(y.dtype)), dim, *span), dim) for span in ((None, 1), (-1, None)))
    return ((g.sum(wide, dim) - (first + last).to(wide.dtype) / 2) * dx).to(dtype)


@lowers(aten.cumulative_trapezoid.x)
def cumulative_trapezoid(g: Builder, y: Tensor, x: Tensor, *, dim: int) -> Tensor:
    dim = axis(dim, y.rank)
    return _halved(cumsum(g, _doubled_areas(g, y, x, dim), dim, dtype=None), INT_TO_FLOAT.dtype([y, x]))


@lowers(aten.cumulative_trapezoid.dx)
def uniform_cumulative_trapezoid(g: Builder, y: Tensor, *, dx: Scalar, dim: int) -> Tensor:
    dtype = INT_TO_FLOAT.dtype([y])
    left, right = _neighbours(g, y.to(opmath(y.dtype)), dim)
    return cumsum(g, (left + right).to(opmath(dtype)) * (dx / 2), dim, dtype=None).to(dtype)


def _derivative(g: Builder, y: Tensor, spacing: Tensor | Scalar, dim: int, edge_order: int) -> Tensor:
    """The slope of the parabola through each point and its two neighbours. At either end it is that of the chord, or
    in second order that of the nearest parabola. `spacing` is a step, or the points' coordinates."""
    dtype = INT_TO_FLOAT.dtype([y, spacing] if isinstance(spacing, Tensor) else [y])
    wide = opmath(dtype)
    rises = _differences(g, y, dim).to(wide)
    if isinstance(spacing, Tensor):
        steps = _along(g, _differences(g, spacing, 0).to(wide), dim, y.rank)
        (step_before, step_after), (before, after) = _neighbours(g, steps, dim), _neighbours(g, rises / steps, dim)
        interior = (step_after * before + step_before * after) / (step_before + step_after)
    else:
        steps = g.expand(g.tensor(spacing, wide), [size if i == dim else 1 for i, size in enumerate(rises.shape)])
        interior = _differences(g, y, dim, 2).to(wide) / 2 / g.tensor(spacing, wide)

    def edge(outer: int, inner: int) -> Tensor:
        rise, step = (g.take(x, dim, g.tensor([outer])) for x in (rises, steps))
        if edge_order == 1:
            return rise / step
        next_rise, next_step = (g.take(x, dim, g.tensor([inner])) for x in (rises, steps))
        return rise / step + (rise / step - next_rise / next_step) * (step / (step + next_step))

    return g.cat([edge(0, 1), interior, edge(-1, -2)], dim).to(dtype)


@lowers(
    aten.gradient.array,
    aten.gradient.scalararray,
    aten.gradient.scalarint,
    aten.gradient.scalarrayarray,
    aten.gradient.scalarrayint,
    aten.gradient.tensorarray,
    aten.gradient.tensorarrayint,
)
def gradient(
    g: Builder,
    y: Tensor,
    *,
    spacing: Scalar | Sequence[Scalar | Tensor] | None = None,
    dim: int | Sequence[int] | None,
    edge_order: int,
) -> list[Tensor]:
    dims = distinct_axes(y, dim)
    reject_if(edge_order not in (1, 2), "an `edge_order` other than 1 or 2")
    reject_if(any(below(y.shape[i], edge_order + 1) for i in dims), "a derivative from too few points")
    spacings = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else spacing] * len(dims)
    reject_if(len(spacings) != len(dims), "spacings that are not one for each dim")
    return [_derivative(g, y, step, i, edge_order) for step, i in zip(spacings, dims, strict=True)]
