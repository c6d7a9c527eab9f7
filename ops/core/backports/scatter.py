"""The backport of a scatter that combines the updates to one place, in O(n log n) for n updates.

The updates are sorted by their places, so that those for one place form a segment. A segmented scan (Hillis and Steele
1986) leaves each segment's total in its last element. Those have distinct places, so a plain scatter can write them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from atenforge.ops.core.backports.table import before
from atenforge.ops.core.sizes import Dim
from atenforge.ops.core.sizes import axis as positive
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

# Each reduction's op, and the opset that brought it.
_REDUCTIONS = {"add": ("Add", 16), "mul": ("Mul", 16), "max": ("Max", 18), "min": ("Min", 18)}


def _lacking(g: Builder, reduction: str) -> str | None:
    op, since = _REDUCTIONS.get(reduction, (None, 0))
    return op if g.opset < since else None


@before(18, "ScatterElements")
def scatter_elements(
    g: Builder, outs: Sequence[Like], x: Tensor, index: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor | None:
    if (op := _lacking(g, reduction)) is None:
        return None
    axis = positive(axis, x.rank)
    coordinates = [_in_range(g, index, x.shape[i]) if i == axis else g.positions(index, i) for i in range(x.rank)]
    places = g.reshape(_flat(coordinates, x.shape), [index.numel])
    rows = _combine(g, op, g.reshape(x, [x.numel, 1]), places, g.reshape(updates, [index.numel, 1]))
    return g.reshape(rows, x.shape)


@before(18, "ScatterND")
def scatter_slices(
    g: Builder, outs: Sequence[Like], x: Tensor, index: Tensor, updates: Tensor, reduction: str = "none"
) -> Tensor | None:
    if (op := _lacking(g, reduction)) is None:
        return None
    depth, count = int(index.shape[-1]), math.prod(index.shape[:-1])
    coordinates = [_in_range(g, g.select(index, -1, i), x.shape[i]) for i in range(depth)]
    places, width = g.reshape(_flat(coordinates, x.shape[:depth]), [count]), math.prod(x.shape[depth:])
    rows = g.reshape(x, [math.prod(x.shape[:depth]), width])
    return g.reshape(_combine(g, op, rows, places, g.reshape(updates, [count, width])), x.shape)


def _in_range(g: Builder, index: Tensor, size: Dim) -> Tensor:
    """Counted from the start. Once flattened, an index out of bounds would pass for another element's."""
    index = index.to(torch.int64)
    index = g.where(index < 0, index + size, index)
    return g.guard(index, g.all((index >= 0) & (index < size)), "an index is out of bounds")


def _flat(coordinates: Sequence[Tensor], sizes: Sequence[Dim]) -> Tensor:
    steps = zip(coordinates[1:], sizes[1:], strict=True)
    return functools.reduce(lambda place, step: place * step[1] + step[0], steps, coordinates[0])


def _combine(g: Builder, op: str, rows: Tensor, places: Tensor, updates: Tensor) -> Tensor:
    """`rows[places[i]] = op(rows[places[i]], updates[i])` for each i."""
    if op in ("Add", "Mul") and rows.dtype == torch.bool:
        op = "Or" if op == "Add" else "And"
    # One more row takes what is not a total. One more update, for that row, spares the nodes an empty input.
    spare, count = rows.shape[0], places.shape[0] + 1
    rows, updates = (g.cat([x, g.full([1, x.shape[1]], 0, x.dtype)], 0) for x in (rows, updates))
    places = g.cat([places, g.vector([spare])], 0)
    places, order = g.op.TopK(places, [count], largest=0, out=[Like(torch.int64, [count])] * 2)
    totals = _scan_segments(g, op, places, g.take(updates, 0, order))
    is_last = places != g.cat([g.slice(places, 0, 1), g.vector([-1])], 0)
    combined = g.emit(op, [g.take(rows, 0, places), totals])[0]
    return g.narrow(g.op.ScatterND(rows, g.unsqueeze(g.where(is_last, places, spare), 1), combined), 0, 0, spare)


def _scan_segments(g: Builder, op: str, places: Tensor, values: Tensor) -> Tensor:
    count = places.shape[0]
    positions = g.arange(count)

    def step(values: Tensor, distance: Tensor | int) -> Tensor:
        earlier = g.maximum(positions - distance, 0)
        joins = (positions >= distance) & (g.take(places, 0, earlier) == places)
        return g.where(g.unsqueeze(joins, 1), g.emit(op, [g.take(values, 0, earlier), values])[0], values)

    if isinstance(count, int):
        return functools.reduce(step, (2**i for i in range((count - 1).bit_length())), values)
    return g.loop(
        lambda _, values, distance: [step(values, distance), distance * 2],
        [values, g.tensor(1)],
        while_=lambda _, distance: distance < count,
    )[0]
