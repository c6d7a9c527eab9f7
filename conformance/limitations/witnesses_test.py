"""Each limitation of the device that `--device` names still holds."""

from atenforge.conformance import OpCase
from atenforge.conformance.harness import suite
from atenforge.conformance.limitations.table import LIMITATIONS
from atenforge.conformance.spec.entries import Setting
from atenforge.conformance.spec.subjects import subjects

harness = suite.harness


def pytest_generate_tests(metafunc):
    rules = LIMITATIONS[suite.DEVICE.value]
    metafunc.parametrize("rule", rules, ids=[rule.reason for rule in rules])


def test_its_witness_fails_by_it(harness, rule):
    witness = rule.witness
    (subject,) = subjects(OpCase("witness", op=witness.function, samples=lambda make: [witness.sample]))
    setting = Setting("", witness.sample.tensors[0].dtype, witness.mode, harness.device, harness.environment)
    outcome = harness.judge.run(subject, setting, witness.sample)
    assert (outcome.status, outcome.message) == ("xfailed", rule.reason)
