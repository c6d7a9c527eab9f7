"""Resolves an `OpCase` to the functions and samples that it stands for."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from atenforge.conformance.spec.drawing import numerics_samples, rejected_samples, strided_samples, usual_samples
from atenforge.conformance.spec.entries import GRADIENT_ORDERS, Mode
from atenforge.conformance.spec.metadata import ALL_DTYPES, OpCase
from atenforge.conformance.spec.samples import Sample
from atenforge.ops.core.dtypes import dtype_name


@functools.cache
def op_db() -> dict[str, list[Any]]:
    """torch's OpInfos, by name and by full name."""
    # Importing them takes seconds, and a case with samples of its own needs none.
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
        if mode in GRADIENT_ORDERS and (unique_results := self.case.unique_results):
            return lambda *args, **kwargs: unique_results(function(*args, **kwargs))
        return function

    def has_gradients(self, dtype: torch.dtype) -> bool:
        has_autograd = self.info is None or self.info.supports_autograd
        return self.case.is_differentiated and has_autograd and (dtype.is_floating_point or dtype.is_complex)

    def samples(self, dtype: torch.dtype, mode: Mode, seed: int = 0) -> list[Sample]:
        """The samples that `mode` runs; a sample's number is its position here."""
        if mode == "plain" and not self.case.plain:
            return []
        if mode in GRADIENT_ORDERS and not self.has_gradients(dtype):
            return []
        if mode == "numerics" and self.case.judged_as:
            return []  # That case runs the same lowering on the same values.
        if mode == "inplace" and (self.case.op or not self.info.inplace_variant):
            return []
        if mode == "out" and (self.case.op or not self.info.supports_out):
            return []
        if mode == "errors":
            return [] if self.case.op or self.case.wrangler else rejected_samples(self.info, seed)
        if mode == "strided":
            # Private kernels, which `op` may be, take it for granted that their arguments are contiguous.
            return [] if self.case.op else strided_samples(_usual(self, dtype, seed))
        return _numerics(self, dtype, seed) if mode == "numerics" else _usual(self, dtype, seed)


# The modes of one op and dtype run in turn, so it is enough to keep the last samples drawn.
@functools.lru_cache(maxsize=1)
def _usual(subject: Subject, dtype: torch.dtype, seed: int) -> list[Sample]:
    return usual_samples(subject.case, subject.info, dtype, seed)


@functools.lru_cache(maxsize=1)
def _numerics(subject: Subject, dtype: torch.dtype, seed: int) -> list[Sample]:
    return numerics_samples(subject.case, subject.info, dtype, seed, _usual(subject, dtype, seed))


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
