"""Runs random calls of a layer on a device, and shrinks the first that fails."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import hypothesis
import torch
from hypothesis import strategies as st

from atenforge.conformance.harness.driver import Harness, Result
from atenforge.conformance.harness.eager import Answered, answer
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.judge import Outcome
from atenforge.conformance.harness.trials import Trial, on_tensors
from atenforge.conformance.random_shapes.judging import judge
from atenforge.conformance.random_shapes.layers import LAYERS, Call, Layer
from atenforge.conformance.spec.samples import Sample, sample
from atenforge.converters.api import export
from atenforge.converters.errors import ExportError
from atenforge.ops.core.dtypes import dtype_name

FAMILY = "random_shapes"
QUICK_CALLS = 5
TESTS = {
    f"{FAMILY}.{name}-{dtype_name(dtype)}": (layer, dtype)
    for name, layer in LAYERS.items()
    for dtype in (torch.float32, torch.float16)
}


class _FailedError(Exception):
    pass


def run(harness: Harness, test: str, calls: int = QUICK_CALLS) -> Iterator[Result]:
    """A result for each call up to the first that fails, and in that one's place the smallest failure found."""
    layer, dtype = TESTS[test]
    listed = harness.listed(test, "export", 0)
    if listed and listed.stage is None:
        tried = [(sample(None), Outcome("skipped", message=listed.scope.reason))]
    else:
        tried = search(harness, layer, dtype, calls, f"{test} {harness.seed}")
        # Which calls are drawn is not for a file to know, so it speaks of the search as a whole.
        tried[-1] = tried[-1][0], tried[-1][1].held_to(listed)
    for number, (given, outcome) in enumerate(tried):
        yield Result(harness.row(FAMILY, test.rpartition("-")[0], dtype, "export", number, outcome), given, outcome)


def search(harness: Harness, layer: Layer, dtype: torch.dtype, calls: int, seed: str) -> list[tuple[Sample, Outcome]]:
    tried: list[tuple[Sample, Outcome]] = []
    known: dict[str, tuple[Sample, Outcome]] = {}  # Many draws give the same call.

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=calls,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(st.composite(lambda draw: layer(draw))())
    def holds(call: Call) -> None:
        if (key := repr(call)) not in known:
            given = _filled(call, harness.seed)
            known[key] = given, _attempt(harness, call, given, dtype)
        tried.append(known[key])
        if tried[-1][1].status == "failed":
            raise _FailedError

    try:
        holds()
    except _FailedError:
        # Hypothesis ends on its smallest failure.
        return [*itertools.takewhile(lambda pair: pair[1].status != "failed", tried), tried[-1]]
    return tried


def _filled(call: Call, seed: int) -> Sample:
    """No value is nearer to zero than 1/16, so that a quotient stays within float16."""
    generator = torch.Generator().manual_seed(seed)
    normal = (torch.randn(list(shape), generator=generator) * 2 for shape in call.shapes)
    return sample(*(x + x.sign() / 16 for x in normal), *call.args, **call.kwargs)


def _attempt(harness: Harness, call: Call, given: Sample, dtype: torch.dtype) -> Outcome:
    process, rounded, trial = harness.judge.process, given.map_tensors(lambda x: x.to(dtype)), None
    try:
        inputs = tuple(x.clone() for x in rounded.tensors)
        function = on_tensors(call.function, rounded)
        program = export(function, inputs, runtime=harness.judge.target, opset_version=harness.opset)
        trial = Trial(program.model_proto.SerializeToString())
        process.load(trial.model)
        judge(call, given, process.run(rounded.tensors), dtype)
        return Outcome.right(process.fallbacks())
    except ExportError as error:
        return Outcome("failed", "convert", str(error))
    except (StageError, AssertionError) as error:
        failing = Answered(rounded, [x.to(dtype) for x in answer(call.function, given)])
        stage = error.stage if isinstance(error, StageError) else "mismatch"
        return Outcome("failed", stage, str(error), getattr(error, "largest_error", None), (), trial, failing)
