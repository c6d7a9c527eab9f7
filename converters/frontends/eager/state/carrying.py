"""`state=True`: finds what a model carries from call to call, and makes inputs and outputs of it."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import torch

from atenforge.converters.engine.boundary import Converted
from atenforge.converters.errors import ExportError, StatefulModelError
from atenforge.converters.frontends.eager.capture import Job, Run, capture
from atenforge.converters.frontends.eager.plan import Plan
from atenforge.converters.frontends.eager.state import pruning, sharing
from atenforge.converters.frontends.eager.state.assembling import Assembler
from atenforge.converters.frontends.eager.state.outlines import Key, Rules
from atenforge.converters.frontends.eager.state.phases import Search, UncarriedError
from atenforge.converters.frontends.eager.state.slots import Slot, lists_in_branches
from atenforge.converters.frontends.eager.state.snapshot import Snapshot
from atenforge.converters.frontends.eager.state.verdict import Suspect, Verdict
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.lists import TracedList
from atenforge.ops.core.numbers import sources_of


@dataclasses.dataclass(frozen=True)
class Carried:
    converted: Converted
    runs: list[Run]  # The traces that are in the graph.
    at_risk: list[torch.Tensor]  # The stored tensors that some call writes to.


def carry_state(job: Job, plan: Plan, snapshot: Snapshot) -> Carried:
    first = _first_call(job, plan, snapshot)
    verdict = Verdict(job, first)
    if not (first.changes or verdict.written or verdict.rescaled_and_read()):
        return Carried(first.converted, [first], verdict.at_risk)
    refusals: list[ExportError] = []
    for search in _searches(job, first, verdict):
        try:
            return _carried(search, verdict)
        except ExportError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _searches(job: Job, first: Run, verdict: Verdict) -> Iterator[Search]:
    """After one has failed: what can't be a tensor may still have so few values that each can be a phase."""
    caches = verdict.caches()
    yield (search := Search(job, first, Rules(), opens_lists=True, caches=caches))
    numbers = {key.type.kind for key in search.wires}
    if search.rules.open_lists:
        yield Search(job, first, Rules(), opens_lists=False, caches=caches)
    for counted in ((bool,), (bool, int)):
        if counted[-1] in numbers:
            yield Search(job, first, Rules(counted), opens_lists=not search.rules.open_lists, caches=caches)


def _first_call(job: Job, plan: Plan, snapshot: Snapshot) -> Run:
    """A trace of the model as it is."""
    try:
        return capture(job, plan, snapshot)
    except ExportError:
        slots = [Slot.of(change, snapshot) for change in lists_in_branches(plan, snapshot)]
        if not (slots := [slot for slot in slots if type(slot.read()) is list]):
            raise

    def prepare(trace: Trace) -> None:
        for slot in slots:
            slot.write(TracedList.of(trace, slot.read()))

    return capture(dataclasses.replace(job, prepare=prepare), plan, snapshot)


def _carried(search: Search, verdict: Verdict) -> Carried:
    try:
        assembler = _with_fewest_phases(_pruned(search, verdict), verdict)
        return Carried(assembler.converted(), assembler.runs, verdict.at_risk)
    except UncarriedError as error:
        names = [place.name for place in error.places]
        culprits: list[Suspect] = [
            *search.changes_at(error.places),
            *(entry for entry in verdict.written if entry.name in names),
        ]
        lines = verdict.lines(culprits, calls=len(search.phases) + 1)
        raise StatefulModelError(names, lines, uncarried=error.reason) from None


def _pruned(search: Search, verdict: Verdict) -> Assembler:
    try:
        search.run()
    finally:
        verdict.at_risk = list({id(x): x for x in (*verdict.at_risk, *search.written.values())}.values())
    needed = pruning.needed_wires(search)
    sharing.require_own_memory(search, needed)
    verdict.refuse_opaque_state(list(search.changes.values()), calls=len(search.phases) + 1)
    _require_every_size(search, needed)
    return Assembler(search, needed, pruning.representatives(search, needed))


def _with_fewest_phases(found: Assembler, verdict: Verdict) -> Assembler:
    """Phases may differ only in that one has a constant where another has a wire."""
    constants = (key for phase in found.phases for key in phase.start.samples if key not in phase.wired)
    if len(found.phases) > 1 and not set(found.needed).isdisjoint(constants):
        with contextlib.suppress(ExportError, UncarriedError):
            other = _pruned(found.search.with_wires_throughout(set(found.needed)), verdict)
            return other if len(other.phases) < len(found.phases) else found
    return found


def _require_every_size(search: Search, needed: Sequence[Key]) -> None:
    """A check that keeps a size of the state at the example's would make a file that runs only once."""
    for call in (phase.call for phase in search.phases if phase.call):
        for value, source in call.run.trace.sites.pinned:
            for wire in map(search.wires.__getitem__, needed):
                if any(x.endswith(f" of {name}") for x in sources_of(value) for name, _, _ in wire.inputs()):
                    reason = "its size changes from call to call, and the file would hold for only one"
                    raise StatefulModelError([wire.key.place.name], [source], uncarried=reason)
