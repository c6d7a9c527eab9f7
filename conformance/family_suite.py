"""The test that `op_family` generates: a case for each op and dtype of the family that `--family` names."""

from __future__ import annotations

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
from atenforge.conformance.metadata import MODES
from atenforge.conformance.results_file import FILE_NAME
from atenforge.conformance.runtime import DeviceError
from atenforge.conformance.session import Result, Session
from atenforge.conformance.subjects import Subject, subjects
from atenforge.conformance.devices import DEVICES
from atenforge.converters.reproduction import write_reproduction
from atenforge.ops.core.targets import DEFAULT_OPSET

FAMILY = flags.DEFINE_string("family", None, "The family's folder below ops/.", required=True)
ALL_SAMPLES = flags.DEFINE_bool("exhaustive", False, "Run every sample, not a fixed subset.")
MODE = flags.DEFINE_multi_enum("mode", MODES, MODES, "The modes to run.")
SAMPLE = flags.DEFINE_integer("sample", None, "Run only the sample with this number.", lower_bound=0)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the samples' values, and the subset.")
OPSET = flags.DEFINE_integer("opset", DEFAULT_OPSET, "The opset to convert to.")
DEVICE = flags.DEFINE_enum("device", "cpu", list(DEVICES), "What runs the models.")

_FAILURES_SHOWN = 3


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "subject" in metafunc.fixturenames:
        pairs = [(s, dtype) for case in cases_of(FAMILY.value) for s in subjects(case) for dtype in s.dtypes]
        metafunc.parametrize(("subject", "dtype"), pairs, ids=[s.test_id(dtype) for s, dtype in pairs])


@pytest.fixture(scope="module")
def session() -> Iterator[Session]:
    try:
        with Session(ALL_SAMPLES.value, MODE.value, SAMPLE.value, SEED.value, OPSET.value, DEVICE.value) as session:
            yield session
    except DeviceError as error:
        pytest.exit(str(error), pytest.ExitCode.TESTS_FAILED)


def test_op(session: Session, subject: Subject, dtype: torch.dtype) -> None:
    results = list(session.run(FAMILY.value, subject, dtype))
    if outputs := _outputs():
        with (outputs / FILE_NAME).open("a") as file:
            file.writelines(result.row.line() for result in results)
    if failures := [result for result in results if result.row.outcome == "failed"]:
        reports = [_report(subject.test_id(dtype), failure) for failure in failures[:_FAILURES_SHOWN]]
        pytest.fail("\n".join([f"{len(failures)} of {len(results)} samples failed", *reports]), pytrace=False)
    nothing_ran = all(result.row.outcome == "inapplicable" for result in results)
    if nothing_ran and ("static" in MODE.value or SAMPLE.value is not None):
        pytest.fail(f"no sample ran. {results[0].row.message if results else ''}", pytrace=False)


def test_every_entry_matches_a_sample(session: Session) -> None:
    idle = [
        f"{case.name}: {reason}"
        for case in cases_of(FAMILY.value)
        for reason in audit.idle_entries(case, session.device, Environment.installed())
    ]
    if idle:
        pytest.fail("\n".join(["These entries match no sample:", *idle]), pytrace=False)


def test_every_lowering_is_reached() -> None:
    if gaps := audit.coverage_gaps(package_of(FAMILY.value), cases_of(FAMILY.value)):
        pytest.fail("\n".join(gaps), pytrace=False)


def _outputs() -> Path | None:
    folder = os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR")
    return Path(folder) if folder else None


def _report(test: str, failure: Result) -> str:
    row, outcome = failure.row, failure.outcome
    options = {"mode": row.mode, "sample": row.sample, "seed": row.seed, "opset": row.opset, "device": row.device}
    command = [
        *("tools/bazel", "test", os.environ.get("TEST_TARGET", f"//ops/{FAMILY.value}:all")),
        *(
            f"--{flag}={version}"
            for flag, version in (("torch", row.torch.partition("+")[0]), ("ort", row.onnxruntime))
        ),
        f"--test_filter=^{re.escape(test)}$",
        *(f"--test_arg=--{name}={value}" for name, value in options.items() if value != flags.FLAGS[name].default),
    ]
    lines = [str(failure), f"  rerun: {shlex.join(command)}"]
    if (outputs := _outputs()) and outcome.trial and outcome.recording:
        name = re.sub(r"[^\w.-]", "_", f"{test}-{row.mode}-{row.sample}")
        inputs = [*outcome.recording.sample.tensors, *outcome.trial.scalars]
        write_reproduction(outputs / name, outcome.trial.model, inputs, outcome.recording.expected)
        lines.append(f"  or run {name}/reproduce.py, in the test's undeclared outputs")
    return "\n".join(lines)
