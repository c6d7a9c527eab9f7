"""The test that `op_family` generates: a case for each op and dtype of the family that `--family` names."""

from __future__ import annotations

import pytest
from absl import flags

from atenforge.conformance import audit, suite
from atenforge.conformance.families import OpTest, cases_of, device_expectations, op_tests, package_of
from atenforge.conformance.session import Session

FAMILY = flags.DEFINE_string("family", None, "The family's folder below ops/.", required=True)

session = suite.session


def _tests() -> dict[str, OpTest]:
    return op_tests({FAMILY.value: cases_of(FAMILY.value)})


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "test" in metafunc.fixturenames:
        tests = _tests()
        metafunc.parametrize("test", tests.values(), ids=list(tests))


def test_op(session: Session, test: OpTest) -> None:
    suite.run_op(session, *test)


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
