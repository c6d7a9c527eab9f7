"""Runs one sample through one mode, and holds the outcome against the case's expectations."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from atenforge.conformance.harness.checking import check
from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.dynamic import dynamic_trial
from atenforge.conformance.harness.eager import Answered, NotApplicableError, differentiated
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.out_variants import with_out
from atenforge.conformance.harness.rejections import rejected_trial, require_failed_run
from atenforge.conformance.harness.resized_gradients import resized_gradients_trial
from atenforge.conformance.harness.trials import Exporter, Output, Trial
from atenforge.conformance.harness.watching import Calls
from atenforge.conformance.limitations.rules import Failure
from atenforge.conformance.limitations.table import limitation_behind
from atenforge.conformance.results_file import FIXED_DIMS, NARROWED, OFF_DEVICE
from atenforge.conformance.spec.entries import GRADIENT_ORDERS, Expectation, Mode, Setting, Stage
from atenforge.conformance.spec.gradients import Gradients
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Sample
from atenforge.conformance.spec.subjects import Subject
from atenforge.converters.engine.checks import failed_check
from atenforge.converters.errors import CaptureError, ExportError, UnsupportedModelError
from atenforge.ops import UnsupportedError
from atenforge.ops.core.errors import DtypeTooNewError
from atenforge.ops.core.targets import DEFAULT_OPSET

Status = Literal["passed", "fallback", "failed", "xfailed", "skipped", "inapplicable"]


@dataclasses.dataclass(frozen=True)
class Outcome:
    status: Status
    stage: Stage | None = None
    message: str = ""
    largest_error: float | None = None
    overloads: Sequence[str] = ()
    # For reproducing a failure.
    trial: Trial | None = None
    failing: Answered | None = None
    # Whether its results have no elements, so that it shows little.
    is_empty: bool = False
    actual: Sequence[torch.Tensor] = ()  # What the failing run gave.

    @staticmethod
    def right(fallbacks: Sequence[str], note: str = "", *, is_empty: bool = False) -> Outcome:
        """Of a sample whose results match."""
        if fallbacks:
            return Outcome("fallback", message=OFF_DEVICE + ", ".join(fallbacks), is_empty=is_empty)
        return Outcome("passed", message=note, is_empty=is_empty)

    def explained(self, device: str, mode: Mode) -> Outcome:
        """An xfail, if it has failed by one of the device's limitations."""
        if self.status != "failed" or self.stage is None or self.message.startswith(_BUG):
            return self
        failure = Failure(self.stage, self.message, mode, self.trial.model if self.trial else b"", actual=self.actual)
        if self.failing:
            inputs = [*self.failing.sample.tensors, *(self.trial.scalars if self.trial else ())]
            failure = dataclasses.replace(failure, inputs=inputs, expected=self.failing.expected)
        limitation = limitation_behind(device, failure)
        return dataclasses.replace(self, status="xfailed", message=limitation.reason) if limitation else self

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
        exporter = self.exporter(setting.mode)
        try:
            outcome = self._attempt(exporter, subject, setting, sample)
        except NotApplicableError as error:
            # A sample of our own is a valid call, and has a first derivative if its case says so.
            is_promised = subject.case.samples and setting.mode in _MODES_OF_EVERY_VALID_CALL
            return Outcome("failed" if is_promised else "inapplicable", message=str(error))
        outcome = dataclasses.replace(outcome, overloads=exporter.calls.overloads(0))
        # An xfail of the metadata that names no device is about the CPU provider. Another may do better, or otherwise.
        binds = expectation is listed or setting.device == "cpu" or (expectation and expectation.scope.device)
        if binds or (expectation and expectation.stage == outcome.stage):
            outcome = outcome.held_to(expectation)
        return outcome if listed else outcome.explained(setting.device, setting.mode)

    def exporter(self, mode: Mode) -> Exporter:
        runtime = "onnx" if mode == "plain" else self.target
        options = {"runtime": runtime, "opset_version": self.opset, "contrib_ops": self.contrib_ops}
        return Exporter(options, as_saved=mode == "export" or mode in GRADIENT_ORDERS)

    def _attempt(self, exporter: Exporter, subject: Subject, setting: Setting, sample: Sample) -> Outcome:
        case, mode = subject.case, setting.mode
        function, call = called_as(subject, mode, sample)
        if mode == "errors":
            return self._attempt_rejected(exporter, function, call)
        trial, notes = None, []
        outputs: list[Output] | None = None
        example = failing = Answered.of(function, call)
        try:
            trial = trial_of(exporter, function, example, case, mode)
            self.process.load(trial.model)
            for failing in trial.runs:
                # A file can't change the number or the ranks of its results, as a split does with its sizes.
                may_stop = bool(case.fixed_dims) or failing.types != example.types
                if (outputs := self._outputs(trial, failing, may_stop=may_stop)) is None:
                    notes.append(NARROWED)
                else:
                    notes.append(check(case, setting, function, failing, sample, outputs, draws=exporter.calls.draws))
            fallbacks = self.process.fallbacks()
        except StageError as error:
            actual = [x.value for x in outputs or ()] if error.stage == "mismatch" else []
            return dataclasses.replace(_failure(error, case, mode, trial, example, failing), actual=actual)
        note = next(filter(None, [*notes, FIXED_DIMS * trial.has_fixed_dims]), "")
        return Outcome.right(fallbacks, note, is_empty=example.is_empty)

    def _attempt_rejected(self, exporter: Exporter, function: Callable[..., Any], call: Sample) -> Outcome:
        trial = None
        try:
            if trial := rejected_trial(exporter, function, call):
                require_failed_run(self.process, trial, function, call)
        except StageError as error:
            return Outcome("failed", error.stage, str(error), trial=trial, failing=Answered(call, []))
        return Outcome("passed")

    def _outputs(self, trial: Trial, run: Answered, *, may_stop: bool) -> list[Output] | None:
        """None if one of the file's checks has stopped the run at other sizes than the sample's, and may."""
        try:
            return trial.outputs(self.process.run([*run.sample.tensors, *trial.scalars]))
        except StageError as error:
            if may_stop and run is not trial.runs[0] and failed_check(error):
                return None
            raise


def called_as(subject: Subject, mode: Mode, sample: Sample) -> tuple[Callable[..., Any], Sample]:
    """The function that the mode exports, and its arguments."""
    function = subject.function(mode)
    if mode in GRADIENT_ORDERS:
        return differentiated(function, sample, GRADIENT_ORDERS[mode])
    return with_out(function, sample) if mode == "out" else (function, sample)


def calls_of(subject: Subject, mode: Mode, sample: Sample) -> Calls:
    """What an export of the sample asks of the engine. Nothing, if PyTorch rejects it or the export is refused."""
    exporter = Exporter()
    try:
        exporter.export(*called_as(subject, mode, sample))
    except (NotApplicableError, ExportError, UnsupportedError):
        return Calls()
    return exporter.calls


def trial_of(exporter: Exporter, function: Callable[..., Any], example: Answered, case: OpCase, mode: Mode) -> Trial:
    try:
        if mode == "dynamic_backward":
            assert isinstance(function, Gradients)
            return resized_gradients_trial(exporter, function, example, case)
        if mode == "dynamic":
            return dynamic_trial(exporter, function, example, case)
        return dataclasses.replace(exporter.export(function, example.sample), runs=[example])
    except (NotApplicableError, StageError):
        raise
    except Exception as error:
        cause = _first_cause(error) or error
        # PyTorch has taken the call, so an error in the model's run is the capture's fault.
        if isinstance(cause, UnsupportedError | ExportError) and not isinstance(cause, CaptureError):
            raise StageError("convert", str(error)) from error
        raise StageError("convert", _BUG + "".join(traceback.format_exception(cause, limit=-5))) from error


def _failure(
    error: StageError, case: OpCase, mode: Mode, trial: Trial | None, example: Answered, failing: Answered
) -> Outcome:
    message = str(error) if failing is example else f"at the sizes {failing.sample}: {error}"
    is_refused = error.stage == "convert" and not message.startswith(_BUG)
    if mode == "dynamic_backward" and case.fixed_gradient_dims and (is_refused or error.stage == "run"):
        return Outcome("xfailed", error.stage, case.fixed_gradient_dims)
    is_complex = any(x.is_complex() for x in (*example.sample.tensors, *example.expected))
    is_allowed = isinstance(_first_cause(error.__cause__), DtypeTooNewError) or (
        is_refused and is_complex and not case.complex
    )
    return Outcome("xfailed" if is_allowed else "failed", error.stage, message, error.largest_error, (), trial, failing)


_MODES_OF_EVERY_VALID_CALL = ("static", "numerics", "dynamic", "export", "plain", "backward")
# A lowering that crashes has not refused, so no xfail excuses it.
_BUG = "a bug in the converter:\n"


def _first_cause(error: BaseException | None) -> BaseException | None:
    return error.problems[0].cause if isinstance(error, UnsupportedModelError) else error
