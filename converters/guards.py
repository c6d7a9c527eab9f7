"""A captured program holds only for sizes that take the same path through the model's Python code.

Where that code branched on a dynamic size, the ONNX model checks the condition, and fails rather than be wrong.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sympy

from atenforge.converters.errors import ExportError
from atenforge.converters.symbols import Symbols
from atenforge.converters.torch_internals import python_guards
from atenforge.ops import Like, Tensor
from atenforge.ops.core.tensor import Origin

_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def enforce(symbols: Symbols, examples: Sequence[Any], outputs: list[Tensor]) -> list[Tensor]:
    """`examples` are the program's fake inputs."""
    g = symbols.g
    g.origin = Origin()
    one = checked = g.tensor([1])
    for formula, place in python_guards(examples):
        condition = _condition(symbols, formula)
        if condition is None:
            raise ExportError(f"{place} branches on the sizes in a way that ONNX can't check ({formula}): fix them")
        checked = g.guard(checked, condition, f"These sizes take another path at {place} than the exported ones")
    if checked is one or not outputs:
        return outputs
    first = g.pack(outputs[0]) if outputs[0].is_complex else outputs[0]
    # A reshape to its own shape makes the first output wait for the checks, and moves no data.
    padded = g.op.Reshape(
        first, g.cat([g.vector(first.shape), checked], 0), allowzero=1, out=Like(first.dtype, [*first.shape, 1])
    )
    result = g.squeeze(padded, -1)
    return [g.unpack(result) if outputs[0].is_complex else result, *outputs[1:]]


def _condition(symbols: Symbols, formula: sympy.Basic) -> Any:
    if isinstance(formula, sympy.And | sympy.Or):
        parts = [_condition(symbols, part) for part in formula.args]
        if any(part is None for part in parts):
            return None
        return functools.reduce(operator.and_ if isinstance(formula, sympy.And) else operator.or_, parts)
    if not formula.is_Relational:
        return None
    left, right = symbols.scalar(formula.lhs), symbols.scalar(formula.rhs)
    return None if left is None or right is None else _RELATIONS[formula.rel_op](left, right)
