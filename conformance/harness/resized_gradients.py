"""The `dynamic_backward` mode: one exported gradient, run at each of several sizes that PyTorch takes.

An axis is dynamic if it varies among those, and axes that vary alike share a name. So what the sample's own arguments
fix stays fixed, and the gradients of the results get their names without a rule for each op.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import torch

from atenforge.conformance.harness.dynamic import refilled
from atenforge.conformance.harness.eager import Answered, NotApplicableError, differentiated
from atenforge.conformance.harness.trials import Exporter, Trial
from atenforge.conformance.spec.gradients import Gradients, without_seeds
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Sample


def resized_gradients_trial(exporter: Exporter, function: Gradients, example: Answered, case: OpCase) -> Trial:
    runs = [example, *_at_other_sizes(function, example, case)]
    if len(runs) == 1:
        raise NotApplicableError("PyTorch takes it at no other size")
    trial = exporter.export(function, example.sample, _dynamic_axes([run.sample for run in runs]))
    return exporter.at_several_sizes(trial, runs)


def _dynamic_axes(samples: Sequence[Sample]) -> list[dict[int, str]]:
    axes = []
    for tensors in zip(*(sample.tensors for sample in samples), strict=True):
        sizes = zip(*(x.shape for x in tensors), strict=True)
        axes.append({i: "_".join(map(str, ["n", *n])) for i, n in enumerate(sizes) if len(set(n)) > 1})
    return axes


def _at_other_sizes(function: Gradients, example: Answered, case: OpCase) -> Iterator[Answered]:
    for sample in _resized(without_seeds(example.sample)):
        with contextlib.suppress(NotApplicableError):
            if mended := case.resize(sample) if case.resize else sample:
                gradients, seeded = differentiated(function.function, mended, 1)
                other = Answered.of(gradients, seeded)
                if gradients.by == function.by and other.types == example.types:
                    yield other


def _resized(sample: Sample) -> Iterator[Sample]:
    """Some of PyTorch's backward kernels write out of bounds at tiny sizes, so only a leading dim shrinks, to 1."""
    varying = sorted({size for x in sample.tensors for size in x.shape if size > 1})
    inner = {size for x in sample.tensors for size in x.shape[1:]}
    changes = [{size: size + 3 for size in varying}] * (len(varying) > 1)
    changes += [{size: size + 1} for size in varying] + [{size: 1} for size in varying if size not in inner]
    generator = torch.Generator().manual_seed(0)
    for change in changes:
        tensors = (refilled(x, [change.get(size, size) for size in x.shape], generator) for x in sample.tensors)
        yield sample.with_tensors(
            [_without_ties(x, old, generator) for x, old in zip(tensors, sample.tensors, strict=True)]
        )


def _without_ties(x: torch.Tensor, original: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """A tensor grows by repeating its values. PyTorch leaves open which of two equal ones gets a gradient."""
    if x.numel() <= original.numel() or not x.is_floating_point():
        return x
    shares = torch.randperm(x.numel(), generator=generator).view(x.shape) / x.numel()
    values, order = (x * (1 - shares / 64).to(x.dtype)).flatten().sort()
    # Among thousands of floats, two are still equal by chance.
    is_tied = (values[1:] == values[:-1]) & values[1:].isfinite()
    values[1:] = torch.where(is_tied, values[1:].nextafter(torch.zeros_like(values[1:])), values[1:])
    return values.scatter(0, order, values).view(x.shape)
