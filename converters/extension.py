"""`atenforge.lowers`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from atenforge.converters.torch_internals import custom_op_overload, find_overload
from atenforge.ops.core import registry
from atenforge.ops.core.promotion import Promotion
from atenforge.ops.core.registry import Function


def lowers(*ops: Any, promotion: Promotion | None = None) -> Callable[[Function], Function]:
    """Adds a lowering of your own for these overloads, or replaces ours, for the rest of the process.

    An op is an overload (`torch.ops.aten.relu.default`), its name (`"aten::relu"`), an op that has only one
    overload, or what `torch.library.custom_op` returns. The function is written as `atenforge.ops.lowers` says.
    """
    registry.lowerings()  # Ours come first, so that they can be replaced.
    return registry.lowers(*map(_overload, ops), promotion=promotion, replace=True)


def _overload(op: Any) -> Any:
    if isinstance(op, str):
        if find_overload(op) is None:
            raise ValueError(f"torch has no overload {op}; a name is written as in aten::add.Tensor")
        return op
    op = custom_op_overload(op)
    return op.default if hasattr(op, "overloads") and op.overloads() == ["default"] else op
