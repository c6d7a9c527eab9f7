"""`atenforge.lowers`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from atenforge.converters.engine.torch_internals import custom_op_overload, find_overload, schema
from atenforge.ops import Mutating, Tensor
from atenforge.ops.core import registry
from atenforge.ops.core.promotion import Promotion
from atenforge.ops.core.registry import Function


def lowers(*ops: Any, promotion: Promotion | None = None) -> Callable[[Function], Function]:
    """Adds a lowering of your own for these overloads, or replaces ours, for the rest of the process.

    An op is an overload (`torch.ops.aten.relu.default`), its name (`"aten::relu"`), an op that has only one
    overload, or what `torch.library.custom_op` returns. The function is written as `atenforge.ops.lowers` says.
    """
    registry.lowerings()  # Ours come first, so that they can be replaced.
    overloads = [*map(_overload, ops)]

    def register(body: Function) -> Function:
        function = registry.lowers(*overloads, promotion=promotion, replace=True)(body)
        if writing := [op for op in overloads if schema(op).is_mutable]:
            registry.lowers(*writing, replace=True)(_with_mutate(function))
        return function

    return register


def _with_mutate(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a lowering call `g.mutate(argument, value)` in place of returning a `Mutating`."""

    @functools.wraps(function)
    def lowering(g: Any, *args: Any, **kwargs: Any) -> Any:
        writes: dict[str, Tensor] = {}
        g.mutate = writes.__setitem__
        try:
            result = function(g, *args, **kwargs)
        finally:
            del g.mutate
        return Mutating(result, writes) if writes else result

    return lowering


def _overload(op: Any) -> Any:
    if isinstance(op, str):
        if (overload := find_overload(op)) is None:
            raise ValueError(f"torch has no overload {op}; a name is written as in aten::add.Tensor")
        return overload
    op = custom_op_overload(op)
    return op.default if hasattr(op, "overloads") and op.overloads() == ["default"] else op
