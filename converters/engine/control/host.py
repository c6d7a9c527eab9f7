"""How the values of a front end stand for the engine's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from atenforge.converters.engine.control.values import UNINITIALIZED


class Host:
    """As it is, for a front end that computes with the engine's own values."""

    # Whether paths may give an int and a float, or a number and a 0-d tensor, as Python code does.
    mixes_numbers = False
    # Whether it lists every place that a branch or a loop can reach, so that none is looked for inside another.
    lists_places = False

    def inward(self, value: Any) -> Any:
        """The Variable, Sym or Number behind a value. Anything else stays as it is."""
        return value

    def outward(self, value: Any, example: Any = UNINITIALIZED) -> Any:
        """Undoes `inward`. `example` is the value that the example inputs gave in its place."""
        return value

    def members(self, value: Any) -> dict[Any, Any] | None:
        """What a container holds, by key or position. None for anything else."""
        if isinstance(value, dict):
            return dict(value)
        return dict(enumerate(value)) if isinstance(value, list | tuple) else None

    def rebuild(self, originals: Sequence[Any], members: dict[Any, Any]) -> Any:
        """A container that stands for one of the `originals`, which are of one kind."""
        if isinstance(originals[0], dict):
            return members
        return list(members.values()) if isinstance(originals[0], list) else tuple(members.values())

    def is_option(self, value: Any) -> bool:
        """Whether a run may choose between such values, although no tensor can stand for them."""
        return False

    def choice(self, index: Any, options: Sequence[Any]) -> Any:
        """`options[index]`, for an index that only the run knows."""
        raise NotImplementedError

    def open_list(self, items: list[Any]) -> list[Any]:
        """A list that may hold a `Run`."""
        return items
