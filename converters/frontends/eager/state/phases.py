"""Finds what a model carries from call to call, by tracing calls until one more would show nothing new.

The calls that start from the same outlines are one *phase*: a model whose state is None at first has two. In a phase,
a leaf is a constant until a call arrives with another value for it. From then on it comes in by a wire, whose axes are
fixed until a tensor arrives with other sizes. A phase is traced again whenever that changes what it starts from,
and each trace leads to exactly one phase. So when the search ends, every call that the model can ever make starts from
a state that some phase was traced for.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Collection, Hashable
from typing import Any

import torch

from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.variables import Variable
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.eager import modes
from atenforge.converters.frontends.eager.capture import Job, Run, capture
from atenforge.converters.frontends.eager.gradients.history import give_history
from atenforge.converters.frontends.eager.state import outlines, wires
from atenforge.converters.frontends.eager.state.growing import GrowingLists, Items
from atenforge.converters.frontends.eager.state.holders import is_opaque
from atenforge.converters.frontends.eager.state.outlines import Key, LeafType, LogWasRead, Outline, Place, Rules
from atenforge.converters.frontends.eager.state.slots import Slot, lists_in_branches
from atenforge.converters.frontends.eager.state.snapshot import Change
from atenforge.converters.frontends.eager.state.unreadable import is_about_a_log
from atenforge.converters.frontends.eager.state.wires import Sample, Wire
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.tensors import Traced
from atenforge.ops import Tensor

PREFIX = "state."
# Each is a copy of the model's graph.
MOST_PHASES = 33


class UncarriedError(Exception):
    """Some state can't be carried exactly."""

    def __init__(self, places: list[Place], reason: str) -> None:
        self.places, self.reason = places, reason


@dataclasses.dataclass(eq=False)
class State:
    """The model between two calls."""

    outlines: list[Outline]
    samples: dict[Key, Sample]
    lists: dict[Place, Items]

    @property
    def signature(self) -> Hashable:
        return tuple(outline.signature for outline in self.outlines)


@dataclasses.dataclass(eq=False)
class Call:
    """One trace of a phase."""

    run: Run
    fed: dict[Key, list[Tensor]]
    tensors: dict[Key, tuple[Variable, Tensor]]  # Those that it found in the slots, with what they held.
    end: State


@dataclasses.dataclass(eq=False)
class Phase:
    start: State  # As the first call to arrive left it.
    wired: set[Key]
    recorded: set[Key] = dataclasses.field(default_factory=set)  # The leaves that may have a history in autograd.
    call: Call | None = None  # None while it has to be traced.
    next: Phase | None = None


class Search:
    def __init__(self, job: Job, first: Run, rules: Rules, *, opens_lists: bool, caches: list[Change]) -> None:
        """`first` is a trace of the model as it is. `caches` are those of its changes that no call depends on."""
        self.job, self.rules = job, rules
        self.plan, self.snapshot = first.trace.plan, first.trace.snapshot
        self.slots: dict[Any, Slot] = {}
        self.changes: dict[Any, Change] = {}  # One for each slot, and for each holder that can only be saved whole.
        self.written: dict[int, torch.Tensor] = {}
        self.phases: list[Phase] = []
        self.wires: dict[Key, Wire] = {}
        self._caches = {change.slot for change in caches}
        self._strangers: dict[int, torch.Tensor] = {}
        self._lists = GrowingLists(rules, may_open=opens_lists)
        self._always_wired: Collection[Key] = ()
        self._note_run(first)

    def run(self) -> None:
        while not self._explore():
            pass

    def with_wires_throughout(self, keys: Collection[Key]) -> Search:
        """A search, yet to be run, in which these leaves are constants in no phase."""
        other = copy.copy(self)
        other.slots, other.written, other._always_wired = dict(self.slots), dict(self.written), keys
        return other

    def changes_at(self, places: list[Place]) -> list[Change]:
        slots = list(self.slots)
        return [self.changes[slots[place.slot]] for place in places if place.slot != outlines.IN_PLACE]

    def _explore(self) -> bool:
        """False if it has found more slots or rules, with which it has to start again."""
        self.phases, self.wires = [], {}
        self._lists.note(self._arrive(self._state(None)).start.lists)
        while phase := next((phase for phase in self.phases if phase.call is None), None):
            fixed_axes = set(self.plan.fixed_axes)
            call = phase.call = self._attempt(phase)
            if call is None or self._note_run(call.run) or self._lists.note(call.end.lists):
                return False
            if fixed_axes != self.plan.fixed_axes:
                return False
            phase.next = self._arrive(call.end)
        return True

    def _attempt(self, phase: Phase) -> Call | None:
        """None if it has failed in a way that the next may not."""
        try:
            call = self.trace(phase, self.job.new_interpreter)
            complaints = list(call.run.trace.sites.warnings)
        except LogWasRead as read:
            self._lists.was_read(read.place)
            return None
        except ExportError as error:
            if self._note_changes(lists_in_branches(self.plan, self.snapshot)):
                return None
            if not (self.rules.logs and is_about_a_log(str(error))):
                raise
            complaints = [str(error)]
        if self.rules.logs and any(map(is_about_a_log, complaints)):
            self._lists.was_read(self.rules.logs[-1])
            return None
        return call

    def trace(self, phase: Phase, new_interpreter: Callable[[], Interpreter]) -> Call:
        fed: dict[Key, list[Tensor]] = {}
        tensors: dict[Key, tuple[Variable, Tensor]] = {}
        ends: list[State] = []

        def prepare(trace: Trace) -> None:
            fed.update({key: wire.declare(trace.g) for key, wire in self.wires.items()})
            leaves = {key: self._leaf(trace, phase, key, fed.get(key, [])) for key in phase.start.samples}
            for key, leaf in leaves.items():
                if type(leaf) is Traced or key.is_in_place:
                    tensors[key] = trace.variable(leaf), trace.variable(leaf).read()
            with modes.tracing(trace):  # torch asks a gradient for its sizes.
                for key in tensors if trace.plan.takes_gradients else ():
                    if key in phase.recorded:
                        give_history(trace, key.place.name, leaves[key])
                    elif key.type.is_trainable:
                        leaves[key].requires_grad_()
                for slot, outline in zip(self.slots.values(), phase.start.outlines, strict=True):
                    slot.write(outline.build(trace, leaves))

        job = dataclasses.replace(
            self.job,
            new_interpreter=new_interpreter,
            prepare=prepare,
            conclude=lambda trace: ends.append(self._state(trace)),
        )
        return Call(capture(job, self.plan, self.snapshot), fed, tensors, ends[-1])

    def _leaf(self, trace: Trace, phase: Phase, key: Key, fed: list[Tensor]) -> Any:
        sample = phase.start.samples[key]
        if key.is_in_place:
            _feed_stored(trace, sample.value, fed[0], sample.example)
            return sample.value
        if key in phase.wired:
            return self.wires[key].for_model(trace, fed, sample.example)
        if not isinstance(sample.value, Variable):
            return sample.value
        variable = trace.stored.constant(sample.example.clone())
        variable.cell.born = -1
        return Traced.of(trace, variable, sample.example.device)

    def _state(self, trace: Trace | None) -> State:
        splitter = outlines.Splitter(self.snapshot, self.rules, is_initial=trace is None)
        found = [splitter.split(slot.read(), Place(i, (), slot.name)) for i, slot in enumerate(self.slots.values())]
        if trace is None and (
            inner := [k for k, x in self.slots.items() if id(x.holder.container) in splitter.containers]
        ):
            self.slots = {key: slot for key, slot in self.slots.items() if key not in inner}  # They go with the outer.
            return self._state(None)
        if splitter.shared:
            raise UncarriedError(splitter.shared, "the same container is kept under another name too")
        leaves = dict(splitter.leaves)
        for key, tensor in self.written.items():
            place = Place(outlines.IN_PLACE, (key,), self.snapshot.paths.get(key) or "tensor")
            leaves[Key(place, LeafType(torch.Tensor, tensor.dtype, tensor.ndim))] = tensor
            if trace:
                trace.memory.require_fresh(trace.variable(tensor))
        lists = {place: Items.of(items) for place, items in splitter.lists.items()}
        return State(found, {key: wires.sample_of(leaf, trace) for key, leaf in leaves.items()}, lists)

    def _note_changes(self, changes: list[Change]) -> bool:
        """Whether any is of a new slot."""
        known = len(self.slots)
        for change in changes:
            if is_opaque(change.holder.container):
                self.changes.setdefault(change.slot, change)
            elif change.slot not in self._caches:
                slot = Slot.of(change, self.snapshot)
                self.slots.setdefault(slot.identity, slot)
                self.changes.setdefault(slot.identity, change)
        return len(self.slots) > known

    def _note_run(self, run: Run) -> bool:
        """Whether it changed anything that is not known to be state."""
        has_new_slots, known, stored = self._note_changes(run.changes), len(self.written), run.trace.stored
        for entry in (*stored.written(), *(x for x in stored.entries.values() if x.is_rescaled)):
            # One that the snapshot lacks may have been made in the call, unless two calls write to it.
            if self.snapshot.has(entry.tensor) or id(entry.tensor) in self._strangers:
                self.written[id(entry.tensor)] = entry.tensor
            self._strangers[id(entry.tensor)] = entry.tensor
        if stored.weight_inputs and (self.slots or self.written):
            raise ExportError("state=True needs the model's weights, and they hold no data")
        return has_new_slots or len(self.written) > known

    def _arrive(self, state: State) -> Phase:
        """The phase of a call that starts from this state, which is widened to fit it."""
        phase = next((phase for phase in self.phases if phase.start.signature == state.signature), None)
        if phase is None:
            self._require_room(state)
            self.phases.append(phase := Phase(state, set()))
        first = phase.start.samples
        if recorded := {key for key, sample in state.samples.items() if sample.has_history} - phase.recorded:
            phase.recorded, phase.call = phase.recorded | recorded, None
        varying = [
            key
            for key, sample in state.samples.items()
            if sample.constant is None or sample.constant != first[key].constant or key.is_in_place
        ]
        kept = [key for key in first if key in phase.wired or key in self._always_wired]
        for key in dict.fromkeys([*varying, *_neighbours(varying, state), *kept]):
            if key not in phase.wired:
                phase.wired.add(key)
                phase.call = None
            wire = self.wires.get(key) or self.wires.setdefault(key, self._new_wire(key))
            if (shape := wires.joined(wire.shape, first[key].shape, state.samples[key].shape)) != wire.shape:
                wire.shape = shape
                for other in self.phases:
                    other.call = None if key in other.wired else other.call
        return phase

    def _require_room(self, state: State) -> None:
        if len(self.phases) == MOST_PHASES:
            pairs = zip(self.slots.values(), state.outlines, self.phases[-1].start.outlines, strict=True)
            places = [Place(i, (), slot.name) for i, (slot, a, b) in enumerate(pairs) if a.signature != b.signature]
            raise UncarriedError(places, f"it takes over {MOST_PHASES} forms, and each would need a graph of its own")

    def _new_wire(self, key: Key) -> Wire:
        name = unique_name(PREFIX + key.place.name, {wire.name for wire in self.wires.values()})
        return Wire(key, name, self._lists.item_shape(key.place) if key.is_list else None)


def _feed_stored(trace: Trace, tensor: torch.Tensor, value: Tensor, example: torch.Tensor | None) -> None:
    """The model keeps its own object, by which an optimizer knows a parameter, and the trace sees an input in it."""
    trace.stored.unknown.add(id(tensor))
    cell = trace.variable(tensor).cell
    cell.value = trace.stored.entries[id(tensor)].initial = value
    cell.actual = cell.example = None if example is None else example.detach().clone()


def unique_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _neighbours(varying: list[Key], state: State) -> list[Key]:
    """The other items of their lists. Along a delay line, each trace would only reach the next."""
    lists = {(place.slot, place.keys) for place in state.lists}
    changing = {(key.place.slot, key.place.keys[:-1], key.type) for key in varying if key.place.keys}
    return [
        key
        for key, sample in state.samples.items()
        if (key.place.slot, key.place.keys[:-1]) in lists
        and (key.place.slot, key.place.keys[:-1], key.type) in changing
        and not isinstance(sample.value, torch.nn.Parameter)
    ]
