"""Tells the engine's branches and loops what Python's values are."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from atenforge.converters.engine.control.host import Host
from atenforge.converters.engine.control.runs import Run
from atenforge.converters.engine.control.values import UNINITIALIZED
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends import structures
from atenforge.converters.frontends.eager.values.lists import TracedList
from atenforge.ops import Number, Sym, Tensor

if TYPE_CHECKING:
    from atenforge.converters.frontends.eager.trace import Trace

_FUNCTIONS = (torch.nn.Module, types.FunctionType, types.MethodType, types.BuiltinFunctionType, functools.partial)


class PythonHost(Host):
    mixes_numbers = lists_places = True

    def __init__(self, trace: Trace, choice: Callable[[Any, Sequence[Any]], Any]) -> None:
        self._trace, self._choice = trace, choice
        # Each list, dict or object that a join has made, with those that it stands for.
        self.rebuilt: list[tuple[Any, Sequence[Any]]] = []

    def inward(self, value: Any) -> Any:
        if self._trace.open_blocks:
            self._trace.require_no_gradient(value)
        return self._trace.inward(value)

    def outward(self, value: Any, example: Any = UNINITIALIZED) -> Any:
        return self._trace.outward(value, None if example is UNINITIALIZED else example)

    def members(self, value: Any) -> dict[Any, Any] | None:
        if isinstance(value, list | tuple | dict):
            return structures.members_of(value)
        # The model's own objects are told apart by their identity.
        if isinstance(value, Variable | Tensor | Sym | Number | Run) or self._trace.snapshot.has(value):
            return None
        return structures.members_of(value) or None

    def rebuild(self, originals: Sequence[Any], members: dict[Any, Any]) -> Any:
        like = originals[0]
        if type(like) in (list, TracedList):
            made: Any = self.open_list(list(members.values()))
        else:
            made = members if type(like) is dict else structures.with_members(like, members)
        if not isinstance(made, tuple):
            self.rebuilt.append((made, originals))
        return made

    def open_list(self, items: list[Any]) -> list[Any]:
        return TracedList.of(self._trace, items)

    def is_option(self, value: Any) -> bool:
        return isinstance(value, _FUNCTIONS)

    def choice(self, index: Any, options: Sequence[Any]) -> Any:
        return self._choice(index, options)
