"""The cases of every family that a gate applies to: a quick look at what another pin changes."""

import itertools
import runpy
from pathlib import Path

import pytest

from atenforge.conformance import audit, suite
from atenforge.conformance.families import cases_of, declared_cases, family_names
from atenforge.conformance.gates import Environment
from atenforge.conformance.session import REFERENCE_DEVICES
from atenforge.conformance.subjects import subjects

PINS = runpy.run_path(str(Path(__file__).parents[1] / "third_party/pins.bzl"))["PINS"]
GATED = {
    subject.test_id(dtype): (family, subject, dtype)
    for family in family_names()
    for case in cases_of(family)
    if case.gates
    for subject in subjects(case)
    for dtype in subject.dtypes
    if any(scope.enabled_if in case.gates and dtype in (scope.dtypes or [dtype]) for scope in case.scopes)
}

session = suite.session


def versions(name):
    return {pin.split("-")[1] for pin in PINS if pin.startswith(f"{name}-")}


@pytest.mark.parametrize(("family", "subject", "dtype"), GATED.values(), ids=list(GATED))
def test_op(session, family, subject, dtype):
    suite.run_op(session, family, subject, dtype)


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
