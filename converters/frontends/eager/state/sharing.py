"""Refuses state that shares memory across calls where that matters.

Each wire is a value of its own. In eager, two leaves may be one tensor, or views of one, and a later call that writes
to either in place then changes both.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from atenforge.converters.frontends.eager.state.outlines import Key
from atenforge.converters.frontends.eager.state.phases import Call, Phase, Search, State, UncarriedError
from atenforge.converters.frontends.eager.state.wires import storage_of


def require_own_memory(search: Search, needed: Sequence[Key]) -> None:
    calls = [phase.call for phase in search.phases if phase.call]
    unneeded = search.wires.keys() - set(needed)
    at_risk = _written_later(calls) - unneeded
    if not at_risk:
        return
    first = search.phases[0]
    idle = {id(sample.value) for key, sample in first.start.samples.items() if key in unneeded and key.is_in_place}
    entries = (x for call in calls for key, x in call.run.trace.stored.entries.items() if key not in idle)
    in_use = frozenset[Hashable]().union(*(storage_of(entry.tensor) for entry in entries))
    _check(first.start, first, at_risk, unneeded, in_use)
    for phase in search.phases:
        assert phase.call and phase.next
        _check(phase.call.end, phase.next, at_risk, unneeded, None)


def _written_later(calls: Sequence[Call]) -> set[Key]:
    """The leaves that a call writes to in place, or hands on to one that a later call writes to."""
    keys = {
        key
        for call in calls
        for key, (variable, before) in call.tensors.items()
        if variable.cell.value is not before or call.run.trace.memory.is_stale(variable)
    }
    while more := {
        key
        for call in calls
        for key, (variable, _) in call.tensors.items()
        if key not in keys
        and any(id(variable.cell) in call.end.samples[x].memory for x in keys & call.end.samples.keys())
    }:
        keys |= more
    return keys


def _check(
    state: State, phase: Phase, at_risk: set[Key], unneeded: set[Key], in_use: frozenset[Hashable] | None
) -> None:
    """`in_use` is the stored memory that counts besides the leaves' own. None for all of it."""
    samples = {key: x for key, x in state.samples.items() if not (key in unneeded and key in phase.wired)}
    # The others reach the next call as the very tensors that they are.
    copied = {key for key, x in samples.items() if not key.is_in_place and (key in phase.wired or not x.is_stored)}
    for key in (key for key in samples if key in at_risk):
        memory = samples[key].memory
        for other in samples if key in copied else copied:
            if other != key and not memory.isdisjoint(samples[other].memory):
                reason = f"it shares memory with {other.place.name}, and a later call writes to it in place: clone it"
                raise UncarriedError([key.place], reason)
        stored = {x for x in memory if isinstance(x, tuple) and (in_use is None or x in in_use)}
        if key in copied and stored:
            reason = "it shares memory with another of the model's tensors, and is written to in place: clone it"
            raise UncarriedError([key.place], reason)
