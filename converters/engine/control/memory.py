"""The mutable things of a running graph: what a branch or a loop changed, and what may be the same memory.

A *place* is the cell behind a tensor, a list, a dict, or the closure cell of a Python variable. A tensor that a branch
or a loop hands on may be, at run time, one that exists under another name: `y = x if c else z`. The two places are then
*partners*. A write to either leaves the other *stale*, and reading a stale place refuses the model.
"""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from types import CellType
from typing import Any, TypeAlias

from atenforge.converters.engine.aliasing import UnknownLayoutError
from atenforge.converters.engine.control.host import Host
from atenforge.converters.engine.control.runs import Run
from atenforge.converters.engine.control.values import UNINITIALIZED, Instance
from atenforge.converters.engine.variables import CLOCK, Cell, Variable
from atenforge.ops import UnsupportedError

# By their ids, as lists can't be hashed. Holding them keeps the ids theirs.
Places: TypeAlias = dict[int, Any]

STALE = (
    "it reads a value that a branch, a loop or a reshape may have passed on under another name, "
    "through which it was then changed in place: clone it before changing it"
)


def own_places(value: Any) -> Places:
    """The places that `value` is, leaving out what it contains."""
    if isinstance(value, Variable):
        return {id(cell): cell for cell in value.cell.ancestry()}
    if isinstance(value, Run):
        return {id(value): value, **{key: cell for x in value.sources() for key, cell in own_places(x).items()}}
    return {id(value): value} if isinstance(value, list | dict) else {}


def contents(place: Any) -> Any:
    if isinstance(place, Cell):
        return place.value
    if isinstance(place, CellType):
        try:
            return place.cell_contents
        except ValueError:
            return UNINITIALIZED
    # A subclass of dict may compute its items when they are asked for.
    return list(place) if isinstance(place, list) else dict(dict.items(place))


def fill(place: Any, value: Any) -> None:
    if isinstance(place, Cell):
        place.value = value
    elif isinstance(place, CellType):
        place.cell_contents = value
        if value is UNINITIALIZED:
            del place.cell_contents
    elif isinstance(place, list):
        place[:] = value
    elif _differs(place, value):
        # By the methods of the built-in class: a subclass may forbid them.
        kind = OrderedDict if isinstance(place, OrderedDict) else dict
        kind.clear(place)
        for key, item in value.items():
            kind.__setitem__(place, key, item)


class Checkpoint:
    """The state of every place that can be reached from some values."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self.stale = memory, dict(memory.stale)
        self.places: Places = {}
        self._before: dict[int, Any] = {}
        self._parents: dict[int, Any] = {}
        self._cells: dict[Variable, Cell] = {}
        self._time = next(CLOCK)

    def add(self, value: Any) -> None:
        if isinstance(value, Variable):
            self._cells.setdefault(value, value.cell)
            self.add(tuple(value.cell.ancestry()))
        elif isinstance(value, Cell) and (key := id(value)) not in self.places:
            self.places[key], self._before[key], self._parents[key] = value, value.value, value.parent_value
        elif isinstance(value, tuple):
            for item in value:
                self.add(item)
        elif isinstance(value, list | dict | CellType | Instance | Run) and id(value) not in self.places:
            self.places[id(value)] = value
            if isinstance(value, list | dict | CellType):
                self._before[id(value)] = contents(value)
            if not self._memory.host.lists_places:
                self.add(tuple(_members(value)))

    def add_if_older(self, variable: Variable) -> None:
        """Adds those of a variable's cells that were there when the checkpoint was made."""
        if variable.cell.born < self._time:
            self.add(variable)
        else:
            self.add(tuple(cell for cell in variable.cell.ancestry() if cell.born < self._time))

    def later(self, values: Iterable[Any]) -> Checkpoint:
        """The same places as they are now, and those of `values`."""
        checkpoint = Checkpoint(self._memory)
        checkpoint.add((*self._cells, *self.places.values(), *values))
        return checkpoint

    def changed(self) -> Places:
        if any(variable.cell is not cell for variable, cell in self._cells.items()):
            raise UnsupportedError("it changes the shape of a tensor in place, on a path chosen at run time")
        return {key: self.places[key] for key, before in self._before.items() if _differs(self.places[key], before)}

    def has_grown(self, place: Any) -> bool:
        return isinstance(place, list) and len(place) > len(self._before[id(place)])

    def restore(self) -> None:
        for key, before in self._before.items():
            fill(self.places[key], before)
        for key, parent_value in self._parents.items():
            self.places[key].parent_value = parent_value
        for variable, cell in self._cells.items():
            variable.cell = cell
        self._memory.stale = dict(self.stale)


def _members(value: Any) -> Iterable[Any]:
    if isinstance(value, Run):
        return value.sources()
    if isinstance(value, CellType):
        return [contents(value)]
    members = value.slots if isinstance(value, Instance) else value
    return members.values() if isinstance(members, dict) else members


def _differs(place: Any, before: Any) -> bool:
    if isinstance(place, Cell):
        return place.parent is None and place.value is not before  # A view is taken again from its parent.
    if isinstance(place, CellType):
        return contents(place) is not before
    if isinstance(place, dict):
        return _differs([*dict.keys(place)], [*before]) or _differs([*dict.values(place)], [*before.values()])
    return len(place) != len(before) or any(a is not b for a, b in zip(place, before, strict=True))


class Memory:
    def __init__(self, host: Host | None = None) -> None:
        self.host = host or Host()
        self.stale: Places = {}
        self._partners: dict[int, Places] = {}
        self._open: list[Checkpoint] = []

    @contextlib.contextmanager
    def checkpoint(self, values: Iterable[Any]) -> Iterator[Checkpoint]:
        checkpoint = Checkpoint(self)
        checkpoint.add(tuple(values))
        self._open.append(checkpoint)
        try:
            yield checkpoint
        finally:
            self._open.pop()

    @property
    def is_branching(self) -> bool:
        return bool(self._open)

    def existed_before_branching(self, value: Any) -> bool:
        return any(id(value) in checkpoint.places for checkpoint in self._open)

    def adopt(self, value: Any) -> None:
        """For stored values, which are loaded when first read but were there before any branch began."""
        for checkpoint in self._open:
            checkpoint.add(value)

    def touch(self, variable: Variable) -> None:
        """For a front end that can't list the tensors which a branch or a loop reaches: it names each before use."""
        for checkpoint in self._open:
            checkpoint.add_if_older(variable)

    def with_partners(self, places: Places) -> Places:
        return places | {key: other for own in places for key, other in self._partners.get(own, {}).items()}

    def entangle(self, value: Any, places: Places) -> None:
        """Notes that the new `value` may be one of `places`."""
        own, others = own_places(value), self.with_partners(places)
        for key in own:
            self._partners[key] = dict(others)
        for key in others:
            self._partners.setdefault(key, {}).update(own)

    def separate_if_unknown(self, variable: Variable) -> None:
        """Before a write: a tensor that may be either a view or a copy becomes its source's partner."""
        variable.read()
        for cell in reversed(variable.cell.ancestry()):
            try:
                if not cell.still_shared():
                    return
            except UnknownLayoutError:
                assert cell.parent
                sources = {id(source): source for source in cell.parent.ancestry()}
                cell.parent = cell.view = None
                self.entangle(variable, sources)
                return

    def written(self, place: Any) -> None:
        self.stale.update(self._partners.get(id(place), {}))

    def is_stale(self, value: Any) -> bool:
        return bool(self.stale) and not self.stale.keys().isdisjoint(own_places(value))

    def require_fresh(self, value: Any) -> None:
        if self.is_stale(value):
            raise UnsupportedError(STALE)
        if self.stale and isinstance(value, list | tuple | dict):
            for item in _members(value):
                self.require_fresh(item)
