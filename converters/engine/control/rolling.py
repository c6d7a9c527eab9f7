"""Makes an ONNX Loop of a body that changes variables, by finding out through trials what the loop must carry.

The first trial assumes that the body changes nothing. Each time that the body's results don't fit what was assumed,
less is assumed and the body is evaluated again. Assumptions only weaken, so the trials end. The carried *state* is the
condition, the loop's own values, and the places that the body writes. A list that the body only appends to is left out
of it: ONNX stacks such items without copying the earlier ones.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.flow import Flow
from atenforge.converters.engine.control.forms import Form, Held, Joiner, flatten
from atenforge.converters.engine.control.memory import Checkpoint, Places, contents, fill, own_places
from atenforge.converters.engine.control.runs import Packed, Run
from atenforge.converters.engine.control.values import (
    Abandoned,
    Jump,
    Raised,
    as_condition,
    every,
    is_unknown,
    negation,
    scalar_kind,
)
from atenforge.converters.engine.variables import Variable
from atenforge.ops import Dim, Tensor

# A part of the state: ("value", position) or ("place", id).
Slot = tuple[str, int]


@dataclasses.dataclass(frozen=True)
class Loop:
    # (index, values) -> [whether to go on, *values]
    body: Callable[[Dim, Sequence[Any]], list[Any]]
    count: Dim | None  # The most passes, if anything but the condition ends it.
    reachable: Sequence[Any]  # The values from outside that the body may change.

    def enters(self, going: Any, done: int) -> Any:
        """Whether there is another pass after `done` of them."""
        return every([going, self.count is None or self.count > done])


def roll(flow: Flow, loop: Loop, done: int, initial: list[Any]) -> list[Any]:
    """The values after all further passes. `initial` is the condition, then the values. If it raises, everything is
    left as it was."""
    with flow.memory.checkpoint([flow.checks.passed, *loop.reachable, *initial]) as start:
        rolling = _Rolling(flow, loop, start, done, initial)
        while True:
            try:
                return rolling.attempt()
            except _Again:
                start.restore()
            except _Inspected as inspected:
                start.restore()
                if inspected.key not in rolling.appended:
                    raise
                rolling.carry([inspected.key])
            except Raised as raised:  # Every pass raises, so the model holds only where there is none.
                start.restore()
                entering = loop.enters(initial[0], done)
                if entering is True:
                    raise
                flow.checks.require(negation(entering), raised.message)
                return initial[1:]
            except BaseException:
                start.restore()
                raise


class _Again(Jump):
    """The body changes more than was assumed."""


@dataclasses.dataclass
class _Inspected(Jump):
    """The body does more with a list than append to it."""

    key: int


@dataclasses.dataclass(eq=False)
class _EarlierItems(Run):
    """What a list holds at the start of a pass, while it is assumed that the body doesn't look."""

    key: int

    @property
    def length(self) -> NoReturn:
        raise _Inspected(self.key)

    def item(self, index: Dim) -> NoReturn:
        raise _Inspected(self.key)

    def packed(self) -> NoReturn:
        raise _Inspected(self.key)


@dataclasses.dataclass
class _Trial:
    """What one evaluation of the body assumes, and what it finds."""

    carried: Places
    first: dict[Slot, Held]  # The state before the first pass.
    forms: list[Form]
    assumed: Any
    added: dict[int, list[Held]] = dataclasses.field(default_factory=dict)  # What a pass appends to each list.


class _Rolling:
    def __init__(self, flow: Flow, loop: Loop, start: Checkpoint, done: int, initial: list[Any]) -> None:
        self.flow, self.loop, self.start, self.done, self.initial = flow, loop, start, done, initial
        self.joiner = Joiner(flow.g, flow.memory, flow.layouts)
        self.written: Places = {}
        self.appended: Places = {}  # The lists among them that may be only appended to.
        self.stale: Places = {}
        self.seen: dict[Slot, list[Held]] = {}  # What the trials so far left in each part of the state.

    def attempt(self) -> list[Any]:
        carried = {key: place for key, place in self.written.items() if key not in self.appended}
        first = self._hold(self.initial, carried)
        forms = self._forms(first)
        trial = _Trial(carried, first, forms, self._key(forms))
        before = {key: contents(items) for key, items in self.appended.items()}
        state = flatten(forms, list(first.values()))
        results = self.flow.g.rolled_loop(
            lambda index, *tensors: self._one_pass(trial, index, tensors),
            state,
            count=self._remaining_count(trial),
            while_=self._continue_test(trial),
            reshaping=range(len(state)),
        )
        self.start.restore()
        values = self._install(trial.forms, results[: len(state)], carried)
        for (key, items), rows in zip(trial.added.items(), results[len(state) :], strict=True):
            self.appended[key][:] = [*before[key], self._stacked_run(rows, items)]
        return values[1:]

    def carry(self, lists: Sequence[int]) -> None:
        """Makes lists that were thought to be only appended to part of the state."""
        self.appended = {key: items for key, items in self.appended.items() if key not in lists}
        self.seen, self.stale = {}, {}  # What was seen may hold their `_EarlierItems`.

    def _one_pass(self, trial: _Trial, index: Dim, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The Loop's body: the next state, and then a row of new items for each list that is appended to."""
        values = self._install(trial.forms, tensors, trial.carried)
        for key, items in self.appended.items():
            items[:] = [_EarlierItems(key)]
        last = self._hold(self._run(index + self.done, values[1:]), trial.carried)
        for slot, held in last.items():
            self.seen.setdefault(slot, []).append(held)
        trial.forms = self._forms(trial.first)
        # Staleness comes last: until a variable is carried, it stands for the tensor that it held before the loop.
        if self._note_writes() or self._key(trial.forms) != trial.assumed or self._note_hazards():
            raise _Again
        trial.added = {key: self._added(key) for key in self.appended}
        rows = [self._row(items) for items in trial.added.values()]
        return flatten(trial.forms, list(last.values())) + rows

    def _row(self, items: list[Held]) -> Tensor:
        return self.flow.g.stack([self.joiner.packed(item).stacked() for item in items], 0)

    def _continue_test(self, trial: _Trial) -> Callable[..., Any] | None:
        """What the loop asks before each pass; None if only its count ends it."""
        condition_changes = bool(trial.forms[0].shapes())
        if condition_changes:
            return lambda condition, *_: condition
        if self.initial[0] is True:
            return None
        return lambda *_: self.initial[0]

    def _remaining_count(self, trial: _Trial) -> Dim | None:
        if self.loop.count is not None:
            return self.loop.count - self.done
        # ONNX needs a count or a condition, even of a trial that has yet to find out that the condition changes.
        return None if self._continue_test(trial) else 2**63 - 1 - self.done

    def _run(self, index: Dim, state: list[Any]) -> list[Any]:
        reported = len(self.flow.problems)
        try:
            results = self.loop.body(index, state)
        except (Raised, _Inspected):
            del self.flow.problems[reported:]
            raise
        if len(self.flow.problems) > reported or is_unknown([results, list(self.start.changed().values())]):
            raise Abandoned
        return [as_condition(results[0]), *results[1:]]

    def _hold(self, values: list[Any], places: Places) -> dict[Slot, Held]:
        return {
            **{("value", i): self.joiner.hold(value) for i, value in enumerate(values)},
            **{("place", key): self.joiner.hold(contents(place)) for key, place in places.items()},
        }

    def _forms(self, first: dict[Slot, Held]) -> list[Form]:
        with self.flow.draft():  # Comparing lists packs items that belong to earlier trials.
            return [self.joiner.common([held, *self.seen.get(slot, ())]) for slot, held in first.items()]

    def _key(self, forms: list[Form]) -> Any:
        """Everything that the body was evaluated under: the state's types, and what may be the same memory."""
        parts = [part for form in forms for part in form.walk()]
        aliases = [self.flow.memory.with_partners(part.places).keys() for part in parts]
        return [
            (part.key(), own & self.start.places.keys(), [not own.isdisjoint(other) for other in aliases])
            for part, own in zip(parts, aliases, strict=True)
        ]

    def _install(self, forms: list[Form], tensors: Sequence[Tensor], carried: Places) -> list[Any]:
        values = self.joiner.build(forms, tensors)
        for place, value in zip(carried.values(), values[len(self.initial) :], strict=True):
            fill(place, value)
        self.flow.memory.stale |= self.stale
        return values[: len(self.initial)]

    def _note_writes(self) -> bool:
        """Whether the body changed more than the trial assumed."""
        changed = {key: place for key, place in self.start.changed().items() if key not in self.written}
        self.written |= changed
        self.appended |= {key: place for key, place in changed.items() if self.start.has_grown(place)}
        return bool(changed)

    def _note_hazards(self) -> bool:
        """Whether the body's writes reach further than the trial assumed, through other names or a list's items."""
        stale = {key: place for key, place in self.flow.memory.stale.items() if key not in self.start.stale}
        newly_stale = (stale.keys() - self.stale.keys()) & self.start.places.keys()
        self.stale |= stale
        # An item in the list could be a tensor that a later pass writes to.
        hazard = bool(self.appended) and (
            bool(self.stale) or any(map(self._holds_written_tensor, self.appended.values()))
        )
        if hazard:
            self.carry(list(self.appended))
        return bool(newly_stale or hazard)

    def _holds_written_tensor(self, items: list[Any]) -> bool:
        places = {key: place for item in items for key, place in own_places(self.joiner.host.inward(item)).items()}
        return any(key in self.written for key in self.flow.memory.with_partners(places))

    def _added(self, key: int) -> list[Held]:
        """What one pass appends to a list, which must be alike in every pass."""
        earlier, *items = self.appended[key] or [None]
        plain = all(isinstance(x, Variable) or scalar_kind(x) for x in map(self.joiner.host.inward, items))
        if not (isinstance(earlier, _EarlierItems) and earlier.key == key and items and plain):
            raise _Inspected(key)
        held = [*map(self.joiner.hold, items)]
        shape = runs.common_shape([*map(self.joiner.packed, held)])
        if any(self.joiner.common_size([size]) is None for size in shape) or any(item.stale for item in held):
            raise _Inspected(key)
        return held

    def _stacked_run(self, rows: Tensor, items: list[Held]) -> Packed:
        is_tensor = isinstance(items[0].value, Variable)
        shape = items[0].state.shape if is_tensor else ()
        run = Packed.of_rows(self.flow.g.reshape(rows, [rows.shape[0] * len(items), *shape]), of_scalars=not is_tensor)
        self.flow.memory.entangle(run, {key: place for item in items for key, place in item.places.items()})
        return run
