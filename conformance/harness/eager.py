"""Runs a sample in PyTorch, for the answer that a file must give."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance.spec.gradients import Gradients, differentiate
from atenforge.conformance.spec.samples import Sample
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.errors import first_line
from atenforge.converters.frontends.source import copy_with_gaps


class NotApplicableError(Exception):
    """PyTorch itself rejects the sample, so there is nothing to match."""


@dataclasses.dataclass(frozen=True)
class Answered:
    sample: Sample
    expected: list[torch.Tensor]

    @staticmethod
    def of(function: Callable[..., Any], sample: Sample) -> Answered:
        if not (expected := answer(function, sample)):
            raise NotApplicableError("PyTorch gives no result for it")
        return Answered(sample, expected)

    @property
    def is_empty(self) -> bool:
        return not any(x.numel() for x in self.expected)

    @property
    def types(self) -> list[tuple[int, torch.dtype]]:
        """What a file can't change with its inputs' sizes."""
        return [(x.ndim, x.dtype) for x in (*self.sample.tensors, *self.expected)]


def answer(function: Callable[..., Any], sample: Sample, device: str = "cpu") -> list[torch.Tensor]:
    """From a plain call, so that no quirk of the capture can agree with a wrong lowering."""
    leaves = pytree.tree_leaves(result_of(function, sample if device == "cpu" else sample.on(device)))
    return [torch.as_tensor(leaf).resolve_conj().resolve_neg().cpu() for leaf in leaves if leaf is not None]


def result_of(function: Callable[..., Any], sample: Sample) -> Any:
    """The sample is left as it was."""
    given = sample.map_tensors(copy_with_gaps)
    if isinstance(given.input, torch.nn.Module) and any(True for _ in given.input.buffers()):
        given = dataclasses.replace(given, input=copy.deepcopy(given.input))
    try:
        with torch.no_grad():
            result = function(given.input, *given.args, **given.kwargs)
    except Exception as error:
        raise NotApplicableError(f"PyTorch rejects it: {first_line(error)}") from error
    if result is NotImplemented:
        raise NotApplicableError("PyTorch rejects it: the operator returns NotImplemented")
    return result


def differentiated(function: Callable[..., Any], sample: Sample, order: int) -> tuple[Gradients, Sample]:
    try:
        return differentiate(function, sample, order)
    except Exception as error:
        raise NotApplicableError(f"PyTorch has no such gradient: {first_line(error)}") from error
