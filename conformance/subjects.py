"""Resolves an `OpCase` to the functions and samples that it stands for."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from atenforge.conformance.metadata import ALL_DTYPES, Mode, OpCase
from atenforge.conformance.samples import Make, Sample
from atenforge.ops.core.dtypes import dtype_name


@functools.cache
def op_db() -> dict[str, list[Any]]:
    """torch's OpInfos, by name and by full name."""
    from torch.testing._internal.common_methods_invocations import op_db as infos

    found = collections.defaultdict(list)
    for info in infos:
        for name in {info.name, info.full_name}:
            found[name].append(info)
    return dict(found)


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """One variant of one case."""

    case: OpCase
    name: str
    info: Any = None

    @property
    def variant(self) -> str:
        return self.info.variant_test_name if self.info else ""

    @property
    def dtypes(self) -> list[torch.dtype]:
        supported = self.info.supported_dtypes("cpu") if self.info else ALL_DTYPES
        return [dtype for dtype in ALL_DTYPES if dtype in supported and dtype in (self.case.dtypes or ALL_DTYPES)]

    def test_id(self, dtype: torch.dtype) -> str:
        return f"{self.name}-{dtype_name(dtype)}"

    def function(self, mode: Mode) -> Callable[..., Any]:
        function: Callable[..., Any] = self.info.inplace_variant if mode == "inplace" else self.case.op or self.info.op
        return function

    def samples(self, dtype: torch.dtype, mode: Mode, seed: int = 0) -> list[Sample]:
        """The samples that `mode` runs; a sample's number is its position here."""
        if mode == "plain" and not self.case.plain:
            return []
        if mode == "numerics" and self.case.judged_as:
            return []  # That case runs the same lowering on the same values.
        if mode == "inplace" and (self.case.op or not self.info.inplace_variant):
            return []
        return _samples(self, dtype, mode == "numerics", seed)


def subjects(case: OpCase) -> list[Subject]:
    if case.samples:
        if case.op is None:
            raise ValueError(f"{case.name}: samples of our own need an `op` to call")
        return [Subject(case, case.name)]
    source = case.opinfo or case.name
    infos = [info for info in op_db().get(source, []) if case.variant in (None, info.variant_test_name)]
    if not infos:
        raise LookupError(f"{case.name}: torch {torch.__version__} has no OpInfo {source}")
    return [Subject(case, case.name + info.full_name.removeprefix(source), info) for info in infos]


@functools.lru_cache(maxsize=2)
def _samples(subject: Subject, dtype: torch.dtype, numerics: bool, seed: int) -> list[Sample]:
    case, info = subject.case, subject.info
    usual = _samples(subject, dtype, False, seed) if numerics else []
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    if not numerics:
        drawn = case.samples(Make(dtype)) if case.samples else info.sample_inputs_func(info, "cpu", dtype, False)
        return _prepared(case, drawn)
    kind = {base.__name__ for base in type(info).__mro__}
    if kind & {"UnaryUfuncInfo", "BinaryUfuncInfo"} and info.reference_inputs_func:
        drawn = info.reference_inputs_func(info, "cpu", dtype, False)
        return _prepared(case, drawn if case.wrangler else itertools.islice(drawn, len(usual), None))
    if case.extremes or "ReductionOpInfo" in kind:
        return [extreme for sample in usual for extreme in _with_extremes(sample)]
    return []


def _prepared(case: OpCase, drawn: Iterable[Any]) -> list[Sample]:
    samples = (Sample(s.input, tuple(s.args), dict(s.kwargs)) for s in drawn)
    wrangled = (case.wrangler(sample) for sample in samples) if case.wrangler else samples
    return [sample.map_tensors(_standalone) for sample in wrangled if sample is not None]


def _standalone(tensor: torch.Tensor) -> torch.Tensor:
    """As a graph input is: dense, and with memory of its own."""
    if tensor.layout != torch.strided:
        return tensor
    return tensor.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)


def _with_extremes(sample: Sample) -> Iterator[Sample]:
    first, *others = sample.tensors or [torch.empty(0)]
    if first.numel() < 2 or first.dtype == torch.bool or first.is_complex():
        return
    if first.is_floating_point():
        choices: list[list[float]] = [[math.nan], [math.inf], [-math.inf, math.inf, math.nan], [-math.inf] * 3]
    else:
        limit = torch.iinfo(first.dtype).max
        choices = [[limit // 2 - 2, limit // 256 + 2, limit // 2 - 1]]
    for values in choices:
        tensor = first.clone()
        for position, value in zip(torch.randperm(first.numel()), values, strict=False):
            tensor.view(-1)[position] = value
        yield sample.with_tensors([tensor, *others])
