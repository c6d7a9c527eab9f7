"""Checks on the metadata itself: nothing in it is dead, and no lowering goes untested."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable

import torch

from atenforge.conformance.gates import Environment
from atenforge.conformance.metadata import MODES, OpCase, Scope, Setting
from atenforge.conformance.subjects import subjects
from atenforge.conformance.trials import NotApplicableError, convert, record
from atenforge.converters.fx_graph import Walker
from atenforge.converters.interpreter import Interpreter
from atenforge.converters.torch_internals import find_overload
from atenforge.ops import Builder, UnsupportedError
from atenforge.ops.core.registry import lowerings
from atenforge.ops.core.targets import Target


def idle_entries(case: OpCase, device: str, environment: Environment) -> list[str]:
    """The reasons of entries that are in force here but match no sample."""
    scopes = [s for s in _scopes(case) if case.judged_as is None or s not in _scopes(case.judged_as)]
    return [
        s.reason for s in scopes if s.is_in_force(device, environment) and not _matches(case, s, device, environment)
    ]


def _scopes(case: OpCase) -> list[Scope]:
    return [entry.scope for entry in case.expectations] + [entry.scope for entry in case.tolerances]


def _matches(case: OpCase, scope: Scope, device: str, environment: Environment) -> bool:
    for subject in subjects(case):
        for dtype, mode in itertools.product(subject.dtypes, MODES):
            setting = Setting(subject.variant, dtype, mode, device, environment)
            if scope.covers(setting) and any(scope.matches(setting, s) for s in subject.samples(dtype, mode)):
                return True
    return False


def reached_by(case: OpCase) -> set[str]:
    """The overloads whose lowerings the case's samples run, in a dtype of each category."""
    reached: set[str] = set()
    for subject in subjects(case):
        by_category = {
            (d.is_floating_point, d.is_complex, d == torch.bool): d for d in subject.dtypes if d != torch.float64
        }
        for dtype, mode in itertools.product(by_category.values() or subject.dtypes, ("static", "inplace")):
            seen = set()
            for sample in subject.samples(dtype, mode):  # type: ignore[arg-type]
                with contextlib.suppress(NotApplicableError, UnsupportedError):
                    recording = record(subject.function(mode), sample)  # type: ignore[arg-type]
                    kind = tuple(node.target for node in recording.graph.nodes)
                    if kind not in seen:
                        interpreter = Interpreter(Builder(Target.parse()))
                        convert(Walker(interpreter), recording)
                        reached |= interpreter.reached
                        seen.add(kind)
    return reached


def coverage_gaps(package: str, cases: Iterable[OpCase]) -> list[str]:
    """What the cases claim to reach but don't, and the overloads lowered in `package` that none of them reaches."""
    registered, gaps, reached = lowerings(), [], set()
    for case in cases:
        overloads = reached_by(case)
        functions = {registered[name].function for name in overloads}
        gaps += [f"no sample of {case.name} reaches {f.__name__}" for f in case.lowerings if f not in functions]
        reached |= overloads
    ours = [name for name, lowering in registered.items() if f"{lowering.module}.".startswith(f"{package}.")]
    return gaps + [f"no sample reaches {name}" for name in ours if name not in reached and find_overload(name)]
