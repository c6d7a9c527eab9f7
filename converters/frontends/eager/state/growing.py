"""Decides what to make of a list that keeps changing its length, which would give phases without end.

It is first tried as a log that nothing reads, and then as a leaf whose length only the run can tell.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from atenforge.converters.engine.control import runs
from atenforge.converters.frontends.eager.state import wires
from atenforge.converters.frontends.eager.state.outlines import LeafType, Place, Rules, leaf_type
from atenforge.converters.frontends.eager.values.lists import raw_items

# A list that is filled once has two.
_MOST_LENGTHS = 2


class Items(NamedTuple):
    """Of one list at one moment."""

    length: int | None  # None if only the run can tell.
    types: set[LeafType | None]
    shape: wires.Shape | None

    @staticmethod
    def of(held: Iterable[Any]) -> Items:
        items = raw_items(held)
        types = set(map(leaf_type, items))
        shape = wires.joined(*map(wires.shape_of, items)) if len(types) == 1 and None not in types else None
        return Items(None if runs.has_run(items) else len(items), types, shape)


class GrowingLists:
    def __init__(self, rules: Rules, *, may_open: bool) -> None:
        self._rules, self._may_open = rules, may_open
        self._seen: dict[Place, list[Items]] = collections.defaultdict(list)
        self._tried_as_logs: set[Place] = set()

    def note(self, lists: Mapping[Place, Items]) -> bool:
        """Whether the rules have changed."""
        found = []
        for place, items in lists.items():
            self._seen[place].append(items)
            lengths = {x.length for x in self._seen[place]}
            if (len(lengths) > _MOST_LENGTHS or None in lengths) and place not in self._tried_as_logs:
                found.append(place)
        self._tried_as_logs.update(found)
        self._rules.logs += found
        return bool(found)

    def was_read(self, place: Place) -> None:
        """So, most likely, are the same lists of the model's other layers, and asking each would take a trace."""
        for other in [x for x in self._rules.logs if _without_numbers(x) == _without_numbers(place)]:
            self._rules.logs.remove(other)
            of_items, *others = set[LeafType | None]().union(*(x.types for x in self._seen[other]))
            if self._may_open and of_items and not others:
                self._rules.open_lists[other] = of_items

    def item_shape(self, place: Place) -> wires.Shape | None:
        return wires.joined(*(x.shape for x in self._seen[place]))


def _without_numbers(place: Place) -> str:
    return re.sub(r"\d+", "", place.name)
