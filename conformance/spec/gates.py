"""Conditions on the pins, for `enabled_if`: `(onnxruntime_version < "1.21") & (platform == "linux")`."""

from __future__ import annotations

import dataclasses
import functools
import re
import sys
from collections.abc import Callable

import torch

from atenforge.ops.runtimes.onnxruntime.target import installed_onnxruntime


@dataclasses.dataclass(frozen=True)
class Environment:
    torch: str
    onnxruntime: str
    platform: str = sys.platform
    reference: str = "cpu"  # Where PyTorch computes the expected results.

    @staticmethod
    @functools.cache
    def installed() -> Environment:
        return Environment(str(torch.__version__), installed_onnxruntime() or "0")


@dataclasses.dataclass(frozen=True)
class Gate:
    text: str
    holds: Callable[[Environment], bool]

    def __and__(self, other: Gate) -> Gate:
        return Gate(f"({self.text} and {other.text})", lambda env: self.holds(env) and other.holds(env))

    def __or__(self, other: Gate) -> Gate:
        return Gate(f"({self.text} or {other.text})", lambda env: self.holds(env) or other.holds(env))

    def __invert__(self) -> Gate:
        return Gate(f"not {self.text}", lambda env: not self.holds(env))

    def __bool__(self) -> bool:
        raise TypeError("a gate is evaluated by the harness; combine gates with &, | and ~")


ALWAYS = Gate("always", lambda env: True)


def _release(version: str) -> tuple[int, ...]:
    return (*map(int, re.findall(r"\d+", version.partition("+")[0])), 0, 0)[:3]


@dataclasses.dataclass(frozen=True)
class _Version:
    package: str

    def __lt__(self, version: str) -> Gate:
        return Gate(f"{self.package} < {version}", lambda env: _release(getattr(env, self.package)) < _release(version))

    def __ge__(self, version: str) -> Gate:
        return Gate(f"{self.package} >= {version}", (~(self < version)).holds)


class _Name:
    def __init__(self, field: str) -> None:
        self._field = field

    def __eq__(self, name: object) -> Gate:  # type: ignore[override]
        return Gate(f"{self._field} is {name}", lambda env: getattr(env, self._field) == name)

    __hash__ = object.__hash__


torch_version = _Version("torch")
onnxruntime_version = _Version("onnxruntime")
platform = _Name("platform")
reference_device = _Name("reference")
