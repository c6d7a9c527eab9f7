"""Backports of the ops that move or pick elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from atenforge.ops.core.backports.table import before
from atenforge.ops.core.sizes import axis as positive
from atenforge.ops.core.sizes import known, same
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder


@before(15, "Shape")
def shape(g: Builder, outs: Sequence[Like], x: Tensor, start: int = 0, end: int | None = None) -> Tensor | None:
    if start == 0 and end is None:
        return None
    return g.slice(g.op.Shape(x, out=Like(torch.int64, [x.rank])), 0, start, end)


@before(14, "Reshape")
def reshape(g: Builder, outs: Sequence[Like], x: Tensor, sizes: Tensor, allowzero: int = 0) -> Tensor | None:
    """Without `allowzero`, a size of 0 copies the input's. So the input first gets a 0 wherever the result has one."""
    if not allowzero:
        return None
    (out,) = outs
    wanted = [g.size_from(g.select(sizes, 0, i), low=0) if size is None else size for i, size in enumerate(out.shape)]
    if any(same(size, 0) for size in wanted):
        return g.full(wanted, 0, x.dtype)
    if sum(not known(size > 0) for size in wanted) <= 1:
        return g.emit("Reshape", [x, g.vector([size if known(size > 0) else -1 for size in wanted])], {}, outs)[0]
    ones = [1] * (len(wanted) - 1)
    row = g.op.Reshape(x, [*ones, -1], out=Like(x.dtype, [*ones, x.numel]))
    emptied = g.expand(row, [*(g.sizes.min(size, 1) for size in wanted[:-1]), -1])
    return g.emit("Reshape", [emptied, sizes], {}, outs)[0]


@before(13, "Split")
def split(g: Builder, outs: Sequence[Like], x: Tensor, sizes: Tensor, axis: int = 0) -> list[Tensor] | None:
    if sizes.constant is not None:
        return None
    declared = [out.shape[axis] for out in outs]
    lengths = [g.size_from(g.select(sizes, 0, i), low=0) if size is None else size for i, size in enumerate(declared)]
    starts = [0, *itertools.accumulate(lengths)]
    if not same(starts[-1], x.shape[axis]) or any(size is None for size in declared):
        fits = g.all(sizes >= 0) & (g.sum(sizes) == x.shape[axis])
        x = g.guard(x, fits, "the sizes of a split must add up to the size of its dim")
    return [g.narrow(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


@before(18, "Pad")
def pad(
    g: Builder,
    outs: Sequence[Like],
    x: Tensor,
    widths: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    **attributes: Any,
) -> Tensor | None:
    if axes is None or axes.constant is None:
        return None
    padded = [positive(dim, x.rank) for dim in axes.constant.tolist()]
    if padded != list(range(x.rank)):
        # Each dim's place among the widths, or that of a 0 after them.
        places = [side * len(padded) + padded.index(i) if i in padded else -1 for side in (0, 1) for i in range(x.rank)]
        widths = g.take(g.cat([widths, g.vector([0])], 0), 0, g.vector(places))
    (result,) = g.emit("Pad", [x, widths, value], attributes, outs)
    # Naming its axes also keeps a Pad from being folded into the pool after it. So does a copy.
    return g.emit("Sum" if x.is_floating else "Max", [result], {}, outs)[0]


@before(14, "Trilu")
def triangle(g: Builder, outs: Sequence[Like], x: Tensor, diagonal: Tensor | int = 0, upper: int = 1) -> Tensor:
    offsets = g.arange(x.shape[-1]) - g.unsqueeze(g.arange(x.shape[-2]), 1)
    # `x` comes last, where a -0.0 keeps its sign.
    return g.where(offsets < diagonal if upper else offsets > diagonal, 0, x)


@before(13, "Resize")
def resize(
    g: Builder,
    outs: Sequence[Like],
    x: Tensor,
    roi: Tensor | None,
    scales: Tensor | None,
    *sizes: Tensor,
    **options: Any,
) -> Tensor | None:
    """The inputs that are not used must be there, and empty."""
    if roi is not None and scales is not None:
        return None
    nothing = g.tensor([], torch.float32)
    inputs = [x, nothing if roi is None else roi, nothing if scales is None else scales, *sizes]
    return g.emit("Resize", inputs, options, outs)[0]


@before(16, "RoiAlign")
def roi_align(
    g: Builder, outs: Sequence[Like], *inputs: Tensor, coordinate_transformation_mode: str = "", **options: Any
) -> Tensor | None:
    if coordinate_transformation_mode != "output_half_pixel":
        return None
    return g.emit("RoiAlign", inputs, options, outs)[0]
