"""For an index out of bounds, OpenVINO's gathers give zeros, read other memory, or crash. So the file tests it."""

from __future__ import annotations

from atenforge.ops import Builder, Dim, Like, Tensor, known, same
from atenforge.ops.runtimes.openvino.repairs.ranges import value_range
from atenforge.ops.runtimes.openvino.repairs.table import ANY_DTYPE, REPAIRS

_MESSAGE = "an index is out of bounds"


def _checked(g: Builder, index: Tensor, size: Dim | Tensor) -> Tensor:
    limit = g.tensor(size, index.dtype)
    return g.guard(index, ~g.any((index < -limit) | (limit <= index)), _MESSAGE)


def _is_within(index: Tensor, size: Dim) -> bool:
    low, high = value_range(index)
    return index.is_empty or (high - low < 2**32 and known(size > int(high)) and known(size >= -int(low)))


@REPAIRS.add("Gather", ANY_DTYPE)
def gather(g: Builder, x: Tensor, index: Tensor, axis: int = 0) -> Tensor | None:
    return None if _is_within(index, x.shape[axis]) else g.take(x, axis, _checked(g, index, x.shape[axis]))


@REPAIRS.add("GatherElements", ANY_DTYPE)
def gather_elements(g: Builder, x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    for dim in range(x.rank):
        # It takes no index that is shorter than `x` along another axis, and drops a Slice that would cut `x` to it.
        if dim != axis % x.rank and not same(x.shape[dim], index.shape[dim]):
            x = g.take(x, dim, g.arange(index.shape[dim]))
    return g.gather(x, axis, index if _is_within(index, x.shape[axis]) else _checked(g, index, x.shape[axis]))


@REPAIRS.add("GatherND", ANY_DTYPE)
def gather_nd(g: Builder, x: Tensor, index: Tensor, batch_dims: int = 0) -> Tensor:
    end = batch_dims + int(index.shape[-1])
    checked = _checked(g, index, g.vector(x.shape[batch_dims:end]))
    out = Like(x.dtype, [*index.shape[:-1], *x.shape[end:]])
    return g.op.GatherND(x, checked, batch_dims=batch_dims or None, out=out)
