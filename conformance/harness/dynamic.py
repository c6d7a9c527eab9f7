"""Dynamic mode: one file with symbolic sizes and run-time scalars, run at the sample's sizes and at others."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from atenforge.conformance.harness.eager import Answered, NotApplicableError
from atenforge.conformance.harness.trials import Exporter, Trial, input_name
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Sample
from atenforge.converters.errors import UnsupportedModelError
from atenforge.converters.frontends.source import resized
from atenforge.ops import UnsupportedError


def dynamic_trial(exporter: Exporter, function: Callable[..., Any], example: Answered, case: OpCase) -> Trial:
    """Axes of equal size share a name. What a refusal asks to have fixed is fixed: a dim, only if the case allows."""
    tensors = example.sample.tensors
    size_at = {f"dim {a} of {input_name(i)}": size for i, x in enumerate(tensors) for a, size in enumerate(x.shape)}
    wanted = {size for size in size_at.values() if size > 1}
    varying, fixed_scalars = set(wanted), set[str]()
    while True:
        axes = [{axis: f"n{size}" for axis, size in enumerate(x.shape) if size in varying} for x in tensors]
        try:
            trial = exporter.export(function, example.sample, axes, fixed_scalars)
        except (UnsupportedModelError, UnsupportedError) as refusal:
            if scalars := _named_by(refusal, exporter.scalar_names):
                fixed_scalars |= scalars
            elif case.fixed_dims and (sizes := {size_at[dim] for dim in _named_by(refusal, size_at)} & varying):
                varying -= sizes
            else:
                raise
        else:
            runs = [example, *_at_other_sizes(function, example, case, sorted(varying))]
            return dataclasses.replace(exporter.at_several_sizes(trial, runs), has_fixed_dims=varying != wanted)


def _named_by(refusal: Exception, names: Iterable[str]) -> set[str]:
    reason = refusal.problems[0].reason if isinstance(refusal, UnsupportedModelError) else str(refusal)
    return {name for name in names if re.search(rf"{re.escape(name)}(?!\.?\d)", reason)}


def _at_other_sizes(
    function: Callable[..., Any], example: Answered, case: OpCase, varying: list[int]
) -> Iterator[Answered]:
    changes = [{size: size + 3 for size in varying}] * (len(varying) > 1)
    changes += [{size: other} for size in varying for other in (size + 1, 1, 0)]
    generator = torch.Generator().manual_seed(0)
    for change in changes:
        sample: Sample | None = example.sample.with_tensors(
            [refilled(x, [change.get(size, size) for size in x.shape], generator) for x in example.sample.tensors]
        )
        sample = case.resize(sample) if case.resize and sample else sample
        if sample is not None:
            with contextlib.suppress(NotApplicableError):
                other = Answered.of(function, sample)
                if not _takes_a_short_cut(other, example, is_empty=0 in change.values()):
                    yield other


def _takes_a_short_cut(other: Answered, example: Answered, *, is_empty: bool) -> bool:
    """With nothing to sum or no elements at all, a few of PyTorch's ops give another dtype or rank. No file can."""
    changes_dtype = any(x.dtype != y.dtype for x, y in zip(other.expected, example.expected, strict=False))
    return changes_dtype or (is_empty and other.types != example.types)


def refilled(tensor: torch.Tensor, shape: list[int], generator: torch.Generator) -> torch.Tensor:
    """New floats are drawn from the tensor's own, which keeps them in the op's domain without repeating rows."""
    result = resized(tensor, shape).clone()
    if tensor.numel() and result.numel() > tensor.numel() and (tensor.is_floating_point() or tensor.is_complex()):
        kept = tuple(slice(min(old, new)) for old, new in zip(tensor.shape, shape, strict=True))
        result = tensor.flatten()[torch.randint(tensor.numel(), shape, generator=generator)]
        result[kept] = tensor[kept]
    return result
