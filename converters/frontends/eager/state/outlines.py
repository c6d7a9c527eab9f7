"""Splits what a slot holds into its *outline*, which is Python's business, and its leaves, which a tensor can hold.

The outline has the containers, their lengths and keys, the dtype and rank of each tensor, the type of each number, and
every other value: None, strings, the model's own objects. Two values with one `signature` differ only in their leaves.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, NoReturn

import torch

from atenforge.converters.engine.control import runs
from atenforge.converters.frontends import structures
from atenforge.converters.frontends.eager.state.holders import is_inert
from atenforge.converters.frontends.eager.state.snapshot import Snapshot, is_plain_object
from atenforge.converters.frontends.eager.state.unreadable import AppendOnlyLog, Unreadable, kind_of
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList, raw_items
from atenforge.converters.frontends.eager.values.scalars import TracedScalar
from atenforge.converters.frontends.eager.values.tensors import Traced

# The slot of a stored tensor that is written in place, wherever the model keeps it.
IN_PLACE = -1


class Place(NamedTuple):
    """Of a value within the model's state."""

    slot: int
    keys: tuple[Hashable, ...]
    name: str


class LeafType(NamedTuple):
    kind: type  # Tensor, bool, int, float or complex.
    dtype: torch.dtype | None = None
    rank: int = 0
    is_trainable: bool = False  # A leaf of autograd's graph that requires a gradient.


class Key(NamedTuple):
    """Names one leaf. That of a list of any length has the type of its items."""

    place: Place
    type: LeafType
    is_list: bool = False

    @property
    def is_in_place(self) -> bool:
        return self.place.slot == IN_PLACE


class LogWasRead(BaseException):
    """Ends the run. A model's own `except Exception` lets it pass."""

    def __init__(self, place: Place) -> None:
        self.place = place


@dataclasses.dataclass
class Rules:
    """How to split, as far as the calls so far have shown."""

    counted: tuple[type, ...] = ()  # The kinds of plain number that belong to the outline.
    logs: list[Place] = dataclasses.field(default_factory=list)
    open_lists: dict[Place, LeafType] = dataclasses.field(default_factory=dict)


class Outline(NamedTuple):
    signature: Hashable
    build: Callable[[Trace, Mapping[Key, Any]], Any]


def leaf_type(value: Any) -> LeafType | None:
    if isinstance(value, runs.Run):
        whole = value.packed()
        number = bool if whole.flat.dtype == torch.bool else float if whole.flat.is_floating else int
        return LeafType(number) if whole.of_scalars else LeafType(torch.Tensor, whole.flat.dtype, len(whole.shape))
    if isinstance(value, torch.Tensor):
        rank = value.variable.cell.value.rank if type(value) is Traced else value.ndim
        return LeafType(torch.Tensor, value.dtype, rank, value.requires_grad and value.is_leaf)
    kind = value.kind if isinstance(value, TracedScalar) else type(value)
    return LeafType(kind) if kind in (bool, int, float, complex) else None


class Splitter:
    """For all the slots at one moment. A running trace must be paused."""

    def __init__(self, snapshot: Snapshot, rules: Rules, *, is_initial: bool) -> None:
        # A call gets copies of the containers that are there at first, so later the model's own are not state.
        self._snapshot, self._rules, self._is_initial = snapshot, rules, is_initial
        self.leaves: dict[Key, Any] = {}
        self.lists: dict[Place, Any] = {}  # The lists and deques in the outlines.
        self.containers: dict[int, Any] = {}  # All the mutable ones, by their ids.
        self.shared: list[Place] = []  # Where a container turned up for the second time.

    def split(self, value: Any, place: Place) -> Outline:
        kind = kind_of(value)
        if place in self._rules.logs and kind in (list, TracedList, collections.deque):
            return _log(list if kind is TracedList else kind, place)
        if issubclass(type(value), Unreadable):
            return _unreadable(kind, place)
        if (of_leaf := leaf_type(value)) and kind not in self._rules.counted:
            return self._leaf(Key(place, of_leaf), value)
        if not issubclass(kind, tuple):
            is_own = self._snapshot.has(value) and not (self._is_initial and self._is_copied(value))
            if is_own or is_inert(value):
                return Outline(_token(value), lambda trace, leaves: value)
            if not _is_container(value):
                return _unreadable(kind, place)
            if id(value) in self.containers:
                self.shared.append(place)
                return _unreadable(kind, place)
            self.containers[id(value)] = value
        if kind in (list, TracedList, collections.deque):
            self.lists[place] = value
            of_items = None if kind is collections.deque else self._rules.open_lists.get(place)
            if of_items and all(leaf_type(item) == of_items for item in raw_items(value)):
                return self._leaf(Key(place, of_items, is_list=True), raw_items(value))
        return self._container(value, place)

    def _is_copied(self, value: Any) -> bool:
        return _is_container(value) and not self._snapshot.is_shared(value)

    def _leaf(self, key: Key, value: Any) -> Outline:
        self.leaves[key] = value
        return Outline(key, lambda trace, leaves: leaves[key])

    def _container(self, value: Any, place: Place) -> Outline:
        is_deque, is_list = type(value) is collections.deque, type(value) in (list, TracedList)
        if is_list and runs.has_run(raw_items(value)):
            return _unreadable(list, place)
        held = dict(enumerate(value)) if is_deque else structures.members_of(value)
        members = {}
        for key, member in held.items():
            name = f"{place.name}.{self._snapshot.key_name(key)}"
            members[key] = self.split(member, Place(place.slot, (*place.keys, _token(key)), name))

        def build(trace: Trace, leaves: Mapping[Key, Any]) -> Any:
            built = {key: member.build(trace, leaves) for key, member in members.items()}
            if is_deque:
                return collections.deque(built.values(), value.maxlen)
            return TracedList.of(trace, built.values()) if is_list else structures.with_members(value, built)

        kind: Any = value.maxlen if is_deque else list if is_list else type(value)
        return Outline((kind, *((_token(key), member.signature) for key, member in members.items())), build)


def _is_container(value: Any) -> bool:
    return isinstance(value, list | dict) or type(value) is collections.deque or is_plain_object(value)


def _token(value: Any) -> Hashable:
    """Equal only for values that no model can tell apart."""
    if isinstance(value, tuple):
        return tuple(map(_token, value))
    return (id(type(value)), repr(value)) if is_inert(value) else id(value)


def _log(kind: type, place: Place) -> Outline:
    def on_read() -> NoReturn:
        raise LogWasRead(place)

    return Outline((AppendOnlyLog, kind), lambda trace, leaves: AppendOnlyLog(kind, on_read))


def _unreadable(kind: type, place: Place) -> Outline:
    def build(trace: Trace, leaves: Mapping[Key, Any]) -> Unreadable:
        reason = f"it reads the {kind.__name__} that an earlier call left there, which no tensor can hold"
        return Unreadable(kind, lambda: trace.refuse(place.name, reason))

    return Outline((Unreadable, kind), build)
