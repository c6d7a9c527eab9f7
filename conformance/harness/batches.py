"""Runs several samples of an op as one file, since most of a small export's time, and of its loading, is overhead.

Each keeps its own inputs and outputs, and is judged as it would be alone. If anything goes wrong, or a node
leaves the device, each is run alone.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from atenforge.conformance.harness.checking import check
from atenforge.conformance.harness.eager import Answered, NotApplicableError
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.judge import Outcome, SampleJudge
from atenforge.conformance.harness.watching import END_OF_SAMPLE
from atenforge.conformance.spec.entries import Setting
from atenforge.conformance.spec.samples import Sample
from atenforge.conformance.spec.subjects import Subject

MOST_SAMPLES = 32
_MOST_ELEMENTS = 100_000
_MODES = ("static", "numerics", "strided")


def may_share_a_file(subject: Subject, setting: Setting, sample: Sample) -> bool:
    is_small = sum(x.numel() for x in sample.tensors) <= _MOST_ELEMENTS
    is_plain = setting.mode in _MODES and not subject.case.nondeterministic
    return is_small and is_plain and subject.case.expectation(setting, sample) is None


def run_batch(
    judge: SampleJudge, subject: Subject, setting: Setting, samples: Sequence[Sample], alone: Callable[[int], Outcome]
) -> Iterator[Outcome]:
    """`alone` runs the sample at a position by itself."""
    try:
        outcomes = _together(judge, subject, setting, samples) if len(samples) > 1 else {}
    except Exception as error:
        yield from _each_alone(len(samples), alone, error)
    else:
        yield from (outcomes.get(position) or alone(position) for position in range(len(samples)))


def _together(judge: SampleJudge, subject: Subject, setting: Setting, samples: Sequence[Sample]) -> dict[int, Outcome]:
    """The outcomes by position, of those that PyTorch takes. Raises unless all of them pass."""
    function, runs = subject.function(setting.mode), {}
    for position, sample in enumerate(samples):
        try:
            runs[position] = Answered.of(function, sample)
        except NotApplicableError:
            continue
    if not runs:
        return {}
    joined = Sample([(run.sample.input, run.sample.args, tuple(run.sample.kwargs.items())) for run in runs.values()])
    exporter = judge.exporter(setting.mode)
    trial = exporter.export(functools.partial(_in_turn, function), joined)
    judge.process.load(trial.model)
    outputs = iter(trial.outputs(judge.process.run(joined.tensors)))
    if judge.process.fallbacks():
        return {}
    outcomes = {}
    for turn, (position, run) in enumerate(runs.items()):
        is_last = turn == len(runs) - 1  # It takes any output too many, and fails.
        own = list(itertools.islice(outputs, None if is_last else len(run.expected)))
        note = check(subject.case, setting, function, run, run.sample, own)
        overloads = exporter.calls.overloads(turn)
        outcomes[position] = Outcome("passed", message=note, overloads=overloads, is_empty=run.is_empty)
    return outcomes


def _in_turn(function: Callable[..., Any], calls: Sequence[Any]) -> list[Any]:
    results = []
    for input, args, keywords in calls:
        results.append(function(input, *args, **dict(keywords)))
        END_OF_SAMPLE()
    return results


def _each_alone(count: int, alone: Callable[[int], Outcome], error: Exception) -> Iterator[Outcome]:
    """If none of them explains the error, the last one fails with it."""
    is_explained = False
    for position in range(count):
        outcome = alone(position)
        is_explained |= outcome.stage is not None
        if position == count - 1 and not is_explained:
            message = f"it passes alone, as do the {count - 1} before it, but not in one file with them: {error}"
            stage = error.stage if isinstance(error, StageError) else "convert"
            outcome = dataclasses.replace(outcome, status="failed", stage=stage, message=message)
        yield outcome
