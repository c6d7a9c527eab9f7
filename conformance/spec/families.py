"""Finds a family's metadata."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import torch

from atenforge import ops
from atenforge.conformance.spec.costs import Cost
from atenforge.conformance.spec.gates import Environment
from atenforge.conformance.spec.metadata import OpCase
from atenforge.conformance.spec.subjects import Subject, op_db, subjects
from atenforge.ops.core.registry import family_modules


class OpTest(NamedTuple):
    family: str
    subject: Subject
    dtype: torch.dtype


def op_tests(families: Mapping[str, Sequence[OpCase]]) -> dict[str, OpTest]:
    """A test for each op and dtype, by ids such as `add-float32`."""
    return {
        subject.test_id(dtype): OpTest(family, subject, dtype)
        for family, cases in families.items()
        for case in cases
        for subject in subjects(case)
        for dtype in subject.dtypes
    }


def package_of(family: str) -> str:
    """`atenforge.ops.nn.conv` for `nn/conv`."""
    return f"atenforge.ops.{family.replace('/', '.')}"


def family_names() -> list[str]:
    root = Path(ops.__file__).parent
    return sorted({path.parent.relative_to(root).as_posix() for path in root.rglob("*cases.py")})


def installed_families() -> dict[str, list[OpCase]]:
    """Every family's cases, but for those whose library is not installed or whose OpInfo this torch lacks."""
    found = {}
    for family in family_names():
        try:
            found[family] = [c for c in cases_of(family) if c.samples or (c.opinfo or c.name) in op_db()]
        except ModuleNotFoundError as error:
            if error.name != "torchvision":
                raise
    return found


def cases_of(family: str) -> list[OpCase]:
    """Those that the installed pins have."""
    return [case for case in declared_cases(family) if case.enabled_if.holds(Environment.installed())]


def declared_cases(family: str) -> list[OpCase]:
    return [case for module in _metadata(family) for case in module.CASES]


def costs_of(family: str) -> list[Cost]:
    """Empty for a family whose library is not installed."""
    try:
        return [cost for module in _metadata(family) for cost in getattr(module, "COSTS", ())]
    except ModuleNotFoundError as error:
        if error.name != "torchvision":
            raise
        return []


def _metadata(family: str) -> list[ModuleType]:
    """The family's `cases.py` and `*_cases.py`."""
    modules = [name for name in family_modules(Path(ops.__file__).parent / family) if name.endswith("cases")]
    if not modules:
        raise LookupError(f"there is no family {family}: choose from {', '.join(family_names())}")
    return [importlib.import_module(module) for module in modules]
