"""Forms of an op that OpenVINO's front end rejects or misreads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Dim, Like, Tensor, UnsupportedError, known, same
from atenforge.ops.core.dtypes import TORCH_TYPES, dtype_name
from atenforge.ops.core.folding import FOLD_LIMIT
from atenforge.ops.core.rewrites import EXPANSIONS
from atenforge.ops.runtimes.openvino.repairs.ranges import value_range
from atenforge.ops.runtimes.openvino.repairs.rebuilding import unknown_zero, with_unknown_values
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


@REPAIRS.add("Cast", INTEGERS)
def truth_of_one_result(g: Builder, x: Tensor, to: int, **_: int) -> Tensor | None:
    """It throws on a cast to bool from a node with several results, and folds one into an If."""
    is_at_risk = x.node is not None and (len(x.node.outputs) > 1 or x.node.op == "If")
    return x != 0 if is_at_risk and TORCH_TYPES[to] == torch.bool else None


@TYPED_REPAIRS.add("MatMul", (*FLOATS, *INTEGERS))
def product_of_nothing(g: Builder, outs: Sequence[Like], a: Tensor, b: Tensor) -> Tensor | None:
    """With no terms to sum, it may leave the result's memory as it found it."""
    terms = a.shape[-1]
    if known(terms > 0) or known(b.shape[-min(b.rank, 2)] > 0):
        return None
    if same(terms, 0):
        return g.full([size for size in outs[0].shape if size is not None], 0, a.dtype)
    # The Reshape keeps the Where out of a fused attention, which is skipped as a whole when it has no keys.
    (product,) = g.emit("MatMul", [a, b], {}, outs)
    (apart,) = g.append("Reshape", [product, g.vector(product.shape)], {"allowzero": 1}, outs)
    return g.where(terms > 0, apart, 0)


@REPAIRS.add("GRU", FLOATS)
def refuse_dynamic_gates(g: Builder, x: Tensor, *others: Tensor | None, **_: Any) -> None:
    if any(weight is not None and not weight.is_static for weight in others[:3]):
        raise UnsupportedError(f"{g.target.runtime} needs the weights of a GRU in a fixed shape")


def _keeping_dims(op: str) -> Callable[..., Tensor | None]:
    def repaired(g: Builder, x: Tensor, axes: Tensor, keepdims: int = 1) -> Tensor | None:
        """It fuses a constant factor or term into a reduction that drops axes, and lays it along the wrong one."""
        if keepdims or axes.constant is None or x.rank - len(axes.constant) < 2:
            return None
        over = axes.constant.tolist()
        return g.squeeze(g.reduce(op, x, over, keepdim=True), *over)

    return repaired


for _op in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"):
    REPAIRS.add(_op, FLOATS)(_keeping_dims(_op))


@TYPED_REPAIRS.add("NonZero", ANY_DTYPE)
def known_nonzero(g: Builder, outs: Sequence[Like], x: Tensor) -> Tensor | None:
    """As it loads, it divides by the number of elements, and infers two shapes for the result of a constant."""
    if x.constant is not None and x.rank and x.constant.numel() <= FOLD_LIMIT:
        return g.constant(x.constant.nonzero().T)
    if x.rank > 1 and same(x.numel, 1):  # Folding it, OpenVINO writes only the first row.
        row = g.op.NonZero(g.reshape(x, [1]), out=Like(torch.int64, [1, outs[0].shape[1]]))
        return g.cat([row] * x.rank, 0)
    return g.full([x.rank, 0], 0, torch.int64) if x.is_empty else None


@REPAIRS.add("Cast", INTEGERS)
def large_table_at_run_time(g: Builder, x: Tensor, to: int, **_: int) -> Tensor | None:
    """Its optimizer may never finish with arithmetic on float64 constants that are too large for us to fold."""
    is_table = x.node is not None and all(y is None or y.constant is not None for y in x.node.inputs)
    if TORCH_TYPES[to] != torch.float64 or not is_table or not known(x.numel > FOLD_LIMIT):
        return None
    return with_unknown_values(g, x).to(torch.float64)


@TYPED_REPAIRS.add("Pad", ANY_DTYPE)
def pad_with_a_constant(
    g: Builder,
    outs: Sequence[Like],
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    **_: str,
) -> Tensor | None:
    """It reads the value before the run has computed it."""
    if value is None or value.constant is not None:
        return None
    placing = [pads] if axes is None else [pads, None, axes]
    inside = g.op.Pad(g.full(x.shape, 1, torch.float32), *placing, out=Like(torch.float32, outs[0].shape))
    return g.where(inside > 0, g.op.Pad(x, *placing, out=outs[0]), value)


@TYPED_REPAIRS.add("Expand", ANY_DTYPE)
def expand_in_place(g: Builder, outs: Sequence[Like], x: Tensor, shape: Tensor) -> Tensor | None:
    """It drops an Expand of a dynamic tensor to sizes of 1, even one that adds axes. And it moves an Expand past the
    elementwise node that reads it, where it takes sizes of 0 and 1 to make 1.
    """
    sizes = [size for size in outs[0].shape if size is not None]
    if all(isinstance(size, int) for size in sizes) or len(sizes) < len(outs[0].shape):
        return None
    ranked = x if x.is_static else _stretched(g, g.unsqueeze(x, *range(len(sizes) - x.rank)), sizes)
    (expanded,) = g.emit("Expand", [ranked, shape], {}, outs)
    if all(known(size > 0) for size in sizes):
        return expanded
    return g.append("Reshape", [expanded, g.vector(sizes)], {"allowzero": 1}, outs)[0]


def _stretched(g: Builder, x: Tensor, sizes: Sequence[Dim]) -> Tensor:
    """It takes a dynamic size that is expanded to equal the new one, though it may be 1. A Gather implies nothing."""
    for dim, (old, new) in enumerate(zip(x.shape, sizes, strict=True)):
        if not (isinstance(old, int) or same(old, new)):
            x = g.guard(x, g.tensor(old == 1) | g.tensor(old == new), "sizes that are broadcast must be equal, or 1")
            x = g.take(x, dim, g.where(old == 1, 0, g.arange(new)))
    return x


@TYPED_REPAIRS.add("Squeeze", ANY_DTYPE)
def squeeze_after_broadcast(g: Builder, outs: Sequence[Like], x: Tensor, axes: Tensor) -> Tensor | None:
    """It moves a Squeeze onto the operands of a sum, and takes the wrong axis from one of a lower rank."""
    operands = x.node.inputs if x.node and x.node.op == "Add" and not x.is_static else ()
    if not any(y is not None and 0 < y.rank < x.rank for y in operands):
        return None
    shape = g.vector([size for size in outs[0].shape if size is not None]) + unknown_zero(g)
    return g.append("Reshape", [x, shape], {"allowzero": 1}, outs)[0]


def _with_fixed_weights(op: str) -> Callable[..., Tensor | None]:
    def as_product(g: Builder, x: Tensor, weight: Tensor, *bias: Tensor | None, **attributes: Any) -> Tensor | None:
        """It takes no weights of a dynamic shape, and with groups it gets a second reader of computed ones wrong."""
        is_computed = weight.constant is None and weight.node is not None and attributes.get("group", 1) > 1
        is_reread = is_computed and g.facts[as_product].setdefault(weight, x) is not x
        if weight.is_static and not is_reread:
            return None
        for expansion in EXPANSIONS.of(op):
            product: Tensor = expansion.function(g, x, weight, *bias, **attributes)
            return product
        raise UnsupportedError(f"{g.target} can't run {op} with weights of a dynamic shape")

    return as_product


for _op in ("Conv", "ConvTranspose"):
    REPAIRS.add(_op, FLOATS)(_with_fixed_weights(_op))
