"""Gives composite ops other definitions than those in C++, many of which need plain sizes or strides.

Autograd has no formula for a composite op. It records the ops that the definition calls, before a dispatch mode sees
any. While a model that takes gradients runs, ours are registered in the place of torch's, so they serve
the calls that autograd's own formulas make too. Each returns NotImplemented to leave a call to torch's.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar

from atenforge.converters.engine import aliasing
from atenforge.converters.engine.torch_internals import OpOverload, composite, schema
from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.trace import Trace, current
from atenforge.converters.frontends.eager.values.tensors import is_recorded
from atenforge.ops import aten
from atenforge.ops.core.registry import lowerings

Definition = TypeVar("Definition", bound=Callable[..., Any])

_DEFINITIONS: dict[OpOverload, Callable[..., Any]] = {}
_IN_TRANSFORMS: dict[OpOverload, Callable[..., Any]] = {}


def defines(*ops: OpOverload) -> Callable[[Definition], Definition]:
    def register(definition: Definition) -> Definition:
        _DEFINITIONS.update(dict.fromkeys(ops, definition))
        return definition

    return register


def defines_in_transforms(op: OpOverload) -> Callable[[Definition], Definition]:
    """For an op that is no composite, and whose rule for `vmap` needs plain sizes. It must serve every call."""
    return lambda definition: _IN_TRANSFORMS.setdefault(op, definition)  # type: ignore[return-value]


def registered() -> contextlib.AbstractContextManager[None]:
    kernels = {op: functools.partial(_kernel, op) for op in _DEFINITIONS}
    return internals.with_kernels(before_autograd=kernels, before_transforms=kernels | _IN_TRANSFORMS)


def may_stay_whole(trace: Trace, function: Any, arguments: Any) -> bool:
    """Whether a call is of a composite op that autograd need not see, such as one of a frozen layer."""
    is_torchs = isinstance(function, types.BuiltinFunctionType | types.FunctionType)
    return is_torchs and _is_pure_composite(function.__name__) and not (trace.is_transformed or is_recorded(arguments))


@functools.cache
def _is_pure_composite(name: str) -> bool:
    packet: Any = getattr(aten, name, None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if hasattr(packet, "overloads") else []
    lowered = [op for op in overloads if op.name() in lowerings() and composite(op)]
    return bool(lowered) and not any(aliasing.aliased_parameter(op) or schema(op).is_mutable for op in lowered)


def _kernel(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    trace = current()  # None for the engine's own calls, and for those of other threads.
    result = NotImplemented if trace is None else _DEFINITIONS[op](trace, *args, **kwargs)
    return internals.as_torch_defines(op, *args, **kwargs) if result is NotImplemented else result
