"""Distinct elements and slices, as the runs of a sorted tensor. As in PyTorch, no NaN equals another."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, aten, axis, lowers
from atenforge.ops.sorting.ordering import argsort, sort


def run_starts(g: Builder, x: Tensor, dim: int) -> Tensor:
    """Where an element is the first along `dim`, or differs from the one before it."""
    before = g.take(x, dim, g.arange(x.shape[dim]) - 1)
    return (x != before) | (g.positions(x, dim) == 0)


def _runs(g: Builder, x: Tensor, dim: int) -> list[Tensor]:
    """The first slice of each run of equal ones, the run of each slice, and the length of each run."""
    starts = g.any(run_starts(g, x, dim), [i for i in range(x.rank) if i != dim]) | (g.arange(x.shape[dim]) == 0)
    first = g.squeeze(g.op.NonZero(starts, out=Like(torch.int64, [1, None])), 0)
    following = g.narrow(g.cat([first, g.vector([x.shape[dim]])], 0), 0, 1, first.shape[0])
    return [g.take(x, dim, first), g.cumsum(starts.to(torch.int64), 0) - 1, following - first]


def _unsorted(g: Builder, values: Tensor, order: Tensor) -> Tensor:
    return g.scatter(values, 0, order, values)


def _if_wanted(g: Builder, x: Tensor, wanted: bool) -> Tensor:
    return x if wanted else g.vector([])


@lowers(aten._unique2.default)
def unique(g: Builder, x: Tensor, ordered: bool, with_inverse: bool, with_counts: bool) -> list[Tensor]:
    """Always in order, as PyTorch's is."""
    ascending, order = sort(g, g.flatten(x))
    values, runs, counts = _runs(g, ascending, 0)
    inverse = g.reshape(_unsorted(g, runs, order), x.shape)
    return [values, _if_wanted(g, inverse, with_inverse), _if_wanted(g, counts, with_counts)]


@lowers(aten._unique.default)
def unique_without_counts(g: Builder, x: Tensor, ordered: bool, with_inverse: bool) -> list[Tensor]:
    return unique(g, x, ordered, with_inverse, False)[:2]


def _lexicographic_order(g: Builder, rows: Tensor) -> Tensor:
    """A stable sort by each column in turn, from the last to the first."""
    height, width = rows.shape

    def refine(i: Dim, order: Tensor) -> list[Tensor]:
        column = g.select(rows, 1, width - 1 - i)
        return [g.take(order, 0, argsort(g, g.take(column, 0, order)))]

    return g.arange(height) if rows.is_empty else g.loop(refine, [g.arange(height)], count=width)[0]


@lowers(aten.unique_dim.default)
def unique_slices(
    g: Builder, x: Tensor, dim: int, ordered: bool, with_inverse: bool, with_counts: bool
) -> list[Tensor]:
    """PyTorch returns the inverse and the counts whether or not they are asked for."""
    dim = axis(dim, x.rank)
    slices = g.movedim(x, dim, 0)
    order = _lexicographic_order(g, g.reshape(slices, [slices.shape[0], math.prod(slices.shape[1:])]))
    values, runs, counts = _runs(g, g.take(x, dim, order), dim)
    return [values, _unsorted(g, runs, order), counts]


@lowers(aten.unique_dim_consecutive.default)
def consecutive_slices(g: Builder, x: Tensor, dim: int, with_inverse: bool, with_counts: bool) -> list[Tensor]:
    return _runs(g, x, axis(dim, x.rank))


@lowers(aten.unique_consecutive.default)
def unique_consecutive(g: Builder, x: Tensor, with_inverse: bool, with_counts: bool, dim: int | None) -> list[Tensor]:
    if dim is not None and (dim, x.rank) != (0, 1):
        return consecutive_slices(g, x, dim, with_inverse, with_counts)
    values, runs, counts = _runs(g, g.flatten(x), 0)
    return [values, _if_wanted(g, g.reshape(runs, x.shape), with_inverse), _if_wanted(g, counts, with_counts)]
