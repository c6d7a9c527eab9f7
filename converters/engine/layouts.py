"""Gives each tensor the strides that it has in PyTorch, by making every call on tensors without data too.

Strides decide whether `reshape`, `contiguous` or `to` made a copy, which matters once the program writes to a tensor.
Where they can't be told, `Variable.example` stays None, and a write that depends on them refuses the model.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine import aliasing, schemas
from atenforge.converters.engine.torch_internals import OpOverload
from atenforge.converters.engine.variables import Variable, map_nested
from atenforge.ops import Dim, Number, Sym, Tensor
from atenforge.ops.core.sizes import Atom

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "//": lambda a, b: a // (b or 1),
    "%": lambda a, b: a % (b or 1),
    "min": min,
    "max": max,
    "broadcast": max,
}


class Layouts:
    def __init__(self, *, enabled: bool) -> None:
        self.enabled = enabled
        self._hints: dict[Atom, int] = {}

    def hint(self, size: Dim) -> int:
        """What a size is for the example inputs. 2 stands in for one that depends on data."""
        if isinstance(size, int):
            return size
        atoms = size.sizes.atoms
        return sum(c * math.prod(self._atom_hint(atoms[i]) for i in product) for product, c in size.terms.items())

    def of_input(self, x: Tensor, example: torch.Tensor) -> torch.Tensor:
        """A dynamic axis gets two elements at least, since with fewer every order of axes is contiguous."""
        pairs = zip(x.shape, example.shape, strict=True)
        self._learn(x, [max(n, 2) if isinstance(size, Sym) else n for size, n in pairs])
        sizes = [*map(self.hint, x.shape)]
        return example if sizes == list(example.shape) else torch.empty(sizes, dtype=x.dtype, device="meta")

    def suggest(self, atom: Atom, example: int) -> None:
        """For a number that is read from a tensor."""
        if atom.kind == "value":
            self._hints.setdefault(atom, example)

    def observe(self, x: Tensor, sizes: Sequence[int]) -> None:
        """Takes the sizes that a real run gave a tensor in place of any that were guessed."""
        for size, n in zip(x.shape, sizes, strict=True):
            if isinstance(size, Sym) and size.atom:
                self._hints[size.atom] = n

    def contiguous(self, x: Tensor) -> torch.Tensor | None:
        sizes = [max(self.hint(size), 0) for size in x.shape]
        return self._checked(x, torch.empty(sizes, dtype=x.dtype, device="meta")) if self.enabled else None

    def predict(self, op: OpOverload, bound: Mapping[str, Any]) -> Any:
        """The result without data, or None."""
        return self._run(op, bound, operator.attrgetter("example")) if self.enabled else None

    def predict_types(self, op: OpOverload, bound: Mapping[str, Any]) -> Any:
        """As `predict`, where the strides of the result don't matter."""

        def dense(x: Variable) -> torch.Tensor:
            return torch.empty([*map(self.hint, x.cell.value.shape)], dtype=x.cell.value.dtype, device="meta")

        return self._run(op, bound, dense)

    def attach(self, result: Any, example: Any) -> None:
        if isinstance(result, Variable):
            result.example = self._checked(result.cell.value, example) if isinstance(example, torch.Tensor) else None
        elif isinstance(result, list) and isinstance(example, list | tuple) and len(result) == len(example):
            for pair in zip(result, example, strict=True):
                self.attach(*pair)

    def _run(self, op: OpOverload, bound: Mapping[str, Any], example_of: Callable[[Variable], Any]) -> Any:
        def stand_in(x: Any) -> Any:
            if isinstance(x, Variable):
                return aliasing.hollow(example_of(x))
            if isinstance(x, Sym):
                return 0 if op is torch.ops.aten.select.int else self.hint(x)
            return torch.ones((), dtype=x.value.dtype).item() if isinstance(x, Number) else x

        try:
            arguments = {name: "meta" if name == "device" else map_nested(stand_in, x) for name, x in bound.items()}
            args, kwargs = schemas.split(op, arguments)
            # Without a tensor or a device to go by, it would run for real.
            return op(*args, **kwargs) if any(map(_is_meta, arguments.values())) else None
        except Exception:  # An argument has no example, or the op needs data or has no meta kernel.
            return None

    def _checked(self, x: Tensor, example: torch.Tensor) -> torch.Tensor | None:
        """None if the example is no guide to other sizes."""
        if x.rank != example.ndim:
            return None
        self._learn(x, example.shape)
        pairs = zip(x.shape, example.shape, strict=True)
        return example if all(n == size if isinstance(size, int) else n >= 2 for size, n in pairs) else None

    def _learn(self, x: Tensor, sizes: Sequence[int]) -> None:
        for size, n in zip(x.shape, sizes, strict=True):
            if isinstance(size, Sym) and size.atom and size.atom.kind not in _OPERATIONS:
                self._hints.setdefault(size.atom, n)

    def _atom_hint(self, atom: Atom) -> int:
        if atom.kind in _OPERATIONS and atom not in self._hints:
            self._hints[atom] = _OPERATIONS[atom.kind](*map(self.hint, atom.operands))
        return self._hints.get(atom, 2)


def _is_meta(argument: Any) -> bool:
    if isinstance(argument, list):
        return any(map(_is_meta, argument))
    return isinstance(argument, torch.Tensor) or (isinstance(argument, str) and argument == "meta")
