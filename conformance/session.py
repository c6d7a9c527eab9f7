"""One run of the harness: what the generated tests, `atenforge conform` and a user's own tests share."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from types import TracebackType

import torch

from atenforge.conformance.gates import Environment
from atenforge.conformance.metadata import MODES, OpCase, Setting
from atenforge.conformance.results_file import Row
from atenforge.conformance.runner import Outcome, Runner
from atenforge.conformance.runtime import Runtime
from atenforge.conformance.samples import Sample
from atenforge.conformance.selection import EXHAUSTIVE, QUICK, run_samples
from atenforge.conformance.subjects import Subject, subjects
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.targets import DEFAULT_OPSET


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
class Session:
    exhaustive: bool = False
    modes: Collection[str] = MODES
    only_sample: int | None = None
    seed: int = 0
    opset: int = DEFAULT_OPSET
    device: str = "cpu"

    def __enter__(self) -> Session:
        self._pins = Environment.installed()
        self._runner = Runner(Runtime(self.device), f"onnxruntime=={self._pins.onnxruntime}", self.opset)
        self._runner.runtime.require_device()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._runner.runtime.close()

    def run(self, family: str, subject: Subject, dtype: torch.dtype) -> Iterator[Result]:
        quota = EXHAUSTIVE if self.exhaustive else QUICK
        for mode in (mode for mode in MODES if mode in self.modes):
            setting = Setting(subject.variant, dtype, mode, self.device, self._pins)
            outcomes = run_samples(self._runner, subject, setting, quota, seed=self.seed, only=self.only_sample)
            for number, sample, outcome in outcomes:
                row = Row(
                    family=family,
                    op=subject.name,
                    overloads=list(outcome.overloads),
                    dtype=dtype_name(dtype),
                    mode=mode,
                    sample=number,
                    seed=self.seed,
                    device=self.device,
                    torch=self._pins.torch,
                    onnxruntime=self._pins.onnxruntime,
                    opset=self.opset,
                    outcome=outcome.status,
                    stage=outcome.stage,
                    error=outcome.largest_error,
                    message=outcome.message,
                )
                yield Result(row, sample, outcome)


def assert_conforms(case: OpCase, *, opset_version: int = DEFAULT_OPSET) -> None:
    """Runs every sample of `case`, in each of its dtypes and every mode, and raises AssertionError if any fails."""
    with Session(exhaustive=True, opset=opset_version) as session:
        results = [r for subject in subjects(case) for dtype in subject.dtypes for r in session.run("", subject, dtype)]
    if failures := [result for result in results if result.row.outcome == "failed"]:
        raise AssertionError("\n".join([f"{len(failures)} of {len(results)} samples failed", *map(str, failures[:5])]))
    if all(result.row.outcome == "inapplicable" for result in results):
        raise AssertionError(f"no sample of {case.name} ran")
