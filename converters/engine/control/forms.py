"""Carries values through ONNX's If and Loop, which take only tensors.

`hold` records a value as one path leaves it. `common` finds the form that fits what all paths hold. A form turns
each of them into tensors, and builds from the If's or Loop's tensors the value that the graph goes on with.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.memory import STALE, Memory, Places, own_places
from atenforge.converters.engine.control.runs import Packed, Pieces, Run
from atenforge.converters.engine.control.values import UNINITIALIZED, Instance, Label, describe, scalar_kind
from atenforge.converters.engine.layouts import Layouts
from atenforge.converters.engine.variables import Variable
from atenforge.ops import Builder, Dim, Number, Sym, Tensor, UnsupportedError, same
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.numbers import scalar_dtype


class MismatchError(UnsupportedError):
    """Two paths give values that no one ONNX value can stand for."""


@dataclasses.dataclass(eq=False)
class Held:
    value: Any  # As the engine has it.
    original: Any = UNINITIALIZED  # As the front end has it.
    state: Any = None  # A variable's tensor, a container's held members or a packed run.
    places: Places = dataclasses.field(default_factory=dict)
    stale: bool = False
    contiguous: bool = False
    taken: bool = False  # Whether the example inputs take the path.


class Form:
    """The form of a value that is the same on every path, and needs no tensor."""

    def __init__(self, joiner: Joiner, samples: Sequence[Held]) -> None:
        self.joiner, self.g, self.samples = joiner, joiner.g, samples
        self.places: Places = {}  # What the value built may be, at run time.
        self.parts: list[Form] = []

    def key(self) -> Any:
        """Equal for forms that build alike."""
        return None

    def shapes(self) -> list[Sequence[Dim | None]]:
        return []

    def tensors(self, held: Held) -> list[Tensor]:
        return []

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return self.samples[0].original

    def outward(self, value: Any) -> Any:
        if any(isinstance(sample.original, Number) for sample in self.samples):
            return value  # It is one of the engine's own flags.
        example = next((sample.original for sample in self.samples if sample.taken), UNINITIALIZED)
        return self.joiner.host.outward(value, example)

    def walk(self) -> Iterator[Form]:
        yield self
        for part in self.parts:
            yield from part.walk()


class ScalarForm(Form):
    def key(self) -> Any:
        return functools.reduce(torch.promote_types, [scalar_dtype(sample.value) for sample in self.samples])

    def shapes(self) -> list[Sequence[Dim | None]]:
        return [()]

    def tensors(self, held: Held) -> list[Tensor]:
        return [self.g.tensor(0 if held.value is UNINITIALIZED else held.value, self.key())]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return self.outward(self.g.item(next(tensors)))


class _Option(ScalarForm):
    """One of several functions or modules. What passes through the If or Loop is its number."""

    def __init__(self, joiner: Joiner, samples: Sequence[Held]) -> None:
        super().__init__(joiner, samples)
        self.options = {id(sample.value): sample.value for sample in samples}

    def key(self) -> Any:
        return list(self.options)

    def tensors(self, held: Held) -> list[Tensor]:
        return [self.g.tensor(0 if held.value is UNINITIALIZED else list(self.options).index(id(held.value)))]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        host = self.joiner.host
        example = next((list(self.options).index(id(x.value)) for x in self.samples if x.taken), UNINITIALIZED)
        return host.choice(host.outward(self.g.item(next(tensors), low=0), example), list(self.options.values()))


class _Mutable(Form):
    def __init__(self, joiner: Joiner, samples: Sequence[Held]) -> None:
        super().__init__(joiner, samples)
        if any(sample.stale for sample in samples):
            raise UnsupportedError(STALE)
        self.places = {key: place for sample in samples for key, place in sample.places.items()}

    def entangled(self, value: Any) -> Any:
        self.joiner.memory.entangle(value, self.places)
        return value


class _Tensor(_Mutable):
    """A variable, or what a cell holds."""

    def __init__(self, joiner: Joiner, samples: Sequence[Held]) -> None:
        super().__init__(joiner, samples)
        tensors = [sample for sample in samples if sample.state is not None]  # The others are numbers.
        values = [sample.state for sample in tensors]
        self.is_variable = isinstance(tensors[0].value, Variable)
        if other := [x for x in values if (x.dtype, x.rank) != (values[0].dtype, values[0].rank)]:
            first, second = (f"{dtype_name(x.dtype)} of rank {x.rank}" for x in (values[0], other[0]))
            raise MismatchError(f"one path gives {first} and another {second}, but ONNX needs one dtype and rank")
        self.dtype, self.contiguous = values[0].dtype, all(sample.contiguous for sample in samples)
        self.shape = [joiner.common_size(sizes) for sizes in zip(*(x.shape for x in values), strict=True)]

    def key(self) -> Any:
        return self.dtype, _shape_key(self.shape), self.contiguous

    def shapes(self) -> list[Sequence[Dim | None]]:
        return [self.shape]

    def tensors(self, held: Held) -> list[Tensor]:
        if held.value is UNINITIALIZED:
            return [self.g.full([0 if size is None else size for size in self.shape], 0, self.dtype)]
        return [self.g.tensor(held.value, self.dtype) if held.state is None else held.state]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        x = next(tensors)
        if not self.is_variable:
            return x
        return self.outward(self.entangled(Variable(x, self.joiner.layouts.contiguous(x) if self.contiguous else None)))


class _Members(_Mutable):
    """A container with the same length or keys on every path."""

    def __init__(self, joiner: Joiner, samples: Sequence[Held], *, partial: bool) -> None:
        super().__init__(joiner, samples)
        first, blank = samples[0], [Held(UNINITIALIZED)] * partial
        self.kind, self.keys = type(first.value), list(first.state)
        self.parts = [joiner.common([sample.state[key] for sample in samples] + blank) for key in self.keys]

    def key(self) -> Any:
        return self.kind, self.keys

    def shapes(self) -> list[Sequence[Dim | None]]:
        return [shape for part in self.parts for shape in part.shapes()]

    def tensors(self, held: Held) -> list[Tensor]:
        members = held.state or dict.fromkeys(self.keys, held)
        return [x for key, part in zip(self.keys, self.parts, strict=True) for x in part.tensors(members[key])]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        members = {key: part.build(tensors) for key, part in zip(self.keys, self.parts, strict=True)}
        container = self.joiner.host.rebuild([sample.value for sample in self.samples], members)
        return self.entangled(container) if isinstance(container, list | dict) else container


class _Ragged(_Mutable):
    """A list whose length differs between paths."""

    def __init__(self, joiner: Joiner, samples: Sequence[Held]) -> None:
        super().__init__(joiner, samples)
        items = [item for sample in samples for item in sample.state.values()]
        if any(item.stale for item in items):
            raise UnsupportedError(STALE)
        parts = [joiner.packed(item) for item in items]
        self.shape = [joiner.common_size([size]) for size in runs.common_shape(parts)]
        self.dtype, self.of_scalars = parts[0].flat.dtype, parts[0].of_scalars
        self._lists, self._items = self.places, {key: place for item in items for key, place in item.places.items()}
        self.places = self._lists | self._items

    def key(self) -> Any:
        return list, self.dtype, _shape_key(self.shape)

    def shapes(self) -> list[Sequence[Dim | None]]:
        return [[None], [None, len(self.shape) + 1]]

    def tensors(self, held: Held) -> list[Tensor]:
        if not held.state:
            return [self.g.full([0], 0, self.dtype), self.g.full([0, len(self.shape) + 1], 0, torch.int64)]
        whole = runs.join(self.g, [self.joiner.packed(item) for item in held.state.values()])
        return [whole.flat, whole.table]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        items = self.joiner.host.open_list([Packed(next(tensors), next(tensors), self.shape, self.of_scalars)])
        self.joiner.memory.entangle(items, self._lists)
        self.joiner.memory.entangle(items[0], self._items)
        return items


def _shape_key(shape: Sequence[Dim | None]) -> list[Any]:
    return [(id(size),) if isinstance(size, Sym) else size for size in shape]


class Joiner:
    """For one If or Loop. It must be made before any of their blocks is evaluated."""

    def __init__(self, g: Builder, memory: Memory, layouts: Layouts) -> None:
        self.g, self.memory, self.layouts, self.host = g, memory, layouts, memory.host
        self._outer_atoms = len(g.sizes.atoms)

    def hold(self, original: Any, *, taken: bool = False, within: tuple[int, ...] = ()) -> Held:
        """Emits the nodes that read the value, so it belongs at the end of the path."""
        value = self.host.inward(original)
        held = Held(value, original, None, own_places(value), self.memory.is_stale(value), taken=taken)
        if isinstance(value, Variable):
            held.state, held.contiguous = value.read(), value.example is not None and value.example.is_contiguous()
        elif isinstance(value, Tensor | Run):
            held.state = value.packed() if isinstance(value, Pieces) else value
        elif id(value) not in within and (members := self.host.members(value)) is not None:
            inner = (*within, id(value))
            held.state = {key: self.hold(member, taken=taken, within=inner) for key, member in members.items()}
        return held

    def common(self, samples: Sequence[Held]) -> Form:
        defined = [sample for sample in samples if sample.value is not UNINITIALIZED] or samples
        values, partial = [sample.value for sample in defined], len(defined) < len(samples)
        first, is_container = values[0], all(isinstance(sample.state, dict) for sample in defined)
        # What only one path gives may exist only inside it.
        made = isinstance(first, Instance) and first.stored is None
        is_local = partial and (made or is_container or isinstance(first, Variable | Tensor | Sym | Number))
        if not is_local and all(_identical(first, other) for other in values):
            return Form(self, defined)
        if self.host.mixes_numbers and (mixed := self._mixed_numbers(defined)):
            return mixed
        if all(map(self.host.is_option, values)):
            return _Option(self, defined)
        if other := [x for x in values if describe(x) != describe(first)]:
            raise MismatchError(f"one path gives {describe(first)} and another {describe(other[0])}")
        if scalar_kind(first):
            return ScalarForm(self, defined)
        if isinstance(first, Variable | Tensor):
            return _Tensor(self, defined)
        if is_container:
            fixed = not any(isinstance(item.value, Run) for sample in defined for item in sample.state.values())
            if fixed and all(list(sample.state) == list(defined[0].state) for sample in defined):
                return _Members(self, defined, partial=partial)
            if isinstance(first, list):
                return _Ragged(self, defined)
        raise MismatchError(f"it chooses between values of type {describe(first)} at run time")

    def _mixed_numbers(self, samples: Sequence[Held]) -> Form | None:
        """For a sum that starts as `0`, and then holds a float or a 0-d tensor."""
        kinds = {scalar_kind(sample.value) for sample in samples if not isinstance(sample.value, Variable)}
        tensors = [sample.state for sample in samples if isinstance(sample.value, Variable)]
        if not tensors:
            return ScalarForm(self, samples) if kinds == {int, float} else None
        dtype = tensors[0].dtype
        holds = {bool} if dtype == torch.bool else {int} if tensors[0].is_integral else {int, float}
        return _Tensor(self, samples) if kinds and kinds <= holds and tensors[0].rank == 0 else None

    def packed(self, item: Held) -> Packed:
        if isinstance(item.value, Variable):
            return Packed.of_one(item.state, of_scalars=False)
        return runs.as_packed(self.g, item.state if isinstance(item.value, Run) else item.value)

    def common_size(self, sizes: Sequence[Dim | None]) -> Dim | None:
        first = sizes[0]
        return first if first is not None and self.is_outer(first) and all(same(first, n) for n in sizes) else None

    def is_outer(self, size: Dim) -> bool:
        """Whether a size means something outside the blocks."""
        pending, seen = [size], set[int]()
        while pending:
            inner = {i for product in getattr(pending.pop(), "terms", ()) for i in product if i >= self._outer_atoms}
            for atom in map(self.g.sizes.atoms.__getitem__, inner - seen):
                if atom.kind in ("dim", "value"):
                    return False
                pending += atom.operands
            seen |= inner
        return True

    def build(self, forms: Sequence[Form], tensors: Sequence[Tensor]) -> list[Any]:
        """The values behind an If's or a Loop's new tensors, which learn the sizes that every path agrees on."""
        for x, shape in zip(tensors, [shape for form in forms for shape in form.shapes()], strict=True):
            merged = tuple(own if size is None else size for own, size in zip(x.shape, shape, strict=True))
            for tensor in (x, *(x.parts or ())):
                tensor.shape = merged
        remaining = iter(tensors)
        return [form.build(remaining) for form in forms]


def flatten(forms: Sequence[Form], held: Sequence[Held]) -> list[Tensor]:
    return [x for form, one in zip(forms, held, strict=True) for x in form.tensors(one)]


def _identical(a: Any, b: Any) -> bool:
    plain = isinstance(a, int | float | complex | str | range | torch.device | Label) and type(a) is type(b)
    return a is b or (plain and repr(a) == repr(b))
