"""Relates torch's symbolic sizes to the builder's."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import sympy
import torch

from atenforge.converters.torch_internals import expression
from atenforge.ops import Builder, Dim, Like, Sym, Tensor, UnsupportedError, same
from atenforge.ops.core.dtypes import describe


class Symbols:
    def __init__(self, g: Builder, outer: Symbols | None = None) -> None:
        self.g = g
        self._sizes: dict[sympy.Expr, Dim] = dict(outer._sizes) if outer else {}
        self._operations: dict[str, Callable[..., Dim]] = {
            "Add": lambda *terms: sum(terms),
            "Mul": lambda *factors: math.prod(factors),
            "Pow": pow,
            "PowByNatural": pow,
            "FloorDiv": g.sizes.floordiv,
            "CleanDiv": g.sizes.floordiv,
            "Mod": g.sizes.mod,
            "PythonMod": g.sizes.mod,
            "Max": lambda *sizes: functools.reduce(g.sizes.max, sizes),
            "Min": lambda *sizes: functools.reduce(g.sizes.min, sizes),
        }

    def bind(self, formula: sympy.Expr, size: Dim) -> None:
        self._sizes.setdefault(formula, size)

    def size(self, size: int | torch.SymInt) -> Dim | None:
        """None if it depends on a symbol that has not been seen."""
        return size if isinstance(size, int) else self._translate(expression(size))

    def _translate(self, formula: sympy.Expr) -> Dim | None:
        if formula.is_Integer:
            return int(formula)
        if formula not in self._sizes:
            operation = self._operations.get(type(formula).__name__)
            operands = [self._translate(operand) for operand in formula.args]
            if operation is None or any(operand is None for operand in operands):
                return None
            result = operation(*operands)
            if not isinstance(result, int | Sym):
                return None
            self._sizes[formula] = result
        return self._sizes[formula]

    def reconcile(self, value: Tensor, example: torch.Tensor) -> None:
        """Checks a result's type against torch's, and takes from it the sizes that the lowering left open.

        The lowering's own formulas stay: torch's hold only for sizes of two or more.
        """
        theirs = [self.size(size) for size in example.shape]
        clash = any(
            isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(value.shape, theirs, strict=False)
        )
        if value.dtype != example.dtype or value.rank != len(theirs) or clash:
            raise UnsupportedError(f"the lowering gives {value}, but PyTorch {describe(example)}")
        shape = list(value.shape)
        for position, (ours, known) in enumerate(zip(value.shape, theirs, strict=True)):
            if known is None:
                self.bind(expression(example.shape[position]), ours)
            elif isinstance(ours, Sym) and ours is not known:
                if same(known, 1) or (ours.atom and ours.atom.kind == "dim"):
                    shape[position] = known
                elif isinstance(known, int):
                    ours.assumed = known
        for tensor in (value, *(value.parts or ())):
            tensor.shape = tuple(shape)

    def stand_in(self, example: Any) -> Any:
        """A value of the right type with nothing behind it, to carry on with after a call that failed."""
        if isinstance(example, torch.Tensor):
            dtype = example.dtype.to_real()
            part = self.g.value(Like(dtype, [self.size(size) for size in example.shape]))
            return self.g.complex(part, part) if example.is_complex() else part
        kinds = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}
        return self.g.item(self.g.value(Like(kinds[type(example)], ()))) if type(example) in kinds else example
