"""The test that `op_family` generates: a case for each op and dtype of the family that `--family` names."""

from __future__ import annotations

import pytest
import torch
from absl import flags

from atenforge.conformance import audit, suite
from atenforge.conformance.families import cases_of, device_expectations, package_of
from atenforge.conformance.session import Session
from atenforge.conformance.subjects import Subject, subjects

FAMILY = flags.DEFINE_string("family", None, "The family's folder below ops/.", required=True)

session = suite.session


def _tests() -> dict[str, tuple[Subject, torch.dtype]]:
    return {s.test_id(d): (s, d) for case in cases_of(FAMILY.value) for s in subjects(case) for d in s.dtypes}


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "subject" in metafunc.fixturenames:
        tests = _tests()
        metafunc.parametrize(("subject", "dtype"), tests.values(), ids=list(tests))


def test_op(session: Session, subject: Subject, dtype: torch.dtype) -> None:
    suite.run_op(session, FAMILY.value, subject, dtype)


def test_every_entry_matches_a_sample(session: Session) -> None:
    idle = [
        f"{case.name}: {reason}"
        for case in cases_of(FAMILY.value)
        for reason in audit.idle_entries(case, session.device, session.environment)
    ]
    if (file := device_expectations(FAMILY.value, session.device)) and session.applies(file):
        idle += [f"{file.path.name}: {pattern}" for pattern in file.unmatched_patterns(_tests())]
    if idle:
        pytest.fail("\n".join(["These entries match no sample:", *idle]), pytrace=False)


def test_every_lowering_is_reached() -> None:
    if gaps := audit.coverage_gaps(package_of(FAMILY.value), cases_of(FAMILY.value)):
        pytest.fail("\n".join(gaps), pytrace=False)
