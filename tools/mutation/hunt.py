"""Looks for a check that fails with a mutant and passes without it.

This process imports torch and the harness once, and no lowering. Each mutant gets a fork of it, and one more fork, the
*control*, has no fault. They take turns at one device process.
"""

from __future__ import annotations

import collections
import contextlib
import gc
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.spec.subjects import op_db

from .callers import Callers
from .checks import Checks, Run
from .forks import Fork, ForkError
from .loading import Importer, Line, probed
from .mutants import Module, Mutant

IMPORT = "import"
# The control gets as long for a check as a mutant does, so a slow check is never taken for a hang.
_SECONDS_A_CHECK = 40
_SECONDS_A_FILE = 900
# In place of a sample's number: the check raised, hung or killed its process.
_WHOLE = -1


class Verdict(NamedTuple):
    killer: str | None
    # Whether any check ran the mutated statement.
    reached: bool
    samples: int


class Hunt:
    def __init__(self, modules: Sequence[Module], checkout: Path, budget: int) -> None:
        self._checkout, self._budget = checkout, budget
        self._codes = {module.name: probed(module, module.source) for module in modules}
        self._callers = Callers(modules)
        self._unit_runs: dict[str, dict[str, Run]] = {}
        # For each check, the samples that fail with no mutant.
        self.broken: dict[str, set[int]] = collections.defaultdict(set)
        torch.set_num_threads(1)  # Threads don't survive a fork.
        op_db()
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
        self._start()

    def close(self) -> None:
        self._control.close()
        self._harness.__exit__(None, None, None)

    def judge(self, mutant: Mutant, remembered: str | None) -> Verdict:
        """Starts again after a failure that the control shares, since that may have left the fork unfit."""
        while True:
            self._is_unfit = False
            with contextlib.closing(self._fork(mutant)) as fork:
                verdict, failed = self._first_failure(fork, mutant, remembered)
            if self._is_unfit:
                self._restart()
            if verdict.killer in (None, IMPORT) or self._is_new(mutant.module.family, verdict.killer, failed):
                return verdict

    def _first_failure(self, fork: Fork, mutant: Mutant, remembered: str | None) -> tuple[Verdict, set[int]]:
        family, samples = mutant.module.family, 0
        reached: set[Line] = set()

        def verdict(killer: str | None) -> Verdict:
            return Verdict(killer, _reaches(reached, mutant), samples)

        def checks() -> Iterator[str]:
            yield from [remembered] if remembered and remembered != IMPORT else []
            yield from (check for check in near if samples < self._budget)
            if not _enters(reached, mutant):
                yield from (check for check in far if samples < self._budget)
            yield from self._unit_tests_of(mutant)

        plan = ("plan", family, self._callers.distances(mutant))
        try:
            near, far = fork.call(*plan, seconds=_SECONDS_A_CHECK)
        except ForkError:
            self._control.call(*plan, seconds=_SECONDS_A_CHECK)  # Raises if the mutant is not to blame.
            return verdict(IMPORT), set()
        for check in checks():
            if _WHOLE in self.broken[check]:
                continue
            run = self._run(fork, family, check, self.broken[check])
            samples += run.samples
            reached |= run.reached
            if failed := run.failed - self.broken[check]:
                return verdict(check), failed
        return verdict(None), set()

    def _is_new(self, family: str, check: str, failed: set[int]) -> bool:
        self._is_unfit = False
        self.broken[check] |= self._run(self._control, family, check, None).failed
        if self._is_unfit:
            self._restart()
        return _WHOLE not in self.broken[check] and bool(failed - self.broken[check])

    def _run(self, fork: Fork, family: str, check: str, excused: set[int] | None) -> Run:
        try:
            run: Run = fork.call("run", family, check, excused, seconds=_SECONDS_A_CHECK)
        except ForkError:
            run = Run({_WHOLE}, 0, set(), crashed=True)
        self._is_unfit |= run.crashed
        return run

    def _unit_tests_of(self, mutant: Mutant) -> Iterator[str]:
        """Those that pass without it, and run its statement."""
        own = sorted((self._checkout / "ops" / mutant.module.family).glob("*_test.py"))
        for file in (path.relative_to(self._checkout).as_posix() for path in own):
            if file not in self._unit_runs:
                # In a new fork, where no cache hides a statement.
                with contextlib.closing(self._fork(None)) as fork:
                    self._unit_runs[file] = fork.call("unit_tests", file, seconds=_SECONDS_A_FILE)
            for check, run in self._unit_runs[file].items():
                self.broken[check] |= run.failed
                if not run.failed and _reaches(run.reached, mutant):
                    yield check

    def _fork(self, mutant: Mutant | None) -> Fork:
        codes = self._codes | ({mutant.module.name: probed(mutant.module, mutant.source())} if mutant else {})
        return Fork(lambda: Checks(Importer(codes), self._harness, self._checkout))

    def _start(self) -> None:
        self._harness = Harness().__enter__()
        self._control = self._fork(None)

    def _restart(self) -> None:
        self.close()
        self._start()


def _enters(reached: set[Line], mutant: Mutant) -> bool:
    if mutant.runs_at_import:
        return _reaches(reached, mutant)
    lines = range(mutant.definition.lineno, (mutant.definition.end_lineno or 0) + 1)
    return any((mutant.module.name, line) in reached for line in lines)


def _reaches(reached: set[Line], mutant: Mutant) -> bool:
    if mutant.runs_at_import:
        return any(module == mutant.module.name for module, _ in reached)
    return (mutant.module.name, mutant.statement.lineno) in reached
