"""Reads integer tensors back as formulas: sizes, and positions such as `arange(n)[:, None] + past`."""

from __future__ import annotations

import dataclasses
import math
import operator

import torch

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.sizes import Atom, Dim, Sym, same
from atenforge.ops.core.tensor import Tensor
from atenforge.ops.runtimes.recognition.reading import RESHAPING, arguments, attribute, made_by, scalar, source

_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}


@dataclasses.dataclass(frozen=True)
class Positions:
    """Each element is `start`, plus its index along each of some axes times that axis's step."""

    start: Dim
    steps: dict[int, int]  # These two are by axis, counted from the end.
    lengths: dict[int, Dim]

    def plus(self, other: Positions, sign: int) -> Positions | None:
        if self.steps.keys() & other.steps.keys():
            return None
        steps = self.steps | {axis: sign * step for axis, step in other.steps.items()}
        return Positions(self.start + sign * other.start, steps, self.lengths | other.lengths)


class Formulas:
    """They hold in every run where `positive` is not 0."""

    def __init__(self, g: Builder, positive: Dim = 1) -> None:
        self._g, self._positive = g, positive
        self._sizes: dict[Tensor, Dim] = {}

    def size(self, x: Tensor) -> Dim:
        """The only element of `x`. One that has no formula is an unknown, and the same one each time."""
        if x not in self._sizes:
            found = self._formula(x)
            self._sizes[x] = self._g.sizes.new(Atom("value", (x,), -math.inf, math.inf)) if found is None else found
        return self._sizes[x]

    def vector(self, x: Tensor) -> list[Dim] | None:
        if x.constant is not None:
            return list(x.constant.flatten().tolist())
        if same(x.numel, 1):
            return [self.size(x)]
        parts = [self.vector(part) for part in made_by(x, "Concat")]
        return None if not parts or None in parts else [size for part in parts for size in part or ()]

    def positions(self, x: Tensor) -> Positions | None:
        if x.dtype != torch.int64:
            return None
        if same(x.numel, 1):
            return Positions(self.size(x), {}, {})
        if x.constant is not None:
            return _progression(x, x.constant)
        if (limits := made_by(x, "Range")) and scalar(limits[2]) == 1:
            start = self.size(limits[0])
            return Positions(start, {-1: 1}, {-1: self.size(limits[1]) - start})
        if x.node and (pair := made_by(x, "Add", "Sub")):
            a, b = map(self.positions, pair)
            return a and b and a.plus(b, 1 if x.node.op == "Add" else -1)
        if (earlier := source(x, *RESHAPING)) is not None and (found := self.positions(earlier)):
            return _reshaped(found, earlier, x)
        if (earlier := source(x, "Expand")) is not None and (found := self.positions(earlier)):
            return found if all(same(earlier.shape[axis], x.shape[axis]) for axis in found.steps) else None
        return None

    def _formula(self, x: Tensor) -> Dim | None:
        if x.constant is not None:
            return int(x.constant.item())
        if x.node is None or x.dtype != torch.int64:
            return None
        op, operands = x.node.op, arguments(x.node)
        if op == "Shape":
            return operands[0].shape[attribute(x, "start")]
        if op in RESHAPING:
            return self.size(operands[0])
        if op in _ARITHMETIC:
            result: Dim = _ARITHMETIC[op](*map(self.size, operands))
            return result
        if op == "Where" and scalar(operands[1]) == 0 and self._is_zero_only_with(operands[0], operands[2]):
            return self.size(operands[2])
        return None

    def _is_zero_only_with(self, condition: Tensor, x: Tensor) -> bool:
        """Whether the condition is `m == 0` for an `m` that is 0 just when `x` is, as in `0 if empty else length`."""
        pair = made_by(condition, "Equal")
        if not pair or scalar(pair[1]) != 0 or pair[0].dtype != torch.int64:
            return False
        tested, size = self.size(pair[0]), self.size(x)
        if not isinstance(tested, Sym):
            return False
        coefficient = next(iter(tested.terms.values()))
        return same(tested, coefficient * size) or same(tested, coefficient * size * self._positive)


def _long_axes(x: Tensor) -> list[int]:
    return [axis for axis in range(-x.rank, 0) if not same(x.shape[axis], 1)]


def _progression(x: Tensor, value: torch.Tensor) -> Positions | None:
    axes, elements = _long_axes(x), value.flatten()
    if len(axes) != 1 or x.is_empty or not bool((elements.diff() == 1).all()):
        return None
    return Positions(int(elements[0]), {axes[0]: 1}, {axes[0]: len(elements)})


def _reshaped(found: Positions, before: Tensor, after: Tensor) -> Positions | None:
    """Only axes of size 1 may come and go."""
    old, new = _long_axes(before), _long_axes(after)
    if len(old) != len(new) or not all(same(before.shape[a], after.shape[b]) for a, b in zip(old, new, strict=True)):
        return None
    moved = dict(zip(old, new, strict=True))
    if not found.steps.keys() <= moved.keys():
        return None
    steps = {moved[axis]: step for axis, step in found.steps.items()}
    return Positions(found.start, steps, {moved[axis]: length for axis, length in found.lengths.items()})
