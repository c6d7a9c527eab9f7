"""One run of the harness: what the generated tests, `atenforge conform` and a user's own tests share."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any

import torch

from atenforge.conformance.devices.choice import DeviceChoice
from atenforge.conformance.harness.batches import MOST_SAMPLES, may_share_a_file, run_batch
from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.errors import DeviceError
from atenforge.conformance.harness.judge import Outcome, SampleJudge
from atenforge.conformance.harness.selection import EXHAUSTIVE, ON_DEVICE, QUICK, seeded_for, select
from atenforge.conformance.results_file import ResultsError, Row
from atenforge.conformance.spec.entries import MODES, MODES_OF_VALID_CALLS, Expectation, Mode, Setting
from atenforge.conformance.spec.expectations_file import ExpectationsFile
from atenforge.conformance.spec.gates import Environment
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Sample
from atenforge.conformance.spec.subjects import Subject, subjects
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.targets import DEFAULT_OPSET
from atenforge.ops.runtimes.choice import parse_target

REFERENCE_DEVICES = ("cpu", "cuda")


@dataclasses.dataclass(frozen=True)
class Result:
    row: Row
    sample: Sample
    outcome: Outcome

    def __str__(self) -> str:
        row = self.row
        where = f"{row.op}{self.sample} in {row.dtype}, {row.mode} sample {row.sample}"
        return f"{where}\n  {row.stage or 'outcome'}: {row.message}"


@dataclasses.dataclass
class Harness:
    """A context manager: entering it starts the device, and fails at once if that is absent."""

    exhaustive: bool = False
    modes: Collection[str] = MODES
    only_sample: int | None = None
    seed: int = 0
    opset: int = DEFAULT_OPSET
    device: str = "cpu"
    reference: str = "cpu"
    expectations: ExpectationsFile | None = None
    contrib_ops: bool = False
    device_options: Mapping[str, str] = dataclasses.field(default_factory=dict)
    provider_library: str | None = None
    runtime: str | None = None  # What the files are made for, if not what the device asks.

    def __enter__(self) -> Harness:
        self.environment = dataclasses.replace(Environment.installed(), reference=self.reference)
        if self.expectations and (unmet := self.expectations.unmet_conditions(self._conditions())):
            raise ResultsError(f"{self.expectations.path} is for {' and '.join(unmet)}")
        if unknown := set(self.modes) - set(MODES):
            raise ResultsError(f"there is no mode {unknown.pop()}: choose from {', '.join(MODES)}")
        if self.runtime:
            require_target(self.runtime, self.opset)
        if self.reference == "cuda":
            _prepare_cuda()
        try:
            process = DeviceProcess(DeviceChoice(self.device, self.device_options, self.provider_library))
        except ValueError as error:
            raise DeviceError(str(error)) from None
        runtime, self._device_version = process.require_device()
        self.judge = SampleJudge(process, self.runtime or runtime, self.opset, self.contrib_ops)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.judge.process.close()

    def run(self, family: str, subject: Subject, dtype: torch.dtype) -> Iterator[Result]:
        for mode in (mode for mode in MODES if mode in self.modes):
            setting = Setting(subject.variant, dtype, mode, self.device, self.environment)
            quota = EXHAUSTIVE if self.exhaustive else QUICK if self.device == "cpu" else ON_DEVICE
            selection = select(subject, setting, quota, seed=self.seed, only=self.only_sample)
            run = functools.partial(self._run_samples, family, subject, setting, selection.samples)
            yield from run(selection.required)
            candidates, wanted = iter(selection.candidates), selection.wanted
            while numbers := list(itertools.islice(candidates, wanted)):
                for result in run(numbers):
                    yield result
                    wanted -= result.row.outcome != "inapplicable" and not result.outcome.is_empty

    def listed(self, test: str, mode: Mode, number: int) -> Expectation | None:
        """What the user's file says of a sample."""
        return self.expectations.expectation(test, mode, number) if self.expectations else None

    def row(self, family: str, op: str, dtype: torch.dtype, mode: Mode, number: int, outcome: Outcome) -> Row:
        conditions: dict[str, Any] = self._conditions() | {"torch": self.environment.torch}
        return Row(
            family=family,
            op=op,
            overloads=list(outcome.overloads),
            dtype=dtype_name(dtype),
            mode=mode,
            sample=number,
            outcome=outcome.status,
            stage=outcome.stage,
            error=outcome.largest_error,
            message=outcome.message,
            device_version=self._device_version,
            **conditions,
        )

    def _run_samples(
        self, family: str, subject: Subject, setting: Setting, samples: Sequence[Sample], numbers: Sequence[int]
    ) -> Iterator[Result]:
        listed = {n: self.listed(subject.test_id(setting.dtype), setting.mode, n) for n in numbers}

        def alone(number: int) -> Outcome:
            with seeded_for(self.seed, subject, number):
                return self.judge.run(subject, setting, samples[number], listed[number])

        def outcomes(batch: Sequence[int]) -> Iterator[Outcome]:
            return run_batch(self.judge, subject, setting, [samples[n] for n in batch], lambda i: alone(batch[i]))

        shared = [n for n in numbers if not listed[n] and may_share_a_file(subject, setting, samples[n])]
        batches = [shared[start : start + MOST_SAMPLES] for start in range(0, len(shared), MOST_SAMPLES)]
        for batch in batches + [[n] for n in sorted(set(numbers) - set(shared))]:
            for number, outcome in zip(batch, outcomes(batch), strict=True):
                row = self.row(family, subject.name, setting.dtype, setting.mode, number, outcome)
                yield Result(row, samples[number], outcome)

    def _conditions(self) -> dict[str, Any]:
        pins = {"torch": self.environment.torch.partition("+")[0], "onnxruntime": self.environment.onnxruntime}
        return {"device": self.device, "reference": self.reference, "opset": self.opset, "seed": self.seed, **pins}


def require_target(runtime: str, opset: int) -> None:
    try:
        parse_target(runtime, opset)
    except ValueError as error:
        raise ResultsError(str(error)) from None


def _prepare_cuda() -> None:
    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "is built without CUDA"
        raise DeviceError(f"the reference device cuda is not available: torch {torch.__version__} {cause}")
    torch.backends.cudnn.allow_tf32 = False  # TF32 has a float16's precision.


def assert_conforms(case: OpCase, *, opset_version: int = DEFAULT_OPSET) -> None:
    """Runs every sample of `case`, in each dtype and every mode but `errors`. Raises AssertionError if any fails."""
    with Harness(exhaustive=True, modes=MODES_OF_VALID_CALLS, opset=opset_version) as harness:
        results = [r for subject in subjects(case) for dtype in subject.dtypes for r in harness.run("", subject, dtype)]
    if failures := [result for result in results if result.row.outcome == "failed"]:
        raise AssertionError("\n".join([f"{len(failures)} of {len(results)} samples failed", *map(str, failures[:5])]))
    if all(result.row.outcome == "inapplicable" for result in results):
        raise AssertionError(f"no sample of {case.name} ran")
