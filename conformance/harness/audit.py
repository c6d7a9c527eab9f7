"""Checks on the metadata itself: nothing in it is dead, and no lowering goes untested."""

from __future__ import annotations

import collections
import itertools
import random
from collections.abc import Collection, Iterable, Iterator

import torch

from atenforge.conformance.harness.judge import calls_of
from atenforge.conformance.harness.watching import Calls
from atenforge.conformance.spec.entries import MODES, Mode, Scope, Setting
from atenforge.conformance.spec.gates import Environment
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.reach import no_lowering
from atenforge.conformance.spec.subjects import Subject, subjects
from atenforge.converters.engine.torch_internals import OpOverload, find_overload
from atenforge.ops.core.compounds import compound_lowerings
from atenforge.ops.core.registry import lowerings, overload_name

_AUDITED_MODES: tuple[Mode, ...] = ("static", "inplace", "backward")


def idle_entries(case: OpCase, device: str, environment: Environment) -> list[str]:
    """The reasons of entries that are in force here but match no sample."""
    scopes = [s for s in case.scopes if case.judged_as is None or s not in case.judged_as.scopes]
    return [
        s.reason for s in scopes if s.is_in_force(device, environment) and not _matches(case, s, device, environment)
    ]


def stale_gates(case: OpCase, environments: Collection[Environment]) -> list[str]:
    """The gates that hold in none of these environments, or in none that has the case."""
    enabled = [environment for environment in environments if case.enabled_if.holds(environment)]
    return [gate.text for gate in case.gates if not any(map(gate.holds, enabled))]


def _matches(case: OpCase, scope: Scope, device: str, environment: Environment) -> bool:
    for subject in subjects(case):
        for dtype, mode in itertools.product(subject.dtypes, MODES):
            setting = Setting(subject.variant, dtype, mode, device, environment)
            if scope.covers(setting) and any(scope.matches(setting, s) for s in subject.samples(dtype, mode)):
                return True
    return False


def _by_turns(streams: Iterable[Iterator[Calls]]) -> Iterator[Calls]:
    """One of each, and so on round. What is asked for is soon found, however many samples come before its own."""
    waiting = collections.deque(streams)
    while waiting:
        if (calls := next(waiting[0], None)) is None:
            waiting.popleft()
        else:
            waiting.rotate(-1)
            yield calls


def _exports(subject: Subject, dtype: torch.dtype, mode: Mode) -> Iterator[Calls]:
    samples = subject.samples(dtype, mode)
    for sample in random.Random(0).sample(samples, len(samples)):  # Neighbours are alike.
        yield calls_of(subject, mode, sample)


def _calls(case: OpCase, modes: Collection[Mode]) -> Iterator[Calls]:
    """What each sample asks of the engine, in one dtype of each kind."""
    streams = []
    for mode, subject in itertools.product(modes, subjects(case)):
        by_kind = {(d.is_floating_point, d.is_complex, d == torch.bool): d for d in subject.dtypes}
        streams += [_exports(subject, dtype, mode) for dtype in by_kind.values()]
    return _by_turns(streams)


def _lowerings_run(calls: Calls) -> set[object]:
    """Each by both of the names that a case can give it: its overload and its function."""
    functions = [lowerings()[name].function for name in calls.reached]
    functions += [function for name in calls.reached_for_compounds for function in compound_lowerings(name)]
    return {*calls.reached, *calls.reached_for_compounds, *functions}


def _claims(case: OpCase) -> set[object]:
    return {overload_name(x) if isinstance(x, str | OpOverload) else x for x in case.lowerings if x is not no_lowering}


def _unnamed_gaps(case: OpCase) -> list[str]:
    """For a case that names no lowering."""
    calls = (each.reached | each.reached_for_compounds for each in _calls(case, ["static"]))
    if reached := next(filter(None, calls), None):
        return [f"{case.name} names no lowering, but a sample reaches {', '.join(sorted(reached))}"]
    return [] if case.lowerings else [f"{case.name} names no lowering: if it reaches none, give it `no_lowering`"]


def coverage_gaps(package: str, cases: Collection[OpCase]) -> list[str]:
    """The cases that name no lowering or don't reach one that they name, and the overloads lowered in `package` that
    none of them reaches."""
    registered = lowerings()
    unreached = {n for n, low in registered.items() if f"{low.module}.".startswith(f"{package}.") and find_overload(n)}
    gaps = [gap for case in cases if not _claims(case) for gap in _unnamed_gaps(case)]
    # Samples are exported only until they have shown what is asked.
    searches = {case: _calls(case, _AUDITED_MODES) for case in cases}
    for case, search in searches.items():
        claimed = _claims(case)
        while claimed and (calls := next(search, None)):
            unreached -= calls.reached
            claimed -= _lowerings_run(calls)
        gaps += sorted(f"no sample of {case.name} reaches {getattr(x, '__name__', x)}" for x in claimed)
    # A function's other overloads are most likely where it is named, so those cases get every second turn.
    functions = {registered[name].function for name in unreached}
    likely = [search for case, search in searches.items() if functions & _claims(case)]
    rest = _by_turns([_by_turns(likely), _by_turns(searches.values())])
    while unreached and (calls := next(rest, None)):
        unreached -= calls.reached
    return gaps + [f"no sample reaches {name}" for name in sorted(unreached)]
