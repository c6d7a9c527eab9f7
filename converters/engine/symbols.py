"""Relates torch's symbolic sizes to the builder's."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch

from atenforge.converters.engine import scalars
from atenforge.converters.engine.checks import Checks
from atenforge.converters.engine.stand_ins import stand_in
from atenforge.converters.engine.torch_internals import expression
from atenforge.ops import Builder, Dim, Scalar, Sym, Tensor, UnsupportedError
from atenforge.ops.core.dtypes import describe
from atenforge.ops.core.numbers import sources_of

# By the names of torch's sympy functions.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), operator.pow),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("FloorToInt", "floor"), math.floor),
    **dict.fromkeys(("CeilToInt", "ceiling"), math.ceil),
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Not": operator.not_,
    "Abs": operator.abs,
    "BitwiseFn_bitwise_and": operator.and_,
    "BitwiseFn_bitwise_or": operator.or_,
    "RoundDecimal": round,
    "OpaqueUnaryFn_sqrt": math.sqrt,
    "RoundToInt": round,
    "ToFloat": float,
    "TruncToInt": math.trunc,
}


class Symbols:
    def __init__(self, g: Builder, outer: Symbols | None = None) -> None:
        self.g = g
        self._sizes: dict[sympy.Expr, Dim] = dict(outer._sizes) if outer else {}
        self._operations: dict[str, Callable[..., Any]] = {
            "Add": lambda *terms: sum(terms),
            "Mul": lambda *factors: math.prod(factors),
            "And": lambda *conditions: functools.reduce(operator.and_, conditions),
            "Or": lambda *conditions: functools.reduce(operator.or_, conditions),
            "Max": lambda *values: functools.reduce(lambda a, b: scalars.apply(g, max, [a, b]), values),
            "Min": lambda *values: functools.reduce(lambda a, b: scalars.apply(g, min, [a, b]), values),
            **{name: lambda *args, f=function: scalars.apply(g, f, args) for name, function in _FUNCTIONS.items()},
        }

    def bind(self, formula: sympy.Expr, size: Dim) -> None:
        self._sizes.setdefault(formula, size)

    def bind_input(self, formula: sympy.Expr, size: Dim, checks: Checks) -> None:
        """As `bind`, where the formula may be that of a derived dim, such as 2 * s + 1, whose root no input has."""
        self.bind(formula, size)
        offset, product = formula.as_coeff_Add()
        scale, root = product.as_coeff_Mul()
        if root.is_Symbol and root != formula and scale.is_Integer:
            self.bind(root, (size - int(offset)) // int(scale))
            message = f"The program was captured for {' and '.join(sources_of(size))} of the form {formula}"
            checks.require((size - int(offset)) % int(scale) == 0, message)

    def size(self, size: int | torch.SymInt) -> Dim | None:
        """None if it depends on a symbol that has not been seen."""
        value = size if isinstance(size, int) else self.scalar(expression(size))
        return value if isinstance(value, int | Sym) else None

    def scalar(self, formula: sympy.Expr) -> Scalar | None:
        if formula in (sympy.true, sympy.false):
            return bool(formula)
        if formula.is_Number:
            return int(formula) if formula.is_Integer else float(formula)
        if formula in self._sizes:
            return self._sizes[formula]
        operation = self._operations.get(type(formula).__name__)
        operands = [self.scalar(operand) for operand in formula.args]
        if operation is None or any(operand is None for operand in operands):
            return None
        result: Scalar = operation(*operands)
        if isinstance(result, Sym):
            self._sizes[formula] = result
        return result

    def reconcile(self, value: Tensor, example: torch.Tensor, checks: Checks, name: str) -> None:
        """Checks a result's type against torch's, and takes from it the sizes that the lowering left open.

        torch works out a size such as min(n, 2) as if every dim were 2 or more, and the model's Python code may have
        read it. So where ours may differ, the file checks that it does not.
        """
        theirs = [self.size(size) for size in example.shape]
        clash = any(
            isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(value.shape, theirs, strict=False)
        )
        if value.dtype != example.dtype or value.rank != len(theirs) or clash:
            raise UnsupportedError(f"the lowering gives {value}, but torch.export recorded {describe(example)}")
        shape = list(value.shape)
        for position, (ours, known) in enumerate(zip(value.shape, theirs, strict=True)):
            if known is None:
                self.bind(expression(example.shape[position]), ours)
            elif isinstance(ours, Sym) and ours is not known:
                is_open = ours.atom is not None and ours.atom.kind == "dim"
                if not is_open and (isinstance(known, int) or _is_clamped(ours)):
                    assumed = f"dim {position} of {name} is {example.shape[position]}"
                    checks.require(ours == known, f"The program was captured for sizes at which {assumed}")
                if is_open or isinstance(known, int):
                    shape[position] = known
        for tensor in (value, *(value.parts or ())):
            tensor.shape = tuple(shape)

    def stand_in(self, example: Any) -> Any:
        """A value of the right type with nothing behind it, to carry on with after a call that failed."""
        if isinstance(example, torch.Tensor):
            return stand_in(self.g, example.dtype, [self.size(size) for size in example.shape])
        kinds = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}
        return self.g.item(stand_in(self.g, kinds[type(example)], ())) if type(example) in kinds else example


def _is_clamped(size: Dim) -> bool:
    atoms = [size.sizes.atoms[i] for product in size.terms for i in product] if isinstance(size, Sym) else []
    return any(
        atom.kind in ("min", "max") or (atom.kind in ("//", "%") and any(map(_is_clamped, atom.operands)))
        for atom in atoms
    )
