"""The kinds of Python object that can keep state, each seen as a dict that can be read and written back."""

from __future__ import annotations

import collections
import copy
import enum
import io
import itertools
import operator
import random
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from atenforge.converters.engine.control.memory import contents, fill
from atenforge.converters.engine.control.values import UNINITIALIZED
from atenforge.converters.frontends import structures

Contents = dict[Any, Any]

ABSENT = UNINITIALIZED
_PLAIN = {type(None), bool, int, float, complex, str, bytes, range, slice, torch.dtype, torch.device, torch.Size}
_INERT = (type, types.ModuleType, enum.Enum, np.generic, io.IOBase)
_LARGEST_ARRAY = 1 << 20  # Bytes. A larger one is taken for a table.


class Kind(NamedTuple):
    read: Callable[[Any], Contents]
    write: Callable[[Any, Contents], object]
    name: str  # How an entry is named, from the holder's path and the entry's key.


class Holder:
    """An object, with what it held when this was made."""

    __slots__ = ("before", "container", "kind", "path")

    def __init__(self, container: Any, kind: Kind, path: str) -> None:
        self.container, self.kind, self.path = container, kind, path
        self.before = kind.read(container)

    def read(self) -> Contents:
        return self.kind.read(self.container)

    def write(self, held: Contents) -> None:
        self.kind.write(self.container, held)

    def renewed(self) -> Holder:
        return Holder(self.container, self.kind, self.path)

    def name(self, key: Any) -> str:
        return self.kind.name.format(path=self.path, key=key).lstrip(".")

    def changes(self) -> Contents:
        """The entries that differ now, with ABSENT for one that is gone."""
        now, before = self.read(), self.before
        if (
            len(now) == len(before)
            and all(map(operator.is_, now.values(), before.values()))
            and now.keys() == before.keys()
        ):
            return {}
        pairs = ((key, now.get(key, ABSENT)) for key in before | now)
        return {key: value for key, value in pairs if not _is_same(value, before.get(key, ABSENT))}


def is_inert(value: Any) -> bool:
    return type(value) in _PLAIN or issubclass(type(value), _INERT)


def is_opaque(container: Any) -> bool:
    """Whether its holder can only save it whole."""
    return isinstance(container, tuple(_OPAQUE))


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in _PLAIN and a == b)


def _refill(container: Any, held: Contents) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(held.values())


def _set_attributes(owner: Any, now: Contents, held: Contents, setter: Any) -> None:
    for name in now.keys() - held.keys():
        setter.__delattr__(owner, name)
    for name, value in held.items():
        if now.get(name, ABSENT) is not value:
            setter.__setattr__(owner, name, value)


def _set_gradient(tensor: torch.Tensor, held: Contents) -> None:
    tensor.grad, tensor.requires_grad = held["grad"], held["requires_grad"]


def _class_data(owner: type) -> Contents:
    return {
        name: x
        for name, x in vars(owner).items()
        if not name.startswith(("__", "_abc_")) and not hasattr(type(x), "__get__")
    }


def _slots(owner: Any) -> Contents:
    return {name: x for name, x in structures.attributes(owner).items() if name not in getattr(owner, "__dict__", ())}


class _Opaque:
    """The state of something that can only be saved whole. Two are compared by their text."""

    def __init__(self, get: Callable[[Any], Any], put: Callable[[Any, Any], object], text: Callable[[Any], Any] = repr):
        self.get, self.put, self.text = get, put, text

    def kind(self) -> Kind:
        states: dict[Any, Any] = {}

        def read(owner: Any) -> Contents:
            state = self.get(owner)
            text = self.text(state)
            states[text] = state
            return {"": text}

        return Kind(read, lambda owner, held: self.put(owner, states[held[""]]), "{path}")


def _position(iterator: Any) -> Any:
    frame = getattr(iterator, "gi_frame", None)
    if frame is not None:
        return frame.f_lasti, [x if is_inert(x) else id(x) for x in frame.f_locals.values()]
    return repr(iterator) if isinstance(iterator, itertools.count) else operator.length_hint(iterator, -1)


DICT = Kind(lambda table: dict(dict.items(table)), fill, "{path}[{key!r}]")
ATTRIBUTES = Kind(dict.copy, fill, "{path}.{key}")
CLASS = Kind(_class_data, lambda owner, held: _set_attributes(owner, _class_data(owner), held, type), "{path}.{key}")
_LIST = Kind(
    lambda items: dict(enumerate(list.copy(items))), lambda items, held: fill(items, list(held.values())), "{path}"
)
_DEQUE = Kind(lambda items: dict(enumerate(items)), _refill, "{path}")
_SET = Kind(lambda items: {id(x): x for x in items}, _refill, "{path}")
_CELL = Kind(lambda cell: {"": contents(cell)}, lambda cell, held: fill(cell, held[""]), "{path}")
_SLOTS = Kind(_slots, lambda owner, held: _set_attributes(owner, _slots(owner), held, object), "{path}.{key}")
GRADIENT = Kind(lambda x: {"grad": x.grad, "requires_grad": x.requires_grad}, _set_gradient, "{path}.{key}")
_OPAQUE: dict[Any, _Opaque] = {
    np.ndarray: _Opaque(np.copy, np.copyto, np.ndarray.tobytes),
    random.Random: _Opaque(lambda x: x.getstate(), lambda x, state: x.setstate(state), hash),
    np.random.RandomState: _Opaque(
        lambda x: x.get_state(), lambda x, s: x.set_state(s), lambda s: s[1].tobytes() + repr(s[2:]).encode()
    ),
    np.random.Generator: _Opaque(
        lambda x: copy.deepcopy(x.bit_generator.state), lambda x, s: setattr(x.bit_generator, "state", s)
    ),
    # It can't be put back.
    Iterator: _Opaque(_position, lambda x, state: None),
}


def named_globals(names: frozenset[str]) -> Kind:
    """Only the names that the model's code uses."""

    def write(namespace: Contents, held: Contents) -> None:
        for name in names - held.keys():
            namespace.pop(name, None)
        namespace.update(held)

    return Kind(lambda namespace: {name: namespace[name] for name in names if name in namespace}, write, "{path}.{key}")


def holder_of(value: Any, path: str) -> Holder | None:
    """None if the object holds nothing but its `__dict__`."""
    for kinds, kind in ((dict, DICT), (list, _LIST), (set, _SET), (collections.deque, _DEQUE), (types.CellType, _CELL)):
        if issubclass(type(value), kinds):
            return Holder(value, kind, path)
    if isinstance(value, torch.nn.Module | tuple) or (isinstance(value, np.ndarray) and value.nbytes > _LARGEST_ARRAY):
        return None
    for kinds, opaque in _OPAQUE.items():
        if isinstance(value, kinds) and not isinstance(value, random.SystemRandom):
            return Holder(value, opaque.kind(), path)
    return Holder(value, _SLOTS, path) if hasattr(type(value), "__slots__") else None
