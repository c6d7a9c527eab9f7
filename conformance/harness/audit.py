"""Checks on the metadata itself: nothing in it is dead, and no lowering goes untested."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator

import torch

from atenforge.conformance.harness.judge import calls_of
from atenforge.conformance.spec.entries import MODES, Mode, Scope, Setting
from atenforge.conformance.spec.gates import Environment
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.subjects import subjects
from atenforge.converters.engine.torch_internals import find_overload
from atenforge.ops.core.registry import lowerings

_RECORDED_MODES: tuple[Mode, ...] = ("static", "inplace", "backward")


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


def _reaching(case: OpCase) -> Iterator[set[str]]:
    """For each of the case's samples, the overloads whose lowerings it runs."""
    for subject in subjects(case):
        by_category = {(d.is_floating_point, d.is_complex, d == torch.bool): d for d in subject.dtypes}
        for mode, dtype in itertools.product(_RECORDED_MODES, by_category.values()):
            for sample in subject.samples(dtype, mode):
                yield calls_of(subject, mode, sample).reached


def coverage_gaps(package: str, cases: Iterable[OpCase]) -> list[str]:
    """What the cases claim to reach but don't, and the overloads lowered in `package` that none of them reaches."""
    registered, gaps = lowerings(), []
    unreached = {n for n, low in registered.items() if f"{low.module}.".startswith(f"{package}.") and find_overload(n)}
    # Samples are drawn only until they have shown what is asked.
    searches = {case: _reaching(case) for case in cases}
    for case, search in searches.items():
        claimed = set(case.lowerings)
        for overloads in search if claimed or unreached else ():
            unreached -= overloads
            claimed -= {registered[name].function for name in overloads}
            if not claimed:
                break
        gaps += [f"no sample of {case.name} reaches {function.__name__}" for function in claimed]
    for only_claimants in (True, False):
        for case, search in searches.items():
            while any(not only_claimants or registered[name].function in case.lowerings for name in unreached):
                if (more := next(search, None)) is None:
                    break
                unreached -= more
    return gaps + [f"no sample reaches {name}" for name in sorted(unreached)]
