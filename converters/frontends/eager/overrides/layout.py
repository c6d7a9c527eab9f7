"""Strides. The graph has none, so they are told from the order that a tensor's axes have in the example's memory."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.converters.frontends.eager.calls import call
from atenforge.converters.frontends.eager.overrides.table import method, overrides
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import compute, forced
from atenforge.converters.frontends.eager.values.tensors import Traced, actual_of
from atenforge.ops import aten


def _example(trace: Trace, x: torch.Tensor) -> torch.Tensor | None:
    """A tensor with the strides that `x` has at every size, up to scale."""
    if (example := trace.variable(x).example) is None:
        trace.track_layouts()
    return example


def _memory_order(trace: Trace, x: torch.Tensor) -> list[int] | None:
    """The axes from the outermost in, if the elements fill their memory without gaps or overlaps."""
    if (example := _example(trace, x)) is None:
        return None
    with trace.paused():
        if example.is_contiguous():
            return list(range(example.ndim))
        order = sorted(range(example.ndim), key=example.stride, reverse=True)
        return order if example.permute(order).is_contiguous() else None


def _dense_strides(shape: list[Any], order: list[int]) -> list[Any]:
    strides, step = [1] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * compute(max, shape[axis], 1)
    return strides


def strides_for_torch(trace: Trace, x: torch.Tensor, dim: int | None = None) -> Any:
    """torch's own code takes its general path for strides that it can't tell, so any will do that fit the sizes."""
    strides = _dense_strides(trace.shape(x), list(range(len(trace.shape(x)))))
    return strides if dim is None else strides[dim]


@method("stride")
def _stride(trace: Trace, x: torch.Tensor, dim: int | None = None) -> Any:
    if type(x) is not Traced:
        return NotImplemented
    if not x.variable.cell.value.is_static and (order := _memory_order(trace, x)) is not None:
        strides = tuple(_dense_strides(trace.shape(x), order))
        return strides if dim is None else strides[dim]
    actual = _as_in_the_example(trace, x, "Tensor.stride")
    with trace.paused():
        return actual.stride() if dim is None else actual.stride(dim)


@method("storage_offset")
def _storage_offset(trace: Trace, x: torch.Tensor) -> Any:
    if type(x) is not Traced:
        return NotImplemented
    if x.variable.cell.parent is None:
        return 0
    actual = _as_in_the_example(trace, x, "Tensor.storage_offset")
    with trace.paused():
        return actual.storage_offset()


def _as_in_the_example(trace: Trace, x: Traced, what: str) -> torch.Tensor:
    """Pins the sizes of the memory that `x` is a view of, since its layout depends on them."""
    for cell in x.variable.cell.ancestry():
        for size in cell.value.shape:
            forced(trace.size(size))
    if (actual := actual_of(x.variable)) is None:
        trace.refuse(what, "the memory layout of the tensor is not known")
    return actual


@method("is_contiguous")
def is_contiguous(trace: Trace, x: torch.Tensor, memory_format: Any = torch.contiguous_format) -> Any:
    if type(x) is not Traced:
        return NotImplemented
    example = _example(trace, x)
    with trace.paused():
        return example is not None and example.is_contiguous(memory_format=memory_format)


@method("contiguous")
def _contiguous(trace: Trace, x: torch.Tensor, memory_format: Any = torch.contiguous_format) -> Any:
    return call(trace, aten.contiguous.default, x, memory_format=memory_format)


@method("as_strided")
@overrides(torch.as_strided)
def _as_strided(trace: Trace, input: torch.Tensor, size: Any, stride: Any, storage_offset: Any = None) -> Any:
    """Its lowering counts elements in row-major order, so the axes are first put in the order of the memory."""
    order = _memory_order(trace, input)
    if order is not None and order != sorted(order):
        input = input.permute(order)
    return call(
        trace,
        aten.as_strided.default,
        input,
        *([*map(trace.number, x)] for x in (size, stride)),
        trace.number(storage_offset),
    )


@method("unfold")
def _unfold(trace: Trace, x: torch.Tensor, dimension: int, size: Any, step: Any) -> Any:
    return call(trace, aten.unfold.default, x, dimension, trace.number(size), trace.number(step))
