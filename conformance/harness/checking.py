"""Holds what a file gave for one sample against what PyTorch gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.conformance.harness.eager import Answered, answer
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.harness.rounding import answer_in_float64, compare_gradients
from atenforge.conformance.harness.trials import Output
from atenforge.conformance.results_file import BY_FLOAT64, BY_FLOAT64_GRADIENT, BY_TYPES
from atenforge.conformance.spec.comparison import MismatchError, Results, compare_types
from atenforge.conformance.spec.entries import GRADIENT_ORDERS, Setting
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Sample


def check(
    case: OpCase,
    setting: Setting,
    function: Callable[..., Any],
    run: Answered,
    original: Sample,
    outputs: Sequence[Output],
    *,
    draws: bool = False,
) -> str:
    """Returns a note if the results passed in a weaker way than usual."""
    expected, note = run.expected, ""
    # Only after the CPU has taken the sample, since an index out of bounds would ruin the GPU's context.
    if setting.environment.reference != "cpu":
        expected = answer(function, run.sample, setting.environment.reference)
    actual = [_restored(x.value, expected[i : i + 1]) for i, x in enumerate(outputs)]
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
        for value, (_, declared) in zip(actual, outputs, strict=True):
            if declared != list(value.shape):
                raise MismatchError(f"the lowering declares the shape {declared} for a {list(value.shape)} result")
    except AssertionError as error:
        raise StageError("mismatch", str(error), getattr(error, "largest_error", None)) from error
    return note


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
