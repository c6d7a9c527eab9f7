"""The mutable Python objects that the sides of a branch or the body of a loop can get at.

The engine undoes and joins changes to cells, lists and dicts, and an object's attributes are a dict. A change to
anything else can't be undone, and is refused. The model's own objects are not searched, as that would take the whole
model's time at each branch: those that a run turns out to change are watched in the next.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.memory import contents
from atenforge.converters.frontends import structures
from atenforge.converters.frontends.eager import frames
from atenforge.converters.frontends.eager.internals import MODULE_REGISTRIES
from atenforge.converters.frontends.eager.plan import Restart
from atenforge.converters.frontends.eager.state.holders import Holder, holder_of, is_inert
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import TracedScalar
from atenforge.converters.frontends.eager.values.sequences import Indexed
from atenforge.ops import UnsupportedError

_OURS = (Trace, TracedScalar, Indexed, runs.Run, torch.Tensor)


class Unwatched(dict[Any, Any]):
    """For what our own code learns in a trial of a loop's body, and keeps."""


class Reach:
    """It is made and used with the trace paused."""

    def __init__(self, trace: Trace, roots: Iterable[Any]) -> None:
        self._trace, self._roots = trace, list(roots)
        self.places: list[Any] = []
        self._others: list[Holder] = []
        self._seen: dict[int, Any] = {}
        self._joins = len(trace.host.rebuilt)
        for root in self._roots:
            self._visit(root, is_named=True)
        for holder in trace.snapshot.holders_of(trace.plan.watched):
            self._watch(holder)

    def require_no_side_effects(self) -> None:
        for holder in self._others:
            if holder.changes():
                kind = type(holder.container).__name__
                raise UnsupportedError(
                    f"it changes {holder.path or 'a ' + kind}, a side effect that ONNX has no place for"
                )

    def after_join(self, result: Any) -> None:
        self._require_own_lists()
        joined = [pair for pair in self._trace.host.rebuilt[self._joins :] if any(map(self._has, pair[1]))]
        del self._trace.host.rebuilt[self._joins :]
        if joined:
            remaining = Reach(self._trace, [*self._roots, result])
            for made, originals in joined:
                if twins := [x for x in originals if remaining._has(x)]:
                    self._forbid_changes([made, *twins])

    def _has(self, value: Any) -> bool:
        return id(value) in self._seen or self._trace.snapshot.has(value)

    def _require_own_lists(self) -> None:
        """Only a rewritten function makes lists that can hold a Run."""
        if any(type(place) is list and runs.has_run(place) for place in self.places):
            stack = [frame for frame in self._trace.stack.frames() if not frames.is_torch(frame)]
            asked = [self._trace.sites.ask_for_rewrite(stack=stack[depth:]) for depth in range(len(stack))]
            if any(asked):
                raise Restart
            raise UnsupportedError("it gives a length that only the run can tell to a list from outside the function")

    def _forbid_changes(self, twins: list[Any]) -> None:
        """A join has copied one of them, so a later change to either would miss the other."""
        holders = [holder for x in twins if (holder := holder_of(x, "") or holder_of(vars(x), ""))]

        def require_unchanged() -> None:
            if any(holder.changes() for holder in holders):
                kind = type(twins[0]).__name__
                raise UnsupportedError(f"it chooses a {kind} that has another name too, and is changed later: copy it")

        self._trace.final_checks.append((self._trace.stack.origin("if"), require_unchanged))

    def _visit(self, value: Any, *, is_named: bool = False) -> None:
        """`is_named` if the code has a variable for it."""
        if is_inert(value) or id(value) in self._seen or isinstance(value, (*_OURS, Unwatched)):
            return
        is_the_models = self._trace.snapshot.has(value)
        if is_the_models and not is_named and not isinstance(value, types.FunctionType):
            return
        self._seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            for cell in value.__closure__ or ():
                self._visit(cell, is_named=is_named)
        elif isinstance(value, types.CellType):
            self.places.append(value)
            self._visit(contents(value), is_named=is_named)
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            self._visit(value.__self__, is_named=is_named)
        elif isinstance(value, functools.partial):
            self._visit((value.func, value.args, value.keywords))
        elif isinstance(value, Iterator) and is_named:
            raise UnsupportedError("it uses an iterator from outside, which one path would use up for the other")
        else:
            self._add(value)
            for member in () if is_the_models else structures.members_of(value).values():
                self._visit(member)

    def _add(self, value: Any) -> None:
        if isinstance(value, list | dict):
            self.places.append(value)
        elif holder := holder_of(value, ""):
            self._others.append(holder)
        if type(attributes := getattr(value, "__dict__", None)) is dict and not isinstance(value, list):
            self.places.append(attributes)
            if isinstance(value, torch.nn.Module):
                self.places += [attributes[name] for name in MODULE_REGISTRIES if type(attributes.get(name)) is dict]

    def _watch(self, holder: Holder) -> None:
        if isinstance(holder.container, list | dict | types.CellType):
            self.places.append(holder.container)
        else:
            self._others.append(holder.renewed())
        for member in holder.read().values():
            self._visit(member)
