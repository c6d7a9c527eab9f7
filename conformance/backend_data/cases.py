"""Makes a self-contained test of a sample: a file, its inputs, PyTorch's results and one tolerance.

Whoever reads such a test compares element by element, and knows nothing of the op. So a sample is left out if its case
is judged in any other way, or if ONNX Runtime's CPU provider does not pass that very comparison.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import RemoveUnusedNodesPass

from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.eager import Answered, NotApplicableError
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.judge import called_as, trial_of
from atenforge.conformance.harness.selection import Quota, seeded_for, select
from atenforge.conformance.harness.trials import Exporter, Trial
from atenforge.conformance.spec.comparison import tolerance_of
from atenforge.conformance.spec.entries import Mode, Setting
from atenforge.conformance.spec.gates import Environment
from atenforge.conformance.spec.samples import Sample
from atenforge.conformance.spec.subjects import Subject
from atenforge.converters.output.loaded_model import at_boundary

_CHECKED_ON = "onnxruntime"


class DataSet(NamedTuple):
    inputs: Sequence[torch.Tensor]
    outputs: Sequence[torch.Tensor]


@dataclasses.dataclass(frozen=True)
class BackendTest:
    name: str
    model: onnx.ModelProto
    data_sets: Sequence[DataSet]
    rtol: float
    atol: float


class LeftOut(NamedTuple):
    reason: str


@dataclasses.dataclass(frozen=True)
class Maker:
    cpu: DeviceProcess
    quota: Quota
    modes: Collection[Mode]
    runtime: str
    opset: int
    seed: int

    def tests(self, subject: Subject, dtype: torch.dtype) -> Iterator[BackendTest | LeftOut]:
        for mode in self.modes:
            setting = Setting(subject.variant, dtype, mode, "cpu", Environment.installed())
            selection = select(subject, setting, self.quota, seed=self.seed)
            wanted = len(selection.required) + selection.wanted
            for number in (*selection.required, *selection.candidates):
                name = f"{subject.test_id(dtype)} {mode} {number}"
                try:
                    yield self._test(name, subject, setting, selection.samples[number], number)
                except NotApplicableError:
                    continue
                if (wanted := wanted - 1) == 0:
                    break

    def _test(
        self, name: str, subject: Subject, setting: Setting, sample: Sample, number: int
    ) -> BackendTest | LeftOut:
        case = subject.case
        if case.nondeterministic or case.comparison or case.shape_only:
            return LeftOut("random, or with more than one right answer")
        if case.expectation(setting, sample):
            return LeftOut("known to fail")

        def export(runtime: str) -> Trial:
            with seeded_for(self.seed, subject, number):
                function, call = called_as(subject, setting.mode, sample)
                exporter = Exporter({"runtime": runtime, "opset_version": self.opset})
                return trial_of(exporter, function, Answered.of(function, call), case, setting.mode)

        try:
            checked = export(_CHECKED_ON)
            trial = checked if self.runtime == _CHECKED_ON else export(self.runtime)
        except StageError:
            return LeftOut("refused by the exporter")
        entries = [entry for entry in case.tolerances if entry.scope.matches(setting, sample)]
        tolerances = [tolerance_of(x, entries) for run in checked.runs for x in run.expected]
        rtol, atol = map(max, zip(*tolerances, strict=True))
        if not self._passes_on_cpu(checked, rtol, atol):
            return LeftOut("not matched element by element on the CPU provider")
        return BackendTest(name, _without_declared_sizes(trial), _data_sets(trial), rtol, atol)

    def _passes_on_cpu(self, trial: Trial, rtol: float, atol: float) -> bool:
        try:
            self.cpu.load(trial.model)
            results = [(self.cpu.run(inputs), outputs) for inputs, outputs in _data_sets(trial)]
        except StageError:
            return False
        pairs = [pair for actual, expected in results for pair in zip(actual, expected, strict=False)]
        return all(
            (got.dtype, got.shape) == (want.dtype, want.shape)
            and torch.allclose(got.double(), want.double(), rtol, atol, equal_nan=True)
            for got, want in pairs
        )


def _data_sets(trial: Trial) -> list[DataSet]:
    return [
        DataSet([*map(at_boundary, run.sample.tensors), *trial.scalars], [*map(at_boundary, run.expected)])
        for run in trial.runs
    ]


def _without_declared_sizes(trial: Trial) -> onnx.ModelProto:
    """The harness adds an output of its own to a file with dynamic sizes."""
    model = ir.from_proto(onnx.load_from_string(trial.model))
    if len(model.graph.outputs) > len(trial.declared):
        model.graph.outputs.pop()
        RemoveUnusedNodesPass()(model)
    return ir.to_proto(model)
