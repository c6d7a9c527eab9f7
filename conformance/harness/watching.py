"""The capture that `export` uses, with an ear at the engine: which ops a sample calls, and what becomes of each."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine import schemas
from atenforge.converters.engine.boundary import Converted, Naming
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.torch_internals import OpOverload
from atenforge.converters.engine.variables import map_nested
from atenforge.converters.frontends.eager.source import EagerSource
from atenforge.ops import Builder, Number, Sym
from atenforge.ops.core.targets import Target

_LARGEST_FED = 2**31

# An exported function calls this between two samples. It is an op so that it reaches the engine, in order.
_LIBRARY = torch.library.Library("atenforge_harness", "DEF")
_LIBRARY.define("end_of_sample() -> ()")
_LIBRARY.impl("end_of_sample", lambda: None, "CompositeExplicitAutograd")
END_OF_SAMPLE = torch.ops.atenforge_harness.end_of_sample.default


@dataclasses.dataclass
class Calls:
    """What an export asked of the engine, also if it then failed."""

    # By the position of the sample that called them, since one function may hold several.
    ops: dict[int, set[OpOverload]] = dataclasses.field(default_factory=lambda: collections.defaultdict(set))
    reached: set[str] = dataclasses.field(default_factory=set)  # The overloads whose lowerings have run.
    reached_for_compounds: set[str] = dataclasses.field(default_factory=set)
    draws: bool = False  # Whether a call takes random numbers.

    def overloads(self, position: int) -> list[str]:
        return sorted(map(str, self.ops[position]))


class _Watching(Interpreter):
    def __init__(self, g: Builder, calls: Calls, fixed_scalars: Collection[str] | None) -> None:
        super().__init__(g)
        self.reached, self.reached_for_compounds = calls.reached, calls.reached_for_compounds
        self._calls, self._fixed_scalars = calls, fixed_scalars
        self.errors: dict[OpOverload, Exception] = {}
        self.scalars: dict[str, torch.Tensor] = {}
        self._fed: dict[str, Any] = {}
        self._is_in_call = False
        self._position = 0

    def call(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], example: Any = None) -> Any:
        if op is END_OF_SAMPLE:
            self._position += 1
            return None
        if self._is_in_call:  # A part of a composite op.
            return super().call(op, args, kwargs, example)
        self._calls.ops[self._position].add(op)
        self._calls.draws |= _draws(op, args, kwargs)
        self._is_in_call = True
        try:
            args, kwargs = self._with_scalars_fed(op, args, kwargs)
            return super().call(op, args, kwargs, example)
        except Exception as error:
            self.errors.setdefault(op, error)
            raise
        finally:
            self._is_in_call = False

    def _with_scalars_fed(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Each scalar argument that a model could compute from its inputs becomes an input itself."""
        if self._fixed_scalars is None:
            return args, kwargs
        bound = schemas.bind(op, args, kwargs)
        given = [p for i, p in enumerate(schemas.parameters(op)) if p.symbolic and (i < len(args) or p.name in kwargs)]
        return schemas.split(op, bound | {p.name: map_nested(self._feed, bound[p.name]) for p in given})

    def _feed(self, value: Any) -> Any:
        # -1 is a marker, and PyTorch's own tracing takes 0 and 1 for constants.
        if type(value) is not float and (type(value) is not int or not 2 <= abs(value) < _LARGEST_FED):
            return value
        if type(value) is int and value < 0:
            return -self._feed(-value)
        label, g = f"the argument {value!r}", self.g
        if label not in (self._fixed_scalars or ()) and label not in self._fed and g.graph is g.main:
            self.scalars[label] = torch.tensor(value, dtype=torch.int64 if type(value) is int else torch.float64)
            fed = g.input(f"scalar_{len(self.scalars)}", self.scalars[label].dtype, [])
            self._fed[label] = Number(fed, [label]) if fed.is_floating else g.size_from(fed, low=0)
            if isinstance(size := self._fed[label], Sym) and size.atom:
                size.atom.label = label
        return self._fed.get(label, value)


def _draws(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in op.tags:
        return False
    call = schemas.bind(op, args, kwargs)
    return bool(call.get("dropout_p", 1) and call.get("training", call.get("train", True)))


class WatchedSource(EagerSource):
    """With `fixed_scalars`, the scalar arguments that it does not name are inputs too, after the tensors."""

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[torch.Tensor],
        calls: Calls,
        fixed_scalars: Collection[str] | None = None,
    ) -> None:
        super().__init__(function, tuple(inputs), {})
        self._calls, self._fixed_scalars = calls, fixed_scalars
        self._interpreter: _Watching | None = None
        # What the lowerings say each output's shape is. None: a size that the run gives, in one more output.
        self.declared: list[list[int | None]] = []

    @property
    def scalars(self) -> Mapping[str, torch.Tensor]:
        return self._interpreter.scalars if self._interpreter else {}

    def new_interpreter(self, target: Target) -> Interpreter:
        self._interpreter = _Watching(Builder(target), self._calls, self._fixed_scalars)
        return self._interpreter

    def convert(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Converted:
        converted = super().convert(target, naming, dynamic_shapes)
        assert self._interpreter
        # If a call on constants can't be lowered, a user gets PyTorch's result in its place. That proves no lowering.
        for op, error in self._interpreter.errors.items():
            if op.name() in self._calls.reached:
                raise error
        outputs = converted.outputs
        self.declared = [[size if isinstance(size, int) else None for size in x.shape] for x in outputs]
        if sizes := [size for x in outputs for size in x.shape if not isinstance(size, int)]:
            return dataclasses.replace(converted, outputs=[*outputs, converted.g.vector(sizes)])
        return converted
