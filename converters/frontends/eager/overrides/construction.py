"""Tensors made from Python's numbers and lists, and from NumPy's arrays."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch

from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.eager.calls import call
from atenforge.converters.frontends.eager.overrides.table import method, overrides
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import is_open_list
from atenforge.converters.frontends.eager.values.scalars import TracedScalar, as_scalar
from atenforge.converters.frontends.eager.values.tensors import Traced
from atenforge.ops import UnsupportedError, aten


def from_outside(trace: Trace, tensor: torch.Tensor) -> torch.Tensor:
    """For what `torch.tensor` and `torch.from_numpy` have made without calling an op."""
    if type(tensor) is Traced:
        return tensor
    with trace.lowering("torch.tensor"):
        if tensor.is_meta:
            raise UnsupportedError("its values are lost on the meta device")
        variable = trace.stored.constant(tensor.clone())
        if not tensor.untyped_storage().resizable():  # The memory is an array's.
            original = tensor.clone()

            def require_unchanged() -> None:
                if not torch.allclose(tensor, original, 0, 0, equal_nan=True):
                    raise UnsupportedError("the array is written to later, which in eager changes the tensor too")

            trace.final_checks.append((trace.stack.origin("torch.from_numpy"), require_unchanged))
        return Traced.of(trace, variable, tensor.device)


@overrides(torch.tensor)
def tensor(trace: Trace, data: Any, dtype: torch.dtype | None = None, device: Any = None, **options: Any) -> Any:
    if isinstance(data, torch.Tensor):
        return _marked(trace, data.detach().to(device or data.device, dtype or data.dtype, copy=True), options)
    leaves = list(_leaves(data))
    if not any(isinstance(x, TracedScalar | torch.Tensor) or is_open_list(x) for x in leaves):
        is_for_meta = device is not None and torch.device(device).type == "meta"
        return torch.tensor(data, dtype=dtype).to(device) if is_for_meta else NotImplemented
    dtype = dtype or functools.reduce(torch.promote_types, map(_default_dtype, leaves))
    with torch.no_grad():
        return _marked(trace, _stacked(trace, data, dtype).to(device or "cpu"), options)


def _marked(trace: Trace, x: torch.Tensor, options: dict[str, Any]) -> torch.Tensor:
    return x.requires_grad_() if trace.plan.takes_gradients and options.get("requires_grad") else x


@overrides(torch.as_tensor, torch.asarray)
def as_tensor(trace: Trace, data: Any, dtype: torch.dtype | None = None, device: Any = None, **options: Any) -> Any:
    if isinstance(data, torch.Tensor):
        return _marked(
            trace, data.to(device or data.device, dtype or data.dtype, copy=bool(options.get("copy"))), options
        )
    return tensor(trace, data, dtype, device, **options)


@method("new_tensor")
def _new_tensor(trace: Trace, x: torch.Tensor, data: Any, dtype: Any = None, device: Any = None, **options: Any) -> Any:
    if not _is_traced(data):
        return NotImplemented
    return torch.tensor(data, dtype=dtype or x.dtype, device=device or x.device, **options)


@method("new")
def new(trace: Trace, x: torch.Tensor, *args: Any, **options: Any) -> Any:
    """The old constructor, which takes either sizes or one list of values."""
    if options or not _is_traced(args) or isinstance(args[0], torch.Tensor):
        return NotImplemented
    if isinstance(args[0], torch.Size | int):
        return x.new_empty(args[0] if isinstance(args[0], torch.Size) else args)
    return tensor(trace, args[0], x.dtype, x.device)


@overrides(torch.linspace)
def _linspace(trace: Trace, start: Any, end: Any, steps: Any, **options: Any) -> Any:
    return _spaced(trace, aten.linspace, (start, end, steps), options)


@overrides(torch.logspace)
def _logspace(trace: Trace, start: Any, end: Any, steps: Any, base: float = 10.0, **options: Any) -> Any:
    return _spaced(trace, aten.logspace, (start, end, steps, base), options)


def _spaced(trace: Trace, op: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not _is_traced(args) or options.get("out") is not None:
        return NotImplemented
    start, end, steps = map(trace.number, args[:3])
    device = torch.device(options.get("device") or torch.get_default_device())
    spaced = call(trace, op.default, start, end, steps, *args[3:], dtype=options.get("dtype"), device=device)
    return _marked(trace, spaced, options)


def _triangle(op: Any) -> Any:
    def indices(trace: Trace, row: Any, col: Any, offset: Any = 0, **options: Any) -> Any:
        if not _is_traced((row, col, offset)):
            return NotImplemented
        device = torch.device(options.get("device") or torch.get_default_device())
        sizes = map(trace.number, (row, col, offset))
        return call(trace, op, *sizes, dtype=options.get("dtype") or torch.int64, device=device)

    return indices


overrides(torch.tril_indices)(_triangle(aten.tril_indices.default))
overrides(torch.triu_indices)(_triangle(aten.triu_indices.default))


def _is_traced(data: Any) -> bool:
    return any(isinstance(x, TracedScalar | torch.Tensor) or is_open_list(x) for x in _leaves(data))


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, list | tuple) and not is_open_list(data):
        for item in data:
            yield from _leaves(item)
    else:
        yield data if isinstance(data, torch.Tensor) else as_scalar(data)


def _default_dtype(value: Any) -> torch.dtype:
    if isinstance(value, torch.Tensor):
        return value.dtype
    if is_open_list(value):
        whole = value.packed()
        is_python_float = whole.of_scalars and whole.flat.is_floating
        return torch.get_default_dtype() if is_python_float else whole.flat.dtype
    if isinstance(value, int):
        return torch.bool if isinstance(value, bool) else torch.int64
    return torch.get_default_dtype().to_complex() if isinstance(value, complex) else torch.get_default_dtype()


def stacked_items(items: Any) -> torch.Tensor:
    """The items of a list that holds a Run, as the rows of a tensor. There may be none."""
    trace, whole = items.trace, items.packed()
    trace.lost_values = True
    with trace.lowering("a list"):
        rows = whole.stacked()
        stacked: torch.Tensor = trace.outward(Variable(rows, trace.layouts.contiguous(rows)))
        return stacked


def _stacked(trace: Trace, data: Any, dtype: torch.dtype) -> torch.Tensor:
    if is_open_list(data):
        return stacked_items(data).to(dtype)
    if isinstance(data, torch.Tensor):
        return data.reshape(()).to(dtype)
    if not _is_traced(data):
        return torch.tensor(data, dtype=dtype)
    if isinstance(data, list | tuple):
        return torch.stack([_stacked(trace, item, dtype) for item in data])
    scalar: torch.Tensor = call(trace, aten.scalar_tensor.default, data, dtype=dtype)
    return scalar
