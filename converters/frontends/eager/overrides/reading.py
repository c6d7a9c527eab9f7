"""What Python reads from a tensor: its sizes, and its elements as numbers, lists and arrays."""

from __future__ import annotations

import dataclasses
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from atenforge.converters.engine.control.runs import Packed, Run
from atenforge.converters.frontends.eager import frames
from atenforge.converters.frontends.eager.calls import call, dispatch
from atenforge.converters.frontends.eager.overrides.table import attribute, method, overrides
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList
from atenforge.converters.frontends.eager.values.scalars import TracedScalar, compute, forced
from atenforge.converters.frontends.eager.values.sequences import Indexed
from atenforge.converters.frontends.eager.values.tensors import Traced
from atenforge.ops import Dim, Tensor, UnsupportedError, aten


def _of_traced(query: Callable[..., Any]) -> Callable[..., Any]:
    """A stored tensor knows its own sizes."""
    return lambda trace, x, *args, **kwargs: query(trace, x, *args, **kwargs) if type(x) is Traced else NotImplemented


def _size(trace: Trace, x: torch.Tensor, dim: int | None = None) -> Any:
    shape = trace.shape(x)
    if dim is None:
        return torch.Size(shape)
    if not -len(shape) <= dim < len(shape):
        raise IndexError(f"Dimension out of range: the tensor has {len(shape)}, but got {dim}")
    return shape[dim]


def _rank(trace: Trace, x: Traced) -> int:
    return x.variable.cell.value.rank


attribute("shape", _size)
attribute("ndim", _rank)
method("size", in_transforms=True)(_of_traced(_size))
method("dim", "ndimension", in_transforms=True)(_of_traced(_rank))
method("numel", "nelement", in_transforms=True)(_of_traced(lambda trace, x: math.prod(trace.shape(x))))


def rows(trace: Trace, x: torch.Tensor) -> Indexed:
    if x.ndim == 0:
        raise TypeError("a 0-d tensor has no length")
    return Indexed(x.shape[0], lambda index: call(trace, aten.select.int, x, 0, index))


@method("__len__")
@_of_traced
def _length(trace: Trace, x: torch.Tensor) -> int:
    return len(rows(trace, x))


@method("__iter__")
@_of_traced
def _iterate(trace: Trace, x: torch.Tensor) -> Iterator[torch.Tensor]:
    caller = sys._getframe(1)
    while caller.f_back and frames.is_ours(caller.f_code.co_filename):
        caller = caller.f_back
    return rows(trace, x).items(caller)


@method("item")
@overrides(aten.item.default, aten._local_scalar_dense.default, torch.ops.prims.item.default)
def item(trace: Trace, x: torch.Tensor) -> Any:
    return call(trace, aten.item.default, x)


@method("is_nonzero")
@overrides(torch.is_nonzero, aten.is_nonzero.default)
def is_nonzero(trace: Trace, x: torch.Tensor) -> Any:
    return call(trace, aten.is_nonzero.default, x)


method("__bool__")(lambda trace, x: forced(is_nonzero(trace, x)))
method("__int__")(lambda trace, x: forced(compute(int, item(trace, x))))
method("__float__")(lambda trace, x: float(item(trace, x)))
method("__complex__")(lambda trace, x: complex(item(trace, x)))
method("__index__")(lambda trace, x: operator.index(item(trace, x)))
method("__format__")(lambda trace, x, spec: format(item(trace, x), spec) if x.ndim == 0 else format(repr(x), spec))
method("__contains__")(lambda trace, x, element: bool((x == element).any()))


@method("equal")
@overrides(torch.equal, aten.equal.default)
def _equal(trace: Trace, input: torch.Tensor, other: torch.Tensor) -> Any:
    return call(trace, aten.equal.default, input, other)


@method("allclose")
@overrides(torch.allclose, aten.allclose.default)
def _allclose(trace: Trace, input: torch.Tensor, other: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    return call(trace, aten.allclose.default, input, other, *args, **kwargs)


@method("tolist")
def _to_list(trace: Trace, x: torch.Tensor) -> Any:
    if (fixed := trace.fixed_value(x)) is not None:
        with trace.paused():
            return fixed.tolist()
    if x.ndim == 0:
        return item(trace, x)
    if x.ndim > 2 or not isinstance(x.shape[0], TracedScalar):
        return [_to_list(trace, row) for row in x]
    widened = x if x.dtype == torch.bool or x.is_complex() else x.double() if x.is_floating_point() else x.long()
    with trace.lowering("Tensor.tolist"):
        trace.memory.require_fresh(variable := trace.used(widened))
        return _numbers(trace, variable.read())


def _numbers(trace: Trace, x: Tensor) -> list[Any]:
    """`tolist` of a vector or a matrix."""
    if x.rank == 2:
        return TracedList.of(trace, [_Rows(trace, x)])
    if isinstance(length := x.shape[0], int):
        return [trace.outward(x.g.item(x.g.select(x, 0, i))) for i in range(length)]
    return TracedList.of(trace, [Packed.of_rows(x, of_scalars=True)])


@dataclasses.dataclass(eq=False)
class _Rows(Run):
    trace: Trace
    matrix: Tensor

    @property
    def length(self) -> Dim:
        return self.matrix.shape[0]

    def item(self, index: Dim) -> list[Any]:
        return _numbers(self.trace, self.matrix.g.select(self.matrix, 0, index))

    def packed(self) -> Packed:
        raise UnsupportedError("a list of lists whose length is known only at run time can only be iterated or indexed")


@method("numpy")
def _numpy(trace: Trace, x: torch.Tensor, *, force: bool = False) -> np.ndarray:
    fixed = trace.fixed_value(x)
    if fixed is None:
        trace.refuse("Tensor.numpy", "the tensor depends on the inputs, and what NumPy does with it can't be traced")
    with trace.paused():
        original = fixed.numpy(force=True).copy()
    array = original.copy()

    def require_unchanged() -> None:
        if array.tobytes() != original.tobytes():
            raise UnsupportedError("the array is written to, which in eager changes the tensor too: copy it first")

    trace.final_checks.append((trace.stack.origin("Tensor.numpy"), require_unchanged))
    return array


@method("__array__")
def _array(trace: Trace, x: torch.Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.array(_numpy(trace, x), dtype)


def _refuse_memory(name: str) -> None:
    @method(name)
    @_of_traced
    def refuse(trace: Trace, x: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        trace.refuse(f"Tensor.{name}", "it reads a tensor's memory directly, which can't be traced")


for _name in ("data_ptr", "untyped_storage", "storage", "__dlpack__", "apply_", "map_", "map2_"):
    _refuse_memory(_name)


def _set_data(trace: Trace, x: torch.Tensor, value: torch.Tensor) -> None:
    variable, alias = trace.used(x), trace.used(value.detach())
    old, new = variable.cell.value, alias.cell.value
    if old.dtype != new.dtype or (type(x) is not Traced and not (new.is_static and old.shape == new.shape)):
        trace.refuse("Tensor.data", "it gives a tensor another dtype, or a stored one another shape")
    if type(x) is Traced:
        variable.become(alias)
    else:
        _data(trace, x).copy_(value.detach())


def _data(trace: Trace, x: torch.Tensor) -> Any:
    """Unlike `detach`, it hides a write from autograd's count of versions."""
    return dispatch(trace, aten.detach.default, [x], {}, ())


attribute("data", _data, _set_data)
method("__deepcopy__")(lambda trace, x, memo: x.detach().clone().requires_grad_(x.requires_grad))
