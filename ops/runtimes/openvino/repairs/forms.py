"""Forms of an op that OpenVINO's front end rejects or misreads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from atenforge.ops import FLOATS, INTEGERS, Builder, Like, Tensor, UnsupportedError
from atenforge.ops.core.rewrites import EXPANSIONS
from atenforge.ops.runtimes.openvino.repairs.ranges import value_range
from atenforge.ops.runtimes.openvino.repairs.table import ANY_DTYPE, REPAIRS, TYPED_REPAIRS
from atenforge.ops.runtimes.substitutes.grid_sample import grid_sample_by_rows
from atenforge.ops.runtimes.substitutes.remainder import float_remainder


@REPAIRS.add("DFT", FLOATS)
def dft_along_second_axis(
    g: Builder, x: Tensor, length: Tensor | None = None, axis: Any = None, onesided: int = 0, **attributes: int
) -> Tensor | None:
    """From opset 20 on the axis is an input, which it ignores."""
    if not isinstance(axis, Tensor) or axis.constant is None or length is not None:
        return None
    dim = int(axis.constant) % x.rank
    signal = g.movedim(x, dim, 1)
    bins = signal.shape[1] // 2 + 1 if onesided else signal.shape[1]
    out = Like(x.dtype, [signal.shape[0], bins, *signal.shape[2:-1], 2])
    return g.movedim(g.op.DFT(signal, None, 1, onesided=onesided, **attributes, out=out), 1, dim)


@TYPED_REPAIRS.add("GridSample", FLOATS)
def sample_volume(g: Builder, outs: Sequence[Like], x: Tensor, grid: Tensor, **attributes: Any) -> Tensor | None:
    if x.rank == 4:
        return None
    if (sampled := grid_sample_by_rows(g, outs, x, grid, **attributes)) is None:
        raise UnsupportedError(f"{g.target} has this GridSample only for images")
    return sampled


# Its own is a - trunc(a / b) * b, which rounds twice, and is NaN for an infinite divisor.
TYPED_REPAIRS.add("Mod", FLOATS)(float_remainder)


@TYPED_REPAIRS.add("Range", (*FLOATS, *INTEGERS))
def range_in_one_direction(g: Builder, outs: Sequence[Like], start: Tensor, end: Tensor, step: Tensor) -> Tensor | None:
    """It counts the steps to an end that lies behind the start."""
    if step.constant is not None and step.constant > 0:
        if value_range(start)[1] <= value_range(end)[0]:
            return None
        reached = g.maximum(start, end)
    else:
        reached = g.where((step > 0) ^ (start < end), start, end)
    return g.emit("Range", [start, reached, step], {}, outs)[0]


@TYPED_REPAIRS.add("Unique", ANY_DTYPE)
def unique_of_nothing(g: Builder, outs: Sequence[Like], x: Tensor, **_: int) -> list[Tensor] | None:
    """It infers that there is one element at least, and no more than none."""
    return [g.full([0], 0, out.dtype) for out in outs] if x.is_empty and x.rank == 1 else None


def _with_fixed_weights(op: str) -> Callable[..., Tensor | None]:
    def as_product(g: Builder, x: Tensor, weight: Tensor, *bias: Tensor | None, **attributes: Any) -> Tensor | None:
        if weight.is_static:
            return None
        for expansion in EXPANSIONS.of(op):
            product: Tensor = expansion.function(g, x, weight, *bias, **attributes)
            return product
        raise UnsupportedError(f"{g.target} can't run {op} with weights of a dynamic shape")

    return as_product


for _op in ("Conv", "ConvTranspose"):
    REPAIRS.add(_op, FLOATS)(_with_fixed_weights(_op))
