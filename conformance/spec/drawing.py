"""Draws a case's samples. The same case, dtype and seed give the same samples, whatever ran before.

`info` is the case's OpInfo, or None if the case has samples of its own.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.samples import Make, Sample


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, and puts them back afterwards: torch's sample functions take no generator."""
    torch_state, python_state, numpy_state = torch.get_rng_state(), random.getstate(), np.random.get_state()
    try:
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        yield
    finally:
        torch.set_rng_state(torch_state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def usual_samples(case: OpCase, info: Any, dtype: torch.dtype, seed: int) -> list[Sample]:
    """The samples of `static` mode, which most others share."""
    with seeded(seed):
        drawn = case.samples(Make(dtype)) if case.samples else info.sample_inputs_func(info, "cpu", dtype, False)
        return _prepared(case, drawn)


def numerics_samples(case: OpCase, info: Any, dtype: torch.dtype, seed: int, usual: list[Sample]) -> list[Sample]:
    """Samples with hard values: an elementwise op's reference inputs, or the usual ones with extremes put in."""
    if _is_a(info, "UnaryUfuncInfo", "BinaryUfuncInfo") and info.reference_inputs_func:
        # These begin with the usual samples, which have run already. After a wrangler, their count is not known.
        repeated = 0 if case.wrangler else len(usual)
        with seeded(seed):
            drawn = info.reference_inputs_func(info, "cpu", dtype, False)
            return _prepared(case, itertools.islice(drawn, repeated, None))
    if case.extremes or _is_a(info, "ReductionOpInfo"):
        generator = torch.Generator().manual_seed(seed)
        return [extreme for sample in usual for extreme in _with_extremes(sample, generator)]
    return []


def rejected_samples(info: Any, seed: int) -> list[Sample]:
    """The OpInfo's calls that PyTorch raises for. They have dtypes of their own."""
    with seeded(seed):
        drawn = [error.sample_input for error in info.error_inputs_func(info, "cpu")] if info.error_inputs_func else []
    return [Sample(s.input, tuple(s.args), dict(s.kwargs)).map_tensors(_standalone) for s in drawn]


def strided_samples(usual: list[Sample]) -> list[Sample]:
    """Those that can be, with their tensors not contiguous: by turns with the axes reversed, and with gaps."""
    layouts = itertools.cycle([_with_axes_reversed, _with_gaps])
    moved = (sample.map_tensors(layout) for sample, layout in zip(usual, layouts, strict=False))
    return [
        sample for sample in moved if any(x.layout == torch.strided and not x.is_contiguous() for x in sample.tensors)
    ]


def _with_axes_reversed(x: torch.Tensor) -> torch.Tensor:
    order = list(reversed(range(x.ndim)))
    return x.permute(order).contiguous().permute(order) if x.layout == torch.strided and x.ndim > 1 else _with_gaps(x)


def _with_gaps(x: torch.Tensor) -> torch.Tensor:
    return torch.stack([x, x], -1)[..., 0] if x.layout == torch.strided else x


def _is_a(info: Any, *class_names: str) -> bool:
    """By name, since importing OpInfo's classes is slow."""
    return any(base.__name__ in class_names for base in type(info).__mro__)


def _prepared(case: OpCase, drawn: Iterable[Any]) -> list[Sample]:
    samples = (Sample(s.input, tuple(s.args), dict(s.kwargs)) for s in drawn)
    wrangled = (case.wrangler(sample) for sample in samples) if case.wrangler else samples
    return [sample.map_tensors(_standalone) for sample in wrangled if sample is not None]


def _standalone(tensor: torch.Tensor) -> torch.Tensor:
    """As a graph input is: dense, and with memory of its own."""
    if tensor.layout != torch.strided:
        return tensor
    return tensor.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)


def _with_extremes(sample: Sample, generator: torch.Generator) -> Iterator[Sample]:
    """Copies of the sample, each with a few extreme values at random places in its first tensor."""
    first, *others = sample.tensors or [torch.empty(0)]
    if first.numel() < 2 or first.dtype == torch.bool or first.is_complex():
        return
    for values in _extreme_values(first.dtype):
        tensor = first.clone()
        for position, value in zip(torch.randperm(first.numel(), generator=generator), values, strict=False):
            tensor.view(-1)[position] = value
        yield sample.with_tensors([tensor, *others])


def _extreme_values(dtype: torch.dtype) -> list[list[float]]:
    if dtype.is_floating_point:
        return [[math.nan], [math.inf], [-math.inf, math.inf, math.nan], [-math.inf] * 3]
    # Large enough for a sum to overflow. Two are neighbours, which a detour through floats may not tell apart.
    limit = torch.iinfo(dtype).max
    return [[limit // 2 - 2, limit // 256 + 2, limit // 2 - 1]]
