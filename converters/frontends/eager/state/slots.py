"""The places in a model that a call assigns to: an attribute, a dict's entry, a variable, or a whole list."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any

from atenforge.converters.frontends.eager.plan import Plan
from atenforge.converters.frontends.eager.state.holders import ABSENT, Holder
from atenforge.converters.frontends.eager.state.snapshot import Change, Snapshot

_SEQUENCES = (list, collections.deque, set)
_WHOLE: Any = object()


@dataclasses.dataclass(frozen=True, eq=False)
class Slot:
    holder: Holder
    key: Any
    name: str

    @staticmethod
    def of(change: Change, snapshot: Snapshot) -> Slot:
        """A list that the model has under one name is replaced there, since a plain one can't have a traced length."""
        holder, key = change.holder, change.key
        while isinstance(holder.container, _SEQUENCES):
            if isinstance(holder.container, set) or (owner := snapshot.only_owner(holder.container)) is None:
                return Slot(holder, _WHOLE, holder.path)
            holder, key = owner
        return Slot(holder, key, f"{holder.path}.{snapshot.key_name(key)}".strip(".").removeprefix("__main__."))

    @property
    def identity(self) -> tuple[int, Any]:
        return id(self.holder), self.key

    def read(self) -> Any:
        held = self.holder.read()
        return tuple(held.values()) if self.key is _WHOLE else held.get(self.key, ABSENT)

    def write(self, value: Any) -> None:
        held = dict(enumerate(value)) if self.key is _WHOLE else self.holder.read() | {self.key: value}
        self.holder.write({key: x for key, x in held.items() if x is not ABSENT})


def lists_in_branches(plan: Plan, snapshot: Snapshot) -> list[Change]:
    """The model's lists that a run with branches or loops has changed. Only a list of ours can grow in those."""
    return [Change(holder, 0, None) for holder in snapshot.holders_of(plan.watched) if type(holder.container) is list]
