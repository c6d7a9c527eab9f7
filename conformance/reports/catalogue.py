"""Answers "is this op supported, and in which dtypes?" from the registry and the families' metadata."""

from __future__ import annotations

import collections
import difflib
import re
from collections.abc import Iterable, Sequence

from atenforge.conformance.spec.entries import Setting
from atenforge.conformance.spec.families import installed_families
from atenforge.conformance.spec.gates import Environment
from atenforge.conformance.spec.metadata import ALL_DTYPES
from atenforge.conformance.spec.subjects import Subject, subjects
from atenforge.converters.engine.schemas import twin
from atenforge.converters.engine.torch_internals import composite, find_overload, overloads
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.registry import lowerings

_PREFIXES = re.compile(r"^(torch\.)?(ops\.)?(Tensor\.|aten(\.|::)|nn\.functional\.|F\.)?")


def _short(name: str) -> str:
    return _PREFIXES.sub("", name.strip()).replace("::", ".").removesuffix(".default")


class Catalogue:
    def __init__(self) -> None:
        everything = [s for cases in installed_families().values() for case in cases for s in subjects(case)]
        by_function = collections.defaultdict(list)
        self._tested: dict[str, list[Subject]] = collections.defaultdict(list)
        for subject in everything:
            for name in {_short(subject.name), _short(subject.case.name)}:
                self._tested[name].append(subject)
            for function in subject.case.lowerings:
                by_function[function].append(subject)
        by_overload: dict[str, list[Subject]] = collections.defaultdict(list)
        for overload, lowering in lowerings().items():
            for name in {_short(overload), _short(overload.partition(".")[0])}:
                by_overload[name] += by_function[lowering.function] if lowering.function else []
        self._tested = {**by_overload, **self._tested}

    def names(self) -> list[str]:
        return sorted(name for name, tested in self._tested.items() if not tested or _dtypes(tested))

    def answer(self, query: str) -> tuple[bool, str]:
        name = _short(query)
        if tested := self._tested.get(name):
            dtypes = _dtypes(tested)
            head = f"{query}: supported in {', '.join(dtypes)}" if dtypes else f"{query}: not supported"
            return bool(dtypes), "\n".join([head, *(f"  {limit}" for limit in _limits(tested, bool(dtypes)))])
        exact = find_overload(f"aten::{name}") if "." in name else None
        known = [exact] if exact else overloads(f"aten::{name.replace('.', '_')}")
        for plain in filter(None, map(twin, known)):
            if _short(plain.name()) in self._tested and _short(plain.name()).partition(".")[0] != name:
                return self.answer(plain.name())[0], f"{query} is converted as {self.answer(plain.name())[1]}"
        if any(lowering and lowering.function for lowering in (lowerings().get(op.name()) for op in known)):
            return True, f"{query}: supported, and tested through the ops or gradients that call it"
        if name in self._tested or any(map(composite, known)):
            return True, f"{query}: converted through PyTorch's definition of it; `atenforge check` tries a given call"
        near = difflib.get_close_matches(name, self._tested, 4, 0.7)
        verdict = "not supported" if known else "no such op"
        return False, f"{query}: {verdict}" + (f". Did you mean {', '.join(near)}?" if near else "")


def _dtypes(tested: Sequence[Subject]) -> list[str]:
    """Those in which some samples pass."""
    working = {
        dtype
        for subject in tested
        for dtype in subject.dtypes
        if (subject.case.complex or not dtype.is_complex)
        and not any(
            entry.scope.matcher is None
            and entry.scope.covers(Setting(subject.variant, dtype, "static", "cpu", Environment.installed()))
            for entry in subject.case.expectations
        )
    }
    return [dtype_name(dtype) for dtype in ALL_DTYPES if dtype in working]


def _limits(tested: Sequence[Subject], supported: bool) -> Iterable[str]:
    limits = []
    for case in dict.fromkeys(subject.case for subject in tested):
        for scope in (entry.scope for entry in case.expectations):
            if scope.is_in_force("cpu", Environment.installed()) and scope.mode != "plain":
                where = f" in {', '.join(map(dtype_name, scope.dtypes))}" if scope.dtypes else ""
                limits.append(f"except{where}: {scope.reason}" if supported else scope.reason)
        limits += [f"some dims must be fixed: {case.fixed_dims}"] if case.fixed_dims else []
    return dict.fromkeys(limits)
