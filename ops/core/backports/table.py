"""The table of backports, and the refusal of a node that has none."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import onnx.defs

from atenforge.ops.core.backports.spelling import respell
from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.rewrites import Function
from atenforge.ops.core.targets import NATIVE_OPSET, attribute_names
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

_BACKPORTS: dict[str, tuple[int, Callable[..., Any]]] = {}


def before(opset: int, op: str) -> Callable[[Function], Function]:
    """Registers `function(g, outs, *inputs, **attributes)` for targets below `opset`. None keeps the node."""

    def register(function: Function) -> Function:
        _BACKPORTS[op] = (opset, function)
        return function

    return register


def backport(
    g: Builder, op: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any], outs: Sequence[Like]
) -> Sequence[Tensor] | None:
    """The node's results by other nodes, or None if the target's opset can say it."""
    if g.opset >= NATIVE_OPSET:
        return None
    since, function = _BACKPORTS.get(op, (0, None))
    if function and g.opset < since and (result := function(g, outs, *inputs, **attributes)) is not None:
        return (result,) if isinstance(result, Tensor) else result
    g.target.signature(op)  # Raises if the opset lacks the op.
    inputs, attributes = respell(op, inputs, attributes, g.opset)
    if unknown := attributes.keys() - attribute_names(op, g.opset):
        raise UnsupportedError(f"ONNX's {op} has no `{min(unknown)}` at opset {g.opset}")
    if len(inputs) > _most_inputs(op, g.opset):
        raise UnsupportedError(f"ONNX's {op} takes at most {_most_inputs(op, g.opset)} inputs at opset {g.opset}")
    return None


@functools.cache
def _most_inputs(op: str, opset: int) -> int:
    return int(onnx.defs.get_schema(op, opset).max_input)
