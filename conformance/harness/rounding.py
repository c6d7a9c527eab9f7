"""Tells rounding from a fault, by PyTorch's results in float64.

A gradient is a sum of terms that cancel, so two right programs can differ by far more than the rounding of the result.
How much more depends on the sample, and is measured: it is how far PyTorch itself is from its float64 result.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance.harness.eager import answer
from atenforge.conformance.spec.comparison import MismatchError, Results
from atenforge.conformance.spec.samples import Sample
from atenforge.converters.engine.torch_internals import pytree
from atenforge.ops import HALVES

# A gradient may be this many times as far from the float64 one as PyTorch's is.
_TIMES_PYTORCH = 4
# PyTorch's error may be small by luck, so it is also measured with the results' gradients scaled by these.
_SCALES = (1.0, 0.9, 0.7, 0.6)


def answer_in_float64(function: Callable[..., Any], sample: Sample) -> list[torch.Tensor]:
    wider = {**dict.fromkeys((*HALVES, torch.float32), torch.float64), torch.complex64: torch.complex128}

    def widen(x: Any) -> Any:
        if isinstance(x, torch.dtype):
            return wider.get(x, x)
        return x.to(widen(x.dtype)) if isinstance(x, torch.Tensor) else x

    # An op that turns integers into floats computes in the default dtype.
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        return answer(function, Sample(*pytree.tree_map(widen, (sample.input, sample.args, sample.kwargs))))
    finally:
        torch.set_default_dtype(default)


def compare_gradients(results: Results, function: Callable[..., Any]) -> bool:
    """Whether any needed the float64 gradient in order to pass."""
    measured = None
    for position, (actual, expected) in enumerate(zip(results.actual, results.expected, strict=True)):
        try:
            results.assert_close(actual, expected, f"gradient {position}")
        except MismatchError:
            measured = measured or _exact_with_errors(function, results.sample)
            exact, error = measured[position]
            results.assert_close(actual, expected, f"gradient {position}", exact, _TIMES_PYTORCH * error)
    return measured is not None


def _exact_with_errors(function: Callable[..., Any], sample: Sample) -> list[tuple[torch.Tensor, float]]:
    """Each gradient in float64, with PyTorch's largest error in it."""
    samples = [_scaled(sample, scale) for scale in _SCALES]
    exact = [answer_in_float64(function, each) for each in samples]
    errors = [
        list(map(_rounding_error, answer(function, each), wide)) for each, wide in zip(samples, exact, strict=True)
    ]
    return list(zip(exact[0], map(max, *errors), strict=True))


def _scaled(sample: Sample, scale: float) -> Sample:
    seeds = pytree.tree_map(lambda x: x * scale, sample.kwargs["seeds"])
    return dataclasses.replace(sample, kwargs=sample.kwargs | {"seeds": seeds})


def _rounding_error(result: torch.Tensor, exact: torch.Tensor) -> float:
    """No more than half the digits count as rounding: beyond that, the two may have broken a tie differently."""
    if not result.numel():
        return 0.0
    error, size = (float(x.abs().nan_to_num(0, 0).max()) for x in (result.to(exact.dtype) - exact, exact))
    return min(error, torch.finfo(result.dtype).eps ** 0.5 * max(size, 1))
