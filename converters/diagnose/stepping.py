"""Compares a program that has state with PyTorch, over several calls."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import torch

from atenforge.converters.diagnose.comparison import ReferenceRunError, flat_results, require_results
from atenforge.converters.errors import VerificationError, first_line
from atenforge.converters.frontends.source import Source, varied
from atenforge.converters.program import Program
from atenforge.converters.request import Example

# After the calls that it takes to reach each of the file's graphs.
_FURTHER_CALLS = 5


class StepError(VerificationError):
    """Has the inputs of the call that went wrong, state included, and PyTorch's results."""

    def __init__(self, message: str, inputs: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> None:
        super().__init__(message)
        self.inputs, self.expected = inputs, expected


def verify_steps(program: Program, source: Source, example: Example, phases: int) -> int:
    """Raises VerificationError unless each call gives the same results. Returns how many calls it has compared.

    The last but one has the sizes of the source's own example, so that the state meets a change of sizes. The calls end
    early where PyTorch raises, as it does once a cache of a fixed size is full.
    """
    calls = [varied((example.args, example.kwargs), step) for step in range(phases + _FURTHER_CALLS)]
    calls[-2] = source.args, source.kwargs
    results, error = source.reference_calls(calls)
    if not results:
        assert error
        raise ReferenceRunError(f"PyTorch can't run the model at {example.label}: {first_line(error)}") from error
    program.reset()
    try:
        for step, ((args, kwargs), result) in enumerate(zip(calls, results, strict=False), 1):
            call = dataclasses.replace(example, label=f"{example.label}, in call {step}", args=args, kwargs=kwargs)
            inputs, expected = program._inputs(args, kwargs), flat_results(result)
            try:
                require_results(program, call, expected)
            except VerificationError as mismatch:
                raise StepError(str(mismatch), inputs, expected) from mismatch.__cause__
    finally:
        program.reset()
    return len(results)
