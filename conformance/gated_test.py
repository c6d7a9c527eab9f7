"""The cases of every family that a gate applies to: a quick look at what another pin changes."""

import itertools
import runpy
from pathlib import Path

import pytest

from atenforge.conformance.harness import audit, suite
from atenforge.conformance.harness.driver import REFERENCE_DEVICES
from atenforge.conformance.spec.families import cases_of, declared_cases, family_names, op_tests
from atenforge.conformance.spec.gates import ALWAYS, Environment

PINS = runpy.run_path(str(Path(__file__).parents[1] / "third_party/pins.bzl"))["PINS"]

harness = suite.harness


def versions(name):
    return {pin.split("-")[1] for pin in PINS if pin.startswith(f"{name}-")}


def is_gated(case, dtype):
    scopes = [scope for scope in case.scopes if dtype in (scope.dtypes or [dtype])]
    return any(gated.enabled_if is not ALWAYS for gated in (case, *scopes))


ALL_TESTS = op_tests({family: cases_of(family) for family in family_names()})
GATED = {name: test for name, test in ALL_TESTS.items() if is_gated(test.subject.case, test.dtype)}


@pytest.mark.parametrize("test", GATED.values(), ids=list(GATED))
def test_op(harness, test):
    suite.run_op(harness, *test)


def test_no_gate_is_stale():
    choices = itertools.product(versions("torch"), versions("ort"), ["linux", "darwin", "win32"], REFERENCE_DEVICES)
    pinned = [Environment(*choice) for choice in choices]
    stale = [
        f"{family}: {case.name}: {gate}"
        for family in family_names()
        for case in declared_cases(family)
        for gate in audit.stale_gates(case, pinned)
    ]
    assert not stale, "\n".join(["These gates are stale, since they hold on no pin:", *stale])
