"""Turns an op and its sample into a call that returns gradients, for the backward modes.

That call is a sample like any other. Its keyword `seeds` holds, for each order of derivative, the gradients of the
results, so those are graph inputs too.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch

from atenforge.conformance.spec.samples import Sample
from atenforge.converters.engine.torch_internals import pytree


@dataclasses.dataclass(frozen=True)
class Gradients:
    """The gradients of `function`, by the tensors at the positions `by` among the sample's."""

    function: Callable[..., Any]
    by: Collection[int]

    def __call__(self, input: Any, /, *args: Any, seeds: Sequence[Sequence[torch.Tensor]], **kwargs: Any) -> Any:
        return [x.detach() for x in self.run(Sample(input, args, kwargs), seeds, goes_on=False)]

    def run(self, sample: Sample, seeds: Sequence[Sequence[torch.Tensor]], *, goes_on: bool) -> list[torch.Tensor]:
        """The derivatives of the order `len(seeds)`. If it `goes_on`, only those that have derivatives themselves."""
        with torch.enable_grad():
            tensors = [x.detach().requires_grad_() if i in self.by else x for i, x in enumerate(sample.tensors)]
            given, variables = sample.with_tensors(tensors), [tensors[i] for i in self.by]
            results = pytree.tree_leaves(self.function(given.input, *given.args, **given.kwargs))
            for order, of_results in enumerate(seeds, 1):
                has_next = goes_on or order < len(seeds)
                if has_next:  # A gradient is linear in its seeds, and that derivative has formulas of its own.
                    of_results = [x.detach().requires_grad_() for x in of_results]
                found = torch.autograd.grad(
                    _differentiable(results), variables, of_results, allow_unused=True, create_graph=has_next
                )
                results, variables = [x for x in found if x is not None], [*variables, *of_results]
        return _differentiable(results) if goes_on else results


def _differentiable(results: Sequence[Any]) -> list[torch.Tensor]:
    return [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]


def differentiate(function: Callable[..., Any], sample: Sample, order: int) -> tuple[Gradients, Sample]:
    """By each floating tensor for which PyTorch has that derivative, with random seeds. Raises if there is none."""
    floating = [i for i, x in enumerate(sample.tensors) if x.is_floating_point() or x.is_complex()]
    try:
        return _tried(Gradients(function, floating), sample, order)
    except Exception:
        # Such as a loss's class weights, or a norm's running statistics.
        if len(floating) < 2 or not (allowed := list(_each_allowed(function, sample, order, floating))):
            raise
    return _tried(Gradients(function, allowed), sample, order)


def _each_allowed(function: Callable[..., Any], sample: Sample, order: int, positions: list[int]) -> Iterator[int]:
    for position in positions:
        try:
            _tried(Gradients(function, [position]), sample, order)
        except Exception:
            continue
        yield position


def _tried(gradients: Gradients, sample: Sample, order: int) -> tuple[Gradients, Sample]:
    seeded = with_seeds(gradients, sample, order)
    gradients.run(sample.map_tensors(torch.clone), seeded.kwargs["seeds"], goes_on=False)
    return gradients, seeded


def with_seeds(gradients: Gradients, sample: Sample, order: int) -> Sample:
    seeds: list[list[torch.Tensor]] = []
    for _ in range(order):
        if not (results := gradients.run(sample.map_tensors(torch.clone), seeds, goes_on=True)):
            raise ValueError("no result has one")
        seeds.append([torch.randn(x.shape, dtype=x.dtype) for x in results])
    return dataclasses.replace(sample, kwargs=sample.kwargs | {"seeds": seeds})


def without_seeds(sample: Sample) -> Sample:
    return dataclasses.replace(sample, kwargs={name: x for name, x in sample.kwargs.items() if name != "seeds"})
