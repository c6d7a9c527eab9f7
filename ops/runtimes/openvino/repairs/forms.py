"""Forms of an op that OpenVINO's front end rejects or misreads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Like, Tensor, UnsupportedError, known, same
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.rewrites import EXPANSIONS
from atenforge.ops.runtimes.openvino.repairs.ranges import value_range
from atenforge.ops.runtimes.openvino.repairs.table import ANY_DTYPE, REPAIRS, TYPED_REPAIRS
from atenforge.ops.runtimes.substitutes.grid_sample import grid_sample_by_rows
from atenforge.ops.runtimes.substitutes.remainder import float_remainder


@REPAIRS.add("DFT", FLOATS)
def dft_along_second_axis(
    g: Builder, x: Tensor, length: Tensor | None = None, axis: Any = None, onesided: int = 0, **attributes: int
) -> Tensor | None:
    """It ignores the axis when that is an input, as from opset 20 on, and gets the rank of a one-sided result wrong."""
    position = axis.constant if isinstance(axis, Tensor) else axis
    if position is None or length is not None:
        return None
    dim = int(position) % x.rank
    signal = g.movedim(x, dim, 1)
    out = Like(x.dtype, [*signal.shape[:-1], 2])
    if isinstance(axis, Tensor):
        spectrum = g.op.DFT(signal, None, 1, **attributes, out=out)
    else:
        spectrum = g.op.DFT(signal, axis=1, **attributes, out=out)
    return g.movedim(g.slice(spectrum, 1, 0, signal.shape[1] // 2 + 1) if onesided else spectrum, 1, dim)


def _refuse_other_float8s(g: Builder, outs: Sequence[Like], x: Tensor, *_: Tensor | None, **__: int) -> None:
    for dtype in {x.dtype, outs[0].dtype} & {torch.float8_e4m3fnuz, torch.float8_e5m2fnuz}:
        raise UnsupportedError(f"{g.target.runtime} has no {dtype_name(dtype)}")


for _op in ("Cast", "DequantizeLinear", "QuantizeLinear"):
    TYPED_REPAIRS.add(_op, ANY_DTYPE)(_refuse_other_float8s)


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
def unique_of_something(g: Builder, outs: Sequence[Like], x: Tensor, **attributes: int) -> list[Tensor] | None:
    """It gives no results for an empty input, so that gets one element, whose results are cut off."""
    if x.rank != 1 or known(x.shape[0] > 0):
        return None
    if x.is_empty:
        return [g.full([0], 0, out.dtype) for out in outs]
    filled = g.cat([x, g.full([1 - g.sizes.min(x.shape[0], 1)], 0, x.dtype)], 0)
    results = g.emit("Unique", [filled], attributes, [Like(out.dtype, [None]) for out in outs])
    return [g.op.Slice(y, [0], x.shape, out=out) for y, out in zip(results, outs, strict=True)]


@TYPED_REPAIRS.add("TopK", [torch.int32])
def rank_truths(g: Builder, outs: Sequence[Like], x: Tensor, k: Tensor, **attributes: int) -> Sequence[Tensor] | None:
    """One of its optimizations throws on a TopK of a cast from bool."""
    source = x.node.inputs[0] if x.node and x.node.op == "Cast" else None
    if source is None or source.dtype != torch.bool:
        return None
    return g.emit("TopK", [g.where(source, g.tensor(1, x.dtype), 0), k], attributes, outs)


@TYPED_REPAIRS.add("MatMul", (*FLOATS, *INTEGERS))
def product_of_nothing(g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor | None:
    """With no terms to sum, it may leave the result's memory as it found it."""
    shape = [size for size in outs[0].shape if size is not None]
    return g.full(shape, 0, a.dtype) if same(a.shape[-1], 0) else None


@TYPED_REPAIRS.add("NonZero", ANY_DTYPE)
def nonzero_of_nothing(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor | None:
    """It divides by the number of elements as it loads."""
    return g.full([x.rank, 0], 0, torch.int64) if x.is_empty else None


@TYPED_REPAIRS.add("Pad", ANY_DTYPE)
def pad_with_a_constant(
    g: Builder, outs: Sequence[Like], x: Tensor, pads: Tensor, value: Tensor | None = None, **_: str
) -> Tensor | None:
    """It reads the value before the run has computed it."""
    if value is None or value.constant is not None:
        return None
    inside = g.op.Pad(g.full(x.shape, 1, torch.float32), pads, out=Like(torch.float32, outs[0].shape))
    return g.where(inside > 0, g.op.Pad(x, pads, out=outs[0]), value)


@TYPED_REPAIRS.add("Expand", ANY_DTYPE)
def expand_in_one_rank(g: Builder, outs: Sequence[Like], x: Tensor, shape: Tensor) -> Tensor | None:
    """It drops an Expand of a dynamic tensor to sizes of 1, even one that adds axes."""
    added = len(outs[0].shape) - x.rank
    return g.emit("Expand", [g.unsqueeze(x, *range(added)), shape], {}, outs)[0] if added and not x.is_static else None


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
