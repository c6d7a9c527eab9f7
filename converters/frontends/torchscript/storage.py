"""The values that outlive a call: a module's attributes, and a graph's constant tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any

import torch

from atenforge.converters.engine.control.memory import Memory
from atenforge.converters.engine.control.values import UNINITIALIZED, Instance, scalar_kind
from atenforge.converters.engine.stand_ins import stand_in
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.torchscript import internals
from atenforge.converters.frontends.torchscript.ir import Member
from atenforge.ops import Builder, Tensor, UnsupportedError, same_shape
from atenforge.ops.core import compounds
from atenforge.ops.core.numbers import scalar_dtype

# A tensor's id, or the path of a scalar attribute.
Key = int | str


@dataclasses.dataclass
class _Tensor:
    name: str
    original: torch.Tensor
    variable: Variable
    initial: Tensor


@dataclasses.dataclass
class _Attribute:
    path: str
    key: Key
    slot: list[Any]
    initial: Any  # With copies of its lists and dicts.
    read: bool = False
    overwritten: bool = False  # On every path, before anything read it.


class Storage:
    """The tensors and scalars in `unknown` get stand-ins in place of constants, to show what depends on them."""

    def __init__(self, g: Builder, memory: Memory, unknown: Collection[Key] = ()) -> None:
        self.g, self._memory, self._unknown = g, memory, unknown
        self.stand_ins: dict[Key, Tensor] = {}
        self._tensors: dict[int, _Tensor] = {}
        self._instances: dict[int, Instance] = {}
        self._attributes: dict[int, _Attribute] = {}

    def load(self, value: Any, name: str = "") -> Any:
        loaded = self._convert(value, name)
        self._memory.adopt(loaded)
        return loaded

    def get(self, owner: Instance, name: str, jit_type: Any = None) -> Any:
        slot = self._slot(owner, name, jit_type)
        if (attribute := self._attributes.get(id(slot))) and not attribute.overwritten:
            attribute.read = True
        return slot[0]

    def set(self, owner: Instance, name: str, jit_type: Any, value: Any) -> None:
        slot = self._slot(owner, name, jit_type)
        if (attribute := self._attributes.get(id(slot))) and not self._memory.is_branching:
            attribute.overwritten = True
        slot[0] = value

    def tensors(self) -> list[torch.Tensor]:
        """The stored tensors that have been read."""
        return [x.original for x in self._tensors.values()]

    def updated(self) -> dict[Key, str]:
        """The tensors and scalars that the next call would find changed, with their names."""
        memories = {
            _memory_of(x.original)
            for x in self._tensors.values()
            if x.variable.read() is not x.initial or self._memory.is_stale(x.variable)
        }
        updated: dict[Key, str] = {
            key: x.name or "a constant tensor" for key, x in self._tensors.items() if _memory_of(x.original) in memories
        }
        return updated | {attribute.key: attribute.path for attribute in self._reassigned()}

    def restructured(self) -> list[str]:
        """The attributes that are read and then change in a way that no stand-in covers."""
        return [x.path for x in self._reassigned() if x.read and not _same_type(x.initial, x.slot[0])]

    def _reassigned(self) -> list[_Attribute]:
        return [
            x for x in self._attributes.values() if not _unchanged(x.initial, x.slot[0]) or self._is_stale(x.slot[0])
        ]

    def _is_stale(self, value: Any) -> bool:
        return isinstance(value, list | dict) and self._memory.is_stale(value)

    def _slot(self, owner: Instance, name: str, jit_type: Any) -> list[Any]:
        if owner.stored is None and name not in owner.slots:
            if self._memory.existed_before_branching(owner):
                raise UnsupportedError("it gives an object a new attribute on a path chosen at run time")
            owner.slots[name] = [UNINITIALIZED]
        elif name not in owner.slots:
            path, original = f"{owner.path}.{name}".lstrip("."), internals.attribute(owner.stored, name, jit_type)
            key = id(original) if isinstance(original, torch.Tensor) else path
            if key in self._unknown and scalar_kind(original):
                self.stand_ins[key] = stand_in(self.g, scalar_dtype(original), ())
                value = self.g.item(self.stand_ins[key])
            else:
                value = self._convert(original, path)
            slot = owner.slots[name] = [value]
            self._attributes[id(slot)] = _Attribute(path, key, slot, pytree.tree_map(lambda x: x, value))
            self._memory.adopt(slot)
        return owner.slots[name]

    def _convert(self, value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            return self._tensor(value, name)
        if internals.is_object(value):
            return self._instances.setdefault(hash(value), Instance(name, value))
        if isinstance(value, list | tuple):
            items = [self._convert(item, name and f"{name}.{i}") for i, item in enumerate(value)]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, dict):
            return {key: self._convert(item, name and f"{name}.{key}") for key, item in value.items()}
        if value is None or isinstance(value, int | float | complex | str | torch.device | Member):
            return value
        raise UnsupportedError(f"{name or 'its value'} is a {type(value).__name__}, which is not supported")

    def _tensor(self, value: torch.Tensor, name: str) -> Variable:
        if id(value) not in self._tensors:
            if value.is_meta:
                raise UnsupportedError(f"{name} holds no data; load the model's weights first")
            if id(value) in self._unknown:
                initial = self.stand_ins[id(value)] = stand_in(self.g, value.dtype, value.shape)
            else:
                initial = compounds.stored(self.g, value, name or None)
            self._tensors[id(value)] = _Tensor(name, value, Variable(initial, value), initial)
        return self._tensors[id(value)].variable


def _memory_of(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr() or id(tensor)


def _unchanged(before: Any, after: Any) -> bool:
    (old, old_structure), (new, new_structure) = pytree.tree_flatten(before), pytree.tree_flatten(after)
    return old_structure == new_structure and all(
        a is b or (isinstance(a, int | float | str | Member) and type(a) is type(b) and a == b)
        for a, b in zip(old, new, strict=True)
    )


def _same_type(before: Any, after: Any) -> bool:
    if isinstance(before, Variable) and isinstance(after, Variable):
        return before.read().dtype == after.read().dtype and same_shape(before.read().shape, after.read().shape)
    return scalar_kind(before) is not None and scalar_kind(before) is scalar_kind(after)
