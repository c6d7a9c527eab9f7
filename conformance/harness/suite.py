"""What the Bazel tests that run on a device share: their flags, their harness and how they report."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import pytest
import torch
from absl import flags

from atenforge.conformance.devices.choice import BUILT_IN_DEVICES, CUDA_DEVICES, parse_options
from atenforge.conformance.harness.driver import REFERENCE_DEVICES, Harness, Result
from atenforge.conformance.harness.errors import DeviceError
from atenforge.conformance.results_file import FILE_NAME, ResultsError, Row
from atenforge.conformance.spec.entries import MODES
from atenforge.conformance.spec.expectations_file import ExpectationsFile
from atenforge.conformance.spec.subjects import Subject
from atenforge.converters.output.reproduction import write_reproduction
from atenforge.ops.core.targets import DEFAULT_OPSET

ALL_SAMPLES = flags.DEFINE_bool("exhaustive", False, "Run every sample, not a fixed subset.")
MODE = flags.DEFINE_multi_enum("mode", MODES, MODES, "The modes to run.")
SAMPLE = flags.DEFINE_integer("sample", None, "Run only the sample with this number.", lower_bound=0)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the samples' values, and the subset.")
OPSET = flags.DEFINE_integer("opset", DEFAULT_OPSET, "The opset to convert to.")
CONTRIB_OPS = flags.DEFINE_bool("contrib_ops", False, "Convert for the target's own fused ops too.")
DEVICE = flags.DEFINE_string("device", "cpu", "What runs the models.")
DEVICE_OPTION = flags.DEFINE_multi_string("device_option", [], "KEY=VALUE, for the device or the provider.")
PROVIDER_LIBRARY = flags.DEFINE_string("provider_library", None, "The absolute path of the provider's plug-in.")
RUNTIME = flags.DEFINE_string("runtime", None, "What the files are made for, if not what the device asks.")
REFERENCE = flags.DEFINE_enum("reference", "cpu", REFERENCE_DEVICES, "Where PyTorch computes the expected results.")
EXPECTATIONS = flags.DEFINE_string("expectations", None, "The absolute path of an expectations file.")

# The flags that pick a failed sample out of its test.
Narrowing = Callable[[Row], Mapping[str, object]]
_FAILURES_SHOWN = 3


@pytest.fixture(scope="module")
def harness() -> Iterator[Harness]:
    try:
        with Harness(
            exhaustive=ALL_SAMPLES.value,
            modes=MODE.value,
            only_sample=SAMPLE.value,
            seed=SEED.value,
            opset=OPSET.value,
            contrib_ops=CONTRIB_OPS.value,
            device=DEVICE.value,
            device_options=parse_options(DEVICE_OPTION.value),
            provider_library=PROVIDER_LIBRARY.value,
            runtime=RUNTIME.value,
            reference=REFERENCE.value,
            expectations=ExpectationsFile(Path(EXPECTATIONS.value)) if EXPECTATIONS.value else None,
        ) as started:
            print(f"seed {started.seed}, on {started.device}")
            yield started
    except (DeviceError, ResultsError, ValueError) as error:
        pytest.exit(str(error), pytest.ExitCode.TESTS_FAILED)


def run_op(started: Harness, family: str, subject: Subject, dtype: torch.dtype) -> None:
    results = list(started.run(family, subject, dtype))
    conclude(started, subject.test_id(dtype), results, lambda row: {"mode": row.mode, "sample": row.sample})
    nothing_ran = all(result.row.outcome == "inapplicable" for result in results)
    if nothing_ran and ("static" in MODE.value or SAMPLE.value is not None):
        pytest.fail(f"no sample ran. {results[0].row.message if results else ''}", pytrace=False)


def conclude(started: Harness, test: str, results: Sequence[Result], narrowing: Narrowing) -> None:
    """Writes the results, and fails the test if any of them failed."""
    if outputs := _outputs():
        with (outputs / FILE_NAME).open("a") as file:
            file.writelines(result.row.line() for result in results)
    if failures := [result for result in results if result.row.outcome == "failed"]:
        reports = [_report(started, test, failure, narrowing) for failure in failures[:_FAILURES_SHOWN]]
        head = f"{len(failures)} of {len(results)} samples failed, with seed {SEED.value}"
        pytest.fail("\n".join([head, *reports]), pytrace=False)


def _outputs() -> Path | None:
    folder = os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR")
    return Path(folder) if folder else None


def _report(started: Harness, test: str, failure: Result, narrowing: Narrowing) -> str:
    row, outcome = failure.row, failure.outcome
    lines = [str(failure), f"  rerun: {shlex.join(_rerun_command(test, row, narrowing(row)))}"]
    if (outputs := _outputs()) and outcome.trial and outcome.failing:
        name = re.sub(r"[^\w.-]", "_", f"{test}-{row.mode}-{row.sample}")
        inputs = [*outcome.failing.sample.tensors, *outcome.trial.scalars]
        device = started.judge.process.recipe(outcome.trial.model)
        write_reproduction(outputs / name, outcome.trial.model, inputs, outcome.failing.expected, device)
        lines.append(f"  or run {name}/reproduce.py, in the test's undeclared outputs")
    return "\n".join(lines)


def _rerun_command(test: str, row: Row, narrowed: Mapping[str, object]) -> list[str]:
    configs = _configs(row)
    # The configs for a GPU choose its builds.
    pins = {} if row.reference == "cuda" or row.device in CUDA_DEVICES else {"torch": row.torch}
    pins |= {} if row.device in CUDA_DEVICES else {"ort": row.onnxruntime}
    if _is_own_python():
        pins = {}
    options = {
        **narrowed,
        "seed": row.seed,
        "opset": row.opset,
        "contrib_ops": CONTRIB_OPS.value,
        "expectations": EXPECTATIONS.value,
        "device": row.device if _is_own_python() or row.device not in BUILT_IN_DEVICES else "cpu",
        "provider_library": PROVIDER_LIBRARY.value,
        "runtime": RUNTIME.value,
        "reference": row.reference if _is_own_python() else "cpu",
    }
    return [
        *("tools/bazel", "test", os.environ.get("TEST_TARGET", "//...")),
        *(f"--config={config}" for config in configs),
        *(f"--{flag}={version.partition('+')[0]}" for flag, version in pins.items()),
        f"--test_filter=^{re.escape(test)}$",
        *(f"--test_arg=--{name}={value}" for name, value in options.items() if value != flags.FLAGS[name].default),
        *(f"--test_arg=--device_option={option}" for option in DEVICE_OPTION.value),
    ]


def _configs(row: Row) -> list[str]:
    if _is_own_python():
        return ["own_python"]
    configs = [row.device] if row.device in BUILT_IN_DEVICES and row.device != "cpu" else []
    if row.device == "webgpu" and os.environ.get("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER") == "0":
        configs = ["webgpu_host"]
    return configs + ["cuda_reference"] * (row.reference == "cuda")


def _is_own_python() -> bool:
    return "ATENFORGE_PYTHON" in os.environ
