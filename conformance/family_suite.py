"""The test that `op_family` generates: a case for each op and dtype of the family that `--family` names."""

from __future__ import annotations

import collections
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest
import torch
from absl import flags

from atenforge.conformance import audit
from atenforge.conformance.families import cases_of, package_of
from atenforge.conformance.gates import Environment
from atenforge.conformance.metadata import MODES, Setting
from atenforge.conformance.results import result_line
from atenforge.conformance.runner import Outcome, Runner
from atenforge.conformance.runtime import Runtime
from atenforge.conformance.samples import Sample
from atenforge.conformance.selection import EXHAUSTIVE, QUICK, run_samples
from atenforge.conformance.subjects import Subject, subjects
from atenforge.converters.reproduction import write_reproduction
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.targets import DEFAULT_OPSET

FAMILY = flags.DEFINE_string("family", None, "The family's folder below ops/.", required=True)
ALL_SAMPLES = flags.DEFINE_bool("exhaustive", False, "Run every sample, not a fixed subset.")
MODE = flags.DEFINE_multi_enum("mode", MODES, MODES, "The modes to run.")
SAMPLE = flags.DEFINE_integer("sample", None, "Run only the sample with this number.", lower_bound=0)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the samples' values, and the subset.")
OPSET = flags.DEFINE_integer("opset", DEFAULT_OPSET, "The opset to convert to.")

_FAILURES_SHOWN = 3


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "subject" in metafunc.fixturenames:
        pairs = [(s, dtype) for case in cases_of(FAMILY.value) for s in subjects(case) for dtype in s.dtypes]
        metafunc.parametrize(("subject", "dtype"), pairs, ids=[_test_id(*pair) for pair in pairs])


@pytest.fixture(scope="module")
def runner() -> Iterator[Runner]:
    runtime = Runtime()
    yield Runner(runtime, f"onnxruntime=={Environment.installed().onnxruntime}", OPSET.value)
    runtime.close()


def test_op(runner: Runner, subject: Subject, dtype: torch.dtype) -> None:
    quota = EXHAUSTIVE if ALL_SAMPLES.value else QUICK
    failures: list[str] = []
    lines: list[str] = []
    statuses: collections.Counter[str] = collections.Counter()
    inapplicable = ""
    for mode in (mode for mode in MODES if mode in MODE.value):
        setting = Setting(subject.variant, dtype, mode, runner.runtime.device, Environment.installed())
        for number, sample, outcome in run_samples(runner, subject, setting, quota, seed=SEED.value, only=SAMPLE.value):
            statuses[outcome.status] += 1
            lines.append(result_line(FAMILY.value, subject, setting, number, outcome, runner.opset))
            inapplicable = outcome.message if outcome.status == "inapplicable" else inapplicable
            if outcome.status == "failed" and len(failures) < _FAILURES_SHOWN:
                failures.append(_report(subject, setting, number, sample, outcome))
    if outputs := _outputs():
        with (outputs / "results.jsonl").open("a") as file:
            file.writelines(lines)
    if failures:
        pytest.fail("\n".join([f"{statuses['failed']} of {statuses.total()} samples failed", *failures]), pytrace=False)
    if statuses.keys() <= {"inapplicable"} and ("static" in MODE.value or SAMPLE.value is not None):
        pytest.fail(f"no sample ran. {inapplicable}", pytrace=False)


def test_every_entry_matches_a_sample(runner: Runner) -> None:
    idle = [
        f"{case.name}: {reason}"
        for case in cases_of(FAMILY.value)
        for reason in audit.idle_entries(case, runner.runtime.device, Environment.installed())
    ]
    if idle:
        pytest.fail("\n".join(["These entries match no sample:", *idle]), pytrace=False)


def test_every_lowering_is_reached() -> None:
    if gaps := audit.coverage_gaps(package_of(FAMILY.value), cases_of(FAMILY.value)):
        pytest.fail("\n".join(gaps), pytrace=False)


def _test_id(subject: Subject, dtype: torch.dtype) -> str:
    return f"{subject.name}-{dtype_name(dtype)}"


def _outputs() -> Path | None:
    folder = os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR")
    return Path(folder) if folder else None


def _report(subject: Subject, setting: Setting, number: int, sample: Sample, outcome: Outcome) -> str:
    test = _test_id(subject, setting.dtype)
    options = {"mode": setting.mode, "sample": number, "seed": SEED.value, "opset": OPSET.value}
    command = [
        *("tools/bazel", "test", os.environ.get("TEST_TARGET", f"//ops/{FAMILY.value}:all")),
        f"--test_filter=^{re.escape(test)}$",
        *(f"--test_arg=--{name}={value}" for name, value in options.items() if value != flags.FLAGS[name].default),
    ]
    lines = [
        f"{subject.name}{sample} in {dtype_name(setting.dtype)}, {setting.mode} sample {number}",
        f"  {outcome.stage or 'outcome'}: {outcome.message}",
        f"  rerun: {shlex.join(command)}",
    ]
    if (outputs := _outputs()) and outcome.trial and outcome.recording:
        name = re.sub(r"[^\w.-]", "_", f"{test}-{setting.mode}-{number}")
        inputs = [*outcome.recording.sample.tensors, *outcome.trial.scalars]
        write_reproduction(outputs / name, outcome.trial.model, inputs, outcome.recording.expected)
        lines.append(f"  or run {name}/reproduce.py, in the test's undeclared outputs")
    return "\n".join(lines)
