"""Cutting a tensor into a number of pieces that only the run can tell, and joining such a list again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.converters.engine.control.runs import Pieces
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.eager.calls import call
from atenforge.converters.frontends.eager.overrides.table import method, overrides
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList, is_open_list
from atenforge.converters.frontends.eager.values.scalars import TracedScalar, compute, forced
from atenforge.converters.frontends.eager.values.tensors import Traced, is_recorded
from atenforge.ops import Dim, aten, axis, known


def _pieces(trace: Trace, x: torch.Tensor, count: Any, piece: Callable[..., Any], shape: Sequence[Any]) -> Any:
    """`piece` takes the tensor and an index, and may be called with the trace paused."""
    if trace.plan.takes_gradients and is_recorded(x):  # Autograd must see each piece being taken.
        return tuple(piece(x, index) for index in range(forced(count)))
    x = call(trace, aten.alias.default, x)  # The pieces outlast a later `x.unsqueeze_`.

    def take(index: Dim) -> Variable:
        return trace.variable(piece(x, trace.size(index)))

    sizes = [trace.inward(size) for size in shape]
    pieces = TracedList.of(trace, [Pieces(trace.variable(x), trace.inward(count), take, sizes)])
    pieces.is_tuple = True
    return pieces


def _slices(trace: Trace, x: torch.Tensor, dim: int, count: Any, bounds: Callable[[Any], tuple[Any, Any]]) -> Any:
    def piece(whole: torch.Tensor, index: Any) -> Any:
        return call(trace, aten.slice.Tensor, whole, dim, *bounds(index))

    if not isinstance(count, TracedScalar):
        return tuple(piece(x, index) for index in range(count))
    shape = trace.shape(x)
    shape[dim] = None
    return _pieces(trace, x, count, piece, shape)


@method("unbind")
@overrides(torch.unbind)
def _unbind(trace: Trace, input: torch.Tensor, dim: int = 0) -> Any:
    shape = trace.shape(input)
    if not shape or not isinstance(count := shape.pop(dim), TracedScalar):
        return NotImplemented
    return _pieces(trace, input, count, lambda x, index: call(trace, aten.select.int, x, dim, index), shape)


@method("split", "split_with_sizes")
@overrides(torch.split, torch.split_with_sizes)
def _split(trace: Trace, tensor: torch.Tensor, split_size: Any = None, dim: int = 0, **by_name: Any) -> Any:
    sizes = next(iter(by_name.values())) if split_size is None else split_size
    if is_open_list(sizes):
        return _split_by_lengths(trace, tensor, torch.tensor(sizes), dim)
    if isinstance(sizes, list | tuple):
        return tuple(call(trace, aten.split_with_sizes.default, tensor, [*map(trace.number, sizes)], dim))
    size, total = trace.number(sizes), tensor.size(dim)
    count = compute(max, _ceil_div(total, size), 1)
    if not isinstance(count, TracedScalar):
        return tuple(call(trace, aten.split.Tensor, tensor, size, dim))
    return _slices(trace, tensor, dim, count, lambda index: (index * size, (index + 1) * size))


def _split_by_lengths(trace: Trace, x: torch.Tensor, lengths: torch.Tensor, dim: int) -> Any:
    if not trace.sites.expect(lengths.sum().item() == x.size(dim)):
        raise RuntimeError("split_with_sizes expects split_sizes to sum exactly to the size of the dimension")
    ends = lengths.cumsum(0)
    starts = ends - lengths

    def bounds(index: Any) -> tuple[Any, Any]:
        start, end = (call(trace, aten.select.int, edges, 0, index).item() for edges in (starts, ends))
        return compute(max, start, 0), compute(max, end, 0)

    return _slices(trace, x, dim, lengths.shape[0], bounds)


@method("chunk")
@overrides(torch.chunk)
def _chunk(trace: Trace, input: torch.Tensor, chunks: Any, dim: int = 0) -> Any:
    chunks, total = trace.number(chunks), input.size(dim)
    if not isinstance(chunks, TracedScalar) and known(total % chunks == 0):
        return tuple(call(trace, aten.chunk.default, input, chunks, dim))
    size = _ceil_div(total, chunks)
    count = _ceil_div(total, size) + chunks * compute(int, total == 0)
    return _slices(trace, input, dim, count, lambda index: (index * size, (index + 1) * size))


def _ceil_div(total: Any, size: Any) -> Any:
    if known(size > 0) and known(total % size == 0):
        return total // size
    size = compute(max, size, 1)
    return (total + size - 1) // size


def join(trace: Trace, function: Any, tensors: TracedList, dim: int = 0, **options: Any) -> torch.Tensor:
    """`torch.cat` or `torch.stack` of a list that holds a Run."""
    dim, whole = options.get("axis", dim), tensors.packed()
    trace.sites.expect(tensors.length() > 0)
    with trace.lowering(f"torch.{function.__name__}"):
        if function is torch.stack:
            value = trace.g.movedim(whole.stacked(), 0, dim)
        else:
            value = whole.concatenated(axis(dim, len(whole.shape)))
        trace.lost_values = True
        joined: torch.Tensor = trace.outward(Variable(value, trace.layouts.contiguous(value)))
        return joined


@method("tensor_split")
@overrides(torch.tensor_split)
def _tensor_split(trace: Trace, input: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    is_by_tensor = any(type(x) is Traced for x in (*args, *kwargs.values()))
    if is_by_tensor and trace.plan.takes_gradients and is_recorded(input):
        trace.refuse("tensor_split", "under autograd, PyTorch reads the indices from the tensor's memory: pass a list")
    return NotImplemented
