"""Runs the default suite's tests a piece at a time, in a process that has one mutant or none.

A *check* is such a piece: the default samples of one op, dtype and mode, as `add-float32 static`, or one unit test, as
`ops/fft/accuracy_test.py::test_long`.
"""

from __future__ import annotations

import difflib
import functools
import inspect
import itertools
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.spec.entries import GRADIENT_ORDERS, MODES
from atenforge.conformance.spec.families import OpTest, cases_of, op_tests
from atenforge.ops.core.registry import lowerings, overload_name

from .loading import Importer, Line

# One of each kind comes first.
_DTYPES = (torch.float32, torch.int64, torch.float64, torch.float16, torch.complex64, torch.bool, torch.bfloat16)
_OPS_A_ROUND = 4


class Run(NamedTuple):
    # The numbers of the samples that failed; 0 for a unit test.
    failed: set[int]
    samples: int
    reached: set[Line]
    # The device's process is shared, and must be started again.
    crashed: bool = False


class Checks:
    def __init__(self, importer: Importer, harness: Harness, checkout: Path) -> None:
        importer.install()
        lowerings()
        self._reached, self._harness, self._checkout = importer.reached, harness, checkout

    def plan(self, family: str, distances: Mapping[str, int]) -> tuple[list[str], list[str]]:
        """The family's checks, likeliest first: those of cases that lead to these definitions, and the others."""
        ops = {
            name.partition("::")[2].partition(".")[0]: distances[_full_name(lowering.function)]
            for name, lowering in lowerings().items()
            if _full_name(lowering.function) in distances
        }
        words = list(ops) or [name.rpartition(".")[2] for name in distances]
        near: dict[str, float] = {}
        far: dict[str, float] = {}
        for subject in dict.fromkeys(test.subject for test in _tests(family).values()):
            parts = {part.strip("_") for part in subject.name.split(".")}
            steps = [distances[name] for name in map(_full_name, subject.case.lowerings) if name in distances]
            steps += [ops[op] for op in ops if op.partition("_backward")[0].strip("_") in parts]
            if steps:
                near[subject.name] = min(steps)
            else:
                pairs = itertools.product(words[:8], (subject.name, subject.name.rpartition(".")[2]))
                far[subject.name] = -max((difflib.SequenceMatcher(None, *pair).ratio() for pair in pairs), default=0)
        is_gradient = "backward" in next(iter(distances), "") or all("backward" in word for word in words)
        return _in_order(family, near, is_gradient), _in_order(family, far, is_gradient)

    def run(self, family: str, check: str, excused: Collection[int] | None) -> Run:
        """Stops at the first failure that is not excused. With None, it runs every sample."""
        self._reached.clear()
        if "::" in check:
            file, name = check.split("::", 1)
            return self.unit_tests(file, name).get(check, Run(set(), 0, set()))
        name, mode = check.rsplit(" ", 1)
        if name not in _tests(family):
            return Run(set(), 0, set())
        self._harness.modes = [mode]
        failed, count, crashed = set(), 0, False
        for result in self._harness.run(*_tests(family)[name]):
            count += 1
            crashed |= result.row.stage == "crash"
            if result.row.outcome == "failed":
                failed.add(result.row.sample)
                if excused is not None and result.row.sample not in excused:
                    break
        return Run(failed, count, set(self._reached), crashed)

    def unit_tests(self, file: str, only: str | None = None) -> dict[str, Run]:
        plugin = _UnitTests(file, only, self._reached)
        options = ["--import-mode=importlib", "--noconftest", "-c", os.devnull, f"--rootdir={self._checkout}"]
        options += ["-p", "no:cacheprovider", "-p", "no:logging", "--tb=no", "--assert=plain"]
        status = pytest.main([*options, str(self._checkout / file)], plugins=[plugin])
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
            raise RuntimeError(f"pytest can't run {file}: {status!r}")
        return plugin.runs


class _UnitTests:
    def __init__(self, file: str, only: str | None, reached: set[Line]) -> None:
        self._file, self._only, self._reached = file, only, reached
        self.runs: dict[str, Run] = {}

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if self._only in (None, _function(item.nodeid))]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A function's parametrized tests are one check."""
        run = self.runs.setdefault(f"{self._file}::{_function(report.nodeid)}", Run(set(), 1, set()))
        run.failed.update([0] if report.failed else [])
        run.reached.update(self._reached)
        self._reached.clear()


def _function(node_id: str) -> str:
    return node_id.partition("::")[2].partition("[")[0]


@functools.cache
def _tests(family: str) -> dict[str, OpTest]:
    return op_tests({family: cases_of(family)})


def _full_name(function: object) -> str:
    """Of the module's definition that holds it. An overload stands for its lowering."""
    if isinstance(function, str) or hasattr(function, "_schema"):
        function = getattr(lowerings().get(overload_name(function)), "function", None)
    while isinstance(function, functools.partial):
        function = function.func
    body = inspect.unwrap(function) if callable(function) else function
    body = body.func if isinstance(body, functools.partial) else body
    return f"{getattr(body, '__module__', '')}.{getattr(body, '__qualname__', '').partition('.')[0]}"


def _in_order(family: str, ranks: Mapping[str, float], is_gradient: bool) -> list[str]:
    """A few ops in every dtype and mode, and then the next few: a fault may show in one op, or in one dtype."""
    places = {name: place for place, name in enumerate(sorted(ranks, key=ranks.__getitem__))}
    tiers: dict[str, int] = {mode: -1 for mode in GRADIENT_ORDERS if is_gradient}
    tiers |= {"static": 0, "numerics": 1, "dynamic": 1}

    def key(check: tuple[OpTest, str]) -> tuple[int, ...]:
        (_, subject, dtype), mode = check
        place = places[subject.name]
        if dtype not in _DTYPES:
            return place // _OPS_A_ROUND, 3, 0, place
        return place // _OPS_A_ROUND, tiers.get(mode, 2), _DTYPES.index(dtype), place

    checks = [(test, mode) for test in _tests(family).values() if test.subject.name in ranks for mode in MODES]
    return [f"{test.subject.test_id(test.dtype)} {mode}" for test, mode in sorted(checks, key=key)]
