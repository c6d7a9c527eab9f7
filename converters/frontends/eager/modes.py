"""The two torch modes through which a running model's calls reach the trace."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from atenforge.converters.engine.torch_internals import (
    SYMBOLIC_TYPES,
    FakeTensor,
    HigherOrderOperator,
    OpOverload,
    composite,
    pytree,
    schema,
)
from atenforge.converters.frontends.eager import calls, internals, overrides
from atenforge.converters.frontends.eager.gradients import (  # noqa: F401  Some only define ops.
    composites,
    definitions,
    formulas,
    layers,
    ops,
    products,
    recurrent,
    triggers,
)
from atenforge.converters.frontends.eager.overrides import construction, higher_order, layout
from atenforge.converters.frontends.eager.overrides.failures import call_override
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import as_scalar, forced
from atenforge.converters.frontends.eager.values.tensors import Traced
from atenforge.ops import aten

# What torch's C++ code asks of a traced tensor. Where it wants plain numbers, it has to force them.
_QUERIES: dict[str, Callable[..., Any]] = {
    "aten::dim": lambda trace, x: len(trace.shape(x)),
    "aten::sym_size": lambda trace, x, *dim: trace.shape(x)[dim[0]] if dim else trace.shape(x),
    "aten::size": lambda trace, x, *dim: forced(trace.shape(x)[dim[0]]) if dim else [*map(forced, trace.shape(x))],
    "aten::sym_numel": lambda trace, x: math.prod(trace.shape(x)),
    "aten::numel": lambda trace, x: forced(math.prod(trace.shape(x))),
    "aten::sym_stride": layout.strides_for_torch,
    "aten::stride": lambda trace, x: [*map(forced, layout.strides_for_torch(trace, x))],
    "aten::sym_storage_offset": lambda trace, x: 0,
    "aten::storage_offset": lambda trace, x: 0,
    "aten::is_contiguous": layout.is_contiguous,
    "aten::sym_is_contiguous": layout.is_contiguous,
    "aten::is_strides_like_format": lambda trace, x, memory_format: False,
    "aten::is_non_overlapping_and_dense": layout.is_contiguous,
    "aten::lift_fresh": construction.from_outside,
    "aten::lift_fresh_copy": construction.from_outside,
    **ops.QUERIES,
}
# A wrapper of `torch.func`'s has symbolic sizes of its own, and is asked only where those won't do.
_OF_WRAPPERS: dict[OpOverload, Callable[..., Any]] = {
    aten.size.default: lambda x: [*map(forced, x.shape)],
    aten.numel.default: lambda x: forced(math.prod(x.shape)),
}


class _Dispatch(internals.DispatchMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    def __torch_dispatch__(self, op: OpOverload, types: Sequence[type], args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if tuple(types) == (torch.Tensor,) and (query := _OF_WRAPPERS.get(op)):
            return query(*args)
        if any(kind not in (Traced, FakeTensor) for kind in types):
            return self._on_another_subclass(op, args, kwargs)
        if query := _QUERIES.get(schema(op).name):
            return query(self._trace, *args, **kwargs)
        if op.namespace == "profiler":
            return op(*args, **kwargs)
        if self._trace.memory.is_branching:
            triggers.notice_in_branch(self._trace, op, args, kwargs)
        if self._trace.plan.takes_gradients or internals.is_in_transform():
            op = ops.SUBSTITUTES.get(op, op)
        devices = internals.autocast_devices(in_dispatch=True)
        return calls.dispatch(self._trace, op, args, kwargs, devices, self._open)

    def _on_another_subclass(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        """It turns a call into calls on the tensors that it holds. In eager, it is not asked about a composite op."""
        definition = composite(op)
        is_nested = any(isinstance(x, torch.Tensor) and x.is_nested for x in pytree.tree_leaves((args, kwargs)))
        if definition is None or is_nested or schema(op).name in _QUERIES:
            return NotImplemented
        return self._open(lambda: definition(*args, **kwargs))

    def _open(self, definition: Callable[[], Any]) -> Any:
        with self:
            return definition()


class _Functions(TorchFunctionMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in triggers.FUNCTIONS:
            triggers.notice(self._trace, function, args, kwargs)
        if types and all(map(_only_keeps_its_class, types)):
            with internals.without_subclasses():
                return self.__torch_function__(function, (), args, kwargs)
        override = overrides.TABLE.get(function)
        if override is not None and _has_another_subclass((*args, *kwargs.values())):
            override = overrides.ON_SUBCLASSES.get(function)
        if override is None and isinstance(function, HigherOrderOperator):
            self._trace.uses_higher_order_ops = True
            override = higher_order.handler(function.name())
        if override is not None and not self._trace.is_transformed:
            with self:
                result = call_override(self._trace, override, function, args, kwargs)
            if result is not NotImplemented:
                return result
        if self._trace.plan.takes_gradients and composites.may_stay_whole(self._trace, function, (args, kwargs)):
            with internals.without_autograd():
                return function(*args, **kwargs)
        result = function(*args, **kwargs)
        return as_scalar(result) if type(result) in SYMBOLIC_TYPES else result


def _has_another_subclass(values: Sequence[Any]) -> bool:
    """An override would take such a tensor for a stored one, and go round its own `__torch_dispatch__`."""
    inherited = torch.Tensor.__torch_dispatch__
    for x in values:
        kind = type(x)
        if kind is list or kind is tuple:
            if _has_another_subclass(x):
                return True
        elif kind not in (Traced, FakeTensor) and getattr(kind, "__torch_dispatch__", inherited) is not inherited:
            return True
    return False


def _only_keeps_its_class(kind: Any) -> bool:
    """A subclass with torch's own `__torch_function__`, which would make each result a plain tensor of that class."""
    inherited = getattr(kind.__torch_function__, "__func__", None) is torch.Tensor.__torch_function__.__func__  # type: ignore[attr-defined]
    return inherited and kind is not torch.Tensor


@contextlib.contextmanager
def _autograd_if_needed(trace: Trace) -> Iterator[None]:
    if trace.plan.takes_gradients:
        with (
            torch.enable_grad(),
            composites.registered(),
            internals.replaying_views(),
            internals.optimizers_as_in_eager(),
            internals.without_legacy_vmap(),
        ):
            yield
    else:
        with torch.no_grad(), internals.without_autograd():
            yield


@contextlib.contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    # A cast that autocast has cached in one side of a branch would be used in the other.
    was_caching = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        with internals.exporting(), _autograd_if_needed(trace), _Functions(trace), _Dispatch(trace):
            yield
    finally:
        torch.set_autocast_cache_enabled(was_caching)
        torch.clear_autocast_cache()
