"""Runs one sample through one mode, and holds the outcome against the case's expectations."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.dynamic import dynamic_trial
from atenforge.conformance.harness.eager import Answered, NotApplicableError, answer, differentiated
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.out_variants import with_out
from atenforge.conformance.harness.rejections import require_rejection
from atenforge.conformance.harness.resized_gradients import resized_gradients_trial
from atenforge.conformance.harness.rounding import answer_in_float64, compare_gradients
from atenforge.conformance.harness.trials import Exporter, Trial
from atenforge.conformance.harness.watching import Calls
from atenforge.conformance.results_file import BY_FLOAT64, BY_FLOAT64_GRADIENT, BY_TYPES, FIXED_DIMS, NARROWED
from atenforge.conformance.spec.comparison import MismatchError, Results, compare_types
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
    failing: Answered | None = None
    # Whether its results have no elements, so that it shows little.
    is_empty: bool = False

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
        overloads = sorted(map(str, exporter.calls.ops))
        return dataclasses.replace(outcome, overloads=overloads).held_to(expectation)

    def exporter(self, mode: Mode) -> Exporter:
        runtime = "onnx" if mode == "plain" else self.target
        return Exporter(
            {"runtime": runtime, "opset_version": self.opset, "contrib_ops": self.contrib_ops},
            keeps_seeding=mode == "export" or mode in GRADIENT_ORDERS,
            checks_file=mode == "export" or mode in GRADIENT_ORDERS,
        )

    def _attempt(self, exporter: Exporter, subject: Subject, setting: Setting, sample: Sample) -> Outcome:
        case, mode = subject.case, setting.mode
        function, call = called_as(subject, mode, sample)
        if mode == "errors":
            try:
                require_rejection(exporter, self.process, function, call)
            except StageError as error:
                return Outcome("failed", error.stage, str(error))
            return Outcome("passed")
        trial, notes = None, []
        example = failing = Answered.of(function, call)
        try:
            trial = _trial(exporter, function, example, case, mode)
            self.process.load(trial.model)
            for failing in trial.runs:
                # A file can't change the number or the ranks of its results, as a split does with its sizes.
                may_stop = bool(case.fixed_dims) or failing.types != example.types
                if (outputs := self._outputs(trial, failing, may_stop=may_stop)) is None:
                    notes.append(NARROWED)
                else:
                    notes.append(_check(case, setting, function, trial, failing, sample, outputs, exporter.calls.draws))
        except StageError as error:
            return _failure(error, case, mode, trial, example, failing)
        note = next(filter(None, [self.process.note, *notes, FIXED_DIMS * trial.has_fixed_dims]), "")
        return Outcome("passed", message=note, is_empty=not any(x.numel() for x in example.expected))

    def _outputs(self, trial: Trial, run: Answered, *, may_stop: bool) -> list[torch.Tensor] | None:
        """None if one of the file's checks has stopped the run at other sizes than the sample's, and may."""
        try:
            return self.process.run([*run.sample.tensors, *trial.scalars])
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


def _trial(exporter: Exporter, function: Callable[..., Any], example: Answered, case: OpCase, mode: Mode) -> Trial:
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


def _check(
    case: OpCase,
    setting: Setting,
    function: Callable[..., Any],
    trial: Trial,
    run: Answered,
    original: Sample,
    outputs: list[torch.Tensor],
    draws: bool,
) -> str:
    """Returns a note if the results passed in a weaker way than usual."""
    expected, note = run.expected, ""
    # Only after the CPU has taken the sample, since an index out of bounds would ruin the GPU's context.
    if setting.environment.reference != "cpu":
        expected = answer(function, run.sample, setting.environment.reference)
    runtime_sizes = outputs.pop().tolist() if any(None in shape for shape in trial.declared) else []
    actual = [_restored(x, expected[i : i + 1]) for i, x in enumerate(outputs)]
    tolerances = [entry for entry in case.tolerances if entry.scope.matches(setting, original)]
    results = Results(run.sample, actual, expected, tolerances)
    try:
        _compare_types(results)
        if setting.mode not in GRADIENT_ORDERS:
            note = BY_FLOAT64 * _compare(case, results, lambda: answer_in_float64(function, run.sample))
        elif draws and (case.nondeterministic or setting.mode == "dynamic_backward"):
            # Otherwise what is drawn after seeding the generator, as OpInfos do, is a constant of the file.
            note = BY_TYPES
        elif compare_gradients(results, function):
            note = BY_FLOAT64_GRADIENT
        for output, shape in zip(actual, trial.declared, strict=False):
            declared = [runtime_sizes.pop(0) if size is None else size for size in shape]
            if declared != list(output.shape):
                raise MismatchError(f"the lowering declares the shape {declared} for a {list(output.shape)} result")
    except AssertionError as error:
        raise StageError("mismatch", str(error), getattr(error, "largest_error", None)) from error
    return note


_MODES_OF_EVERY_VALID_CALL = ("static", "numerics", "dynamic", "export", "plain", "backward")
# A lowering that crashes has not refused, so no xfail excuses it.
_BUG = "a bug in the converter:\n"


def _first_cause(error: BaseException | None) -> BaseException | None:
    return error.problems[0].cause if isinstance(error, UnsupportedModelError) else error


def _compare_types(results: Results) -> None:
    if len(results.actual) != len(results.expected):
        raise MismatchError(f"{len(results.actual)} outputs instead of {len(results.expected)}")
    for position, (actual, expected) in enumerate(zip(results.actual, results.expected, strict=True)):
        compare_types(actual, expected, f"output {position}")


def _compare(case: OpCase, results: Results, in_float64: Callable[[], Sequence[torch.Tensor]]) -> bool:
    """Whether any result needed the float64 one in order to pass."""
    exact: Sequence[torch.Tensor] = ()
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
                exact = exact or in_float64()
                results.assert_close(actual, expected, f"output {position}", exact[position])
    return bool(exact)


def _restored(output: torch.Tensor, expected: Sequence[torch.Tensor]) -> torch.Tensor:
    packed = output.shape[-1:] == (2,) and output.is_floating_point() and output.dtype != torch.bfloat16
    return torch.view_as_complex(output) if packed and expected and expected[0].is_complex() else output
