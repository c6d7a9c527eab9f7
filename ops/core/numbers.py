"""Python floats and bools that are known only at run time: `x.item()`, `1 / x.size(0)`, `n > 2`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import torch

from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.sizes import Assignment, Sym

if TYPE_CHECKING:
    from atenforge.ops.core.tensor import Tensor

Scalar: TypeAlias = "bool | int | float | complex | Sym | Number"


def _lifted(operation: Callable[[Any, Any], Any], *, swap: bool = False) -> Callable[[Number, Any], Any]:
    def method(self: Number, other: Any) -> Any:
        if not isinstance(other, SCALAR_TYPES):
            return NotImplemented
        g = self.value.g
        dtype = torch.promote_types(self.value.dtype, scalar_dtype(other))
        if operation not in (operator.and_, operator.or_, operator.xor):
            dtype = torch.promote_types(dtype, torch.float64)
        a, b = g.tensor(self, dtype), g.tensor(other, dtype)
        value = operation(b, a) if swap else operation(a, b)
        formula = (operation, other, self) if swap else (operation, self, other)
        return Number(value, [*self.sources(), *sources_of(other)], formula)

    return method


class Number:
    """A 0-d tensor that promotes, and does arithmetic, as a Python scalar does.

    `formula` is the Python function that gives it, followed by its arguments, where it comes from other scalars.
    """

    __slots__ = ("_sources", "formula", "value")

    def __init__(self, value: Tensor, sources: Sequence[str], formula: tuple[Any, ...] = ()) -> None:
        self.value, self._sources, self.formula = value, list(dict.fromkeys(sources)), formula

    def sources(self) -> list[str]:
        return self._sources

    def _refuse(self) -> NoReturn:
        raise NeedsFixedSizeError(self._sources)

    __bool__ = __float__ = __int__ = __complex__ = _refuse

    def __neg__(self) -> Number:
        return self * -1

    def __abs__(self) -> Number:
        return Number(abs(self.value), self._sources, (abs, self))

    __add__, __radd__ = _lifted(operator.add), _lifted(operator.add, swap=True)
    __sub__, __rsub__ = _lifted(operator.sub), _lifted(operator.sub, swap=True)
    __mul__, __rmul__ = _lifted(operator.mul), _lifted(operator.mul, swap=True)
    __truediv__, __rtruediv__ = _lifted(operator.truediv), _lifted(operator.truediv, swap=True)
    __floordiv__, __rfloordiv__ = _lifted(operator.floordiv), _lifted(operator.floordiv, swap=True)
    __mod__, __rmod__ = _lifted(operator.mod), _lifted(operator.mod, swap=True)
    __pow__, __rpow__ = _lifted(operator.pow), _lifted(operator.pow, swap=True)
    __and__ = __rand__ = _lifted(operator.and_)
    __or__ = __ror__ = _lifted(operator.or_)
    __xor__ = __rxor__ = _lifted(operator.xor)
    __lt__, __le__ = _lifted(operator.lt), _lifted(operator.le)
    __gt__, __ge__ = _lifted(operator.gt), _lifted(operator.ge)
    __eq__, __ne__ = _lifted(operator.eq), _lifted(operator.ne)
    __hash__ = object.__hash__


SCALAR_TYPES = (int, float, complex, Sym, Number)


def scalar_dtype(value: Scalar) -> torch.dtype:
    """The dtype that holds a scalar without loss."""
    if isinstance(value, Number):
        return value.value.dtype
    if isinstance(value, bool):
        return torch.bool
    if isinstance(value, int | Sym):
        return torch.int64
    return torch.float64 if isinstance(value, float) else torch.complex128


def value_at(scalar: Scalar, assignment: Assignment) -> Any:
    """What a scalar is in one run, or None if that depends on more than the assignment gives."""
    if isinstance(scalar, Number) and not scalar.formula:
        return None
    try:
        if isinstance(scalar, Number):
            function, *operands = scalar.formula
            values = [value_at(operand, assignment) for operand in operands]
            return None if None in values else function(*values)
        return scalar.at(dict(assignment)) if isinstance(scalar, Sym) else scalar
    except (KeyError, ArithmeticError):
        return None


def sources_of(value: Scalar) -> list[str]:
    return value.sources() if isinstance(value, Sym | Number) else []
