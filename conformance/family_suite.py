"""The test that `op_family` generates: a case for each op and dtype of the family that `--family` names."""

from __future__ import annotations

import pytest
from absl import flags

from atenforge.conformance.harness import audit, suite
from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.spec.families import OpTest, cases_of, op_tests, package_of

FAMILY = flags.DEFINE_string("family", None, "The family's folder below ops/.", required=True)

harness = suite.harness


def _tests() -> dict[str, OpTest]:
    return op_tests({FAMILY.value: cases_of(FAMILY.value)})


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "test" in metafunc.fixturenames:
        tests = _tests()
        metafunc.parametrize("test", tests.values(), ids=list(tests))


def test_op(harness: Harness, test: OpTest) -> None:
    suite.run_op(harness, *test)


def test_every_entry_matches_a_sample(harness: Harness) -> None:
    idle = [
        f"{case.name}: {reason}"
        for case in cases_of(FAMILY.value)
        for reason in audit.idle_entries(case, harness.device, harness.environment)
    ]
    if idle:
        pytest.fail("\n".join(["These entries match no sample:", *idle]), pytrace=False)


def test_every_lowering_is_reached() -> None:
    if gaps := audit.coverage_gaps(package_of(FAMILY.value), cases_of(FAMILY.value)):
        pytest.fail("\n".join(gaps), pytrace=False)
