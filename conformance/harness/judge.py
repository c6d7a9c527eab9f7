"""Runs one sample through one mode, and holds the outcome against the case's expectations."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.dynamic import dynamic_trial
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.resized_gradients import resized_gradients_trial
from atenforge.conformance.harness.rounding import answer_in_float64, compare_gradients
from atenforge.conformance.harness.trials import (
    NotApplicableError,
    Recording,
    Trial,
    answer,
    differentiated,
    export_trial,
    record,
    static_trial,
)
from atenforge.conformance.results_file import BY_FLOAT64, BY_TYPES
from atenforge.conformance.spec.comparison import MismatchError, Results, compare_types
from atenforge.conformance.spec.entries import GRADIENT_ORDERS, Expectation, Mode, Setting, Stage
from atenforge.conformance.spec.gradients import Gradients
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Sample
from atenforge.conformance.spec.subjects import Subject
from atenforge.converters.errors import ExportError, UnsupportedModelError
from atenforge.ops import UnsupportedError
from atenforge.ops.core.errors import DtypeTooNewError
from atenforge.ops.core.targets import DEFAULT_OPSET
from atenforge.ops.runtimes.choice import parse_target

Status = Literal["passed", "failed", "xfailed", "skipped", "inapplicable"]


@dataclasses.dataclass(frozen=True)
class Outcome:
    status: Status
    stage: Stage | None = None
    message: str = ""
    largest_error: float | None = None
    overloads: Sequence[str] = ()
    # For reproducing a failure.
    trial: Trial | None = None
    recording: Recording | None = None

    def held_to(self, xfail: Expectation | None) -> Outcome:
        if xfail is None or self.status in ("inapplicable", "xfailed"):
            return self
        if self.stage == xfail.stage and not self.message.startswith(_BUG):
            return dataclasses.replace(self, status="xfailed", message=xfail.scope.reason)
        instead = f"it failed at {self.stage}: {self.message}" if self.stage else "it passed"
        message = f"expected to fail at {xfail.stage} ({xfail.scope.reason}), but {instead}"
        return dataclasses.replace(self, status="failed", message=message)


@dataclasses.dataclass
class SampleJudge:
    process: DeviceProcess
    target: str = "onnxruntime"
    opset: int = DEFAULT_OPSET
    contrib_ops: bool = False

    def run(self, subject: Subject, setting: Setting, sample: Sample, listed: Expectation | None = None) -> Outcome:
        """`listed` is from an expectations file. It can't be about a sample that never reaches the runtime."""
        expectation = subject.case.expectation(setting, sample)
        if listed and (expectation is None or expectation.stage not in (None, "convert")):
            expectation = listed
        if expectation and expectation.stage is None:
            return Outcome("skipped", message=expectation.scope.reason)
        return self._attempt(subject, setting, sample).held_to(expectation)

    def _attempt(self, subject: Subject, setting: Setting, sample: Sample) -> Outcome:
        function, order = subject.function(setting.mode), GRADIENT_ORDERS.get(setting.mode)
        try:
            function, call = differentiated(function, sample, order) if order else (function, sample)
            recording = record(function, call)
        except NotApplicableError as error:
            # A sample of our own is a valid call, and has a first derivative if its case says so.
            return Outcome("failed" if subject.case.samples and order != 2 else "inapplicable", message=str(error))
        overloads = sorted({str(node.target) for node in recording.graph.nodes if hasattr(node.target, "namespace")})
        trial, failing, note = None, recording, ""
        try:
            trial = self._trial(subject.case, setting.mode, function, recording)
            self.process.load(trial.model)
            for failing in trial.recordings:
                note = self._check(subject.case, setting, function, trial, failing, sample) or note
        except NotApplicableError as error:
            return Outcome("inapplicable", message=str(error))
        except StageError as error:
            message = str(error) if failing is recording else f"at the sizes {failing.sample}: {error}"
            refused = error.stage == "convert" and not message.startswith(_BUG)
            is_stopped = refused or error.stage == "run"
            if is_stopped and setting.mode == "dynamic_backward" and subject.case.fixed_gradient_dims:
                return Outcome("xfailed", error.stage, subject.case.fixed_gradient_dims, overloads=overloads)
            allowed = isinstance(_first_cause(error.__cause__), DtypeTooNewError) or (
                refused
                and not subject.case.complex
                and any(x.is_complex() for x in (*sample.tensors, *recording.expected))
            )
            return Outcome(
                "xfailed" if allowed else "failed", error.stage, message, error.largest_error, overloads, trial, failing
            )
        return Outcome("passed", message=self.process.note or note, overloads=overloads)

    def _trial(self, case: OpCase, mode: Mode, function: Callable[..., Any], recording: Recording) -> Trial:
        target = parse_target(self.target, self.opset, contrib_ops=self.contrib_ops)
        options: dict[str, Any] = {"runtime": self.target, "opset_version": self.opset, "contrib_ops": self.contrib_ops}
        try:
            if recording.reads_values and mode in ("dynamic", "plain"):
                raise NotApplicableError("its Python code reads a tensor's values, so only `export` can capture it")
            if mode == "dynamic_backward":
                assert isinstance(function, Gradients)
                return resized_gradients_trial(recording, function, case, **options)
            if mode == "export" or mode in GRADIENT_ORDERS or recording.reads_values:
                return export_trial(recording, function, **options)
            if mode == "dynamic":
                return dynamic_trial(recording, function, case, target)
            return static_trial(recording, target, legalized=mode != "plain")
        except (NotApplicableError, StageError):
            raise
        except Exception as error:
            cause = _first_cause(error) or error
            if isinstance(cause, UnsupportedError | ExportError):
                raise StageError("convert", str(error)) from error
            raise StageError("convert", _BUG + "".join(traceback.format_exception(cause, limit=-5))) from error

    def _check(
        self,
        case: OpCase,
        setting: Setting,
        function: Callable[..., Any],
        trial: Trial,
        recording: Recording,
        original: Sample,
    ) -> str:
        """Returns a note if the results passed in a weaker way than usual."""
        expected, note = recording.expected, ""
        # Only after the CPU has taken the sample, since an index out of bounds would ruin the GPU's context.
        if setting.environment.reference != "cpu":
            expected = answer(function, recording.sample, setting.environment.reference)
        outputs = self.process.run([*recording.sample.tensors, *trial.scalars])
        runtime_sizes = outputs.pop().tolist() if any(None in shape for shape in trial.declared) else []
        actual = [_restored(x, expected[i : i + 1]) for i, x in enumerate(outputs)]
        tolerances = [entry for entry in case.tolerances if entry.scope.matches(setting, original)]
        results = Results(recording.sample, actual, expected, tolerances)
        try:
            _compare_types(results)
            if setting.mode not in GRADIENT_ORDERS:
                _compare(case, results, lambda: answer_in_float64(function, recording.sample))
            elif recording.draws and (case.nondeterministic or setting.mode == "dynamic_backward"):
                # Otherwise what is drawn after seeding the generator, as OpInfos do, is a constant of the file.
                note = BY_TYPES
            elif compare_gradients(results, function):
                note = BY_FLOAT64
            for output, shape in zip(actual, trial.declared, strict=False):
                declared = [runtime_sizes.pop(0) if size is None else size for size in shape]
                if declared != list(output.shape):
                    raise MismatchError(f"the lowering declares the shape {declared} for a {list(output.shape)} result")
        except AssertionError as error:
            raise StageError("mismatch", str(error), getattr(error, "largest_error", None)) from error
        return note


# A lowering that crashes has not refused, so no xfail excuses it.
_BUG = "a bug in the converter:\n"


def _first_cause(error: BaseException | None) -> BaseException | None:
    return error.problems[0].cause if isinstance(error, UnsupportedModelError) else error


def _compare_types(results: Results) -> None:
    if len(results.actual) != len(results.expected):
        raise MismatchError(f"{len(results.actual)} outputs instead of {len(results.expected)}")
    for position, (actual, expected) in enumerate(zip(results.actual, results.expected, strict=True)):
        compare_types(actual, expected, f"output {position}")


def _compare(case: OpCase, results: Results, in_float64: Callable[[], Sequence[torch.Tensor]]) -> None:
    if case.comparison:
        case.comparison(results)
    elif not case.nondeterministic:
        for position, (actual, expected) in enumerate(zip(results.actual, results.expected, strict=True)):
            if position in case.shape_only:
                continue
            try:
                results.assert_close(actual, expected, f"output {position}")
            except MismatchError:
                if not any(entry.in_float64 for entry in results.tolerances):
                    raise
                results.assert_close(actual, expected, f"output {position}", in_float64()[position])


def _restored(output: torch.Tensor, expected: Sequence[torch.Tensor]) -> torch.Tensor:
    packed = output.shape[-1:] == (2,) and output.is_floating_point() and output.dtype != torch.bfloat16
    return torch.view_as_complex(output) if packed and expected and expected[0].is_complex() else output
