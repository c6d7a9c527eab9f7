"""The entries of a case (xfails, skips, tolerances), and which samples each is about."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection
from typing import Literal, get_args

import torch

from atenforge.conformance.spec.gates import ALWAYS, Environment, Gate
from atenforge.conformance.spec.samples import Sample

Mode = Literal[
    "static",
    "numerics",
    "inplace",
    "out",
    "strided",
    "dynamic",
    "export",
    "plain",
    "errors",
    "backward",
    "dynamic_backward",
    "double_backward",
]
Stage = Literal["convert", "load", "run", "mismatch", "crash"]
MODES: tuple[Mode, ...] = get_args(Mode)
# What an entry that names no mode is about.
MODES_OF_VALID_CALLS = tuple(mode for mode in MODES if mode != "errors")
# The modes that take gradients, with the order of the derivative.
GRADIENT_ORDERS: dict[Mode, int] = {"backward": 1, "dynamic_backward": 1, "double_backward": 2}


@dataclasses.dataclass(frozen=True)
class Setting:
    """Where a sample is run."""

    variant: str
    dtype: torch.dtype
    mode: Mode
    device: str
    environment: Environment


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scope:
    """Which samples an entry is about. What is left out matches everything."""

    reason: str
    variant: str | None = None
    dtypes: Collection[torch.dtype] | None = None
    device: str | Collection[str] | None = None
    mode: Mode | Collection[Mode] | None = None
    matcher: Callable[[Sample], object] | None = None
    enabled_if: Gate = ALWAYS

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("an entry needs a reason")
        if unknown := set(_names(self.mode, MODES)) - set(MODES):
            raise ValueError(f"unknown mode {unknown.pop()!r}: choose from {MODES}")

    def is_in_force(self, device: str, environment: Environment) -> bool:
        return device in _names(self.device, [device]) and self.enabled_if.holds(environment)

    def covers(self, setting: Setting) -> bool:
        return (
            self.variant in (None, setting.variant)
            and (self.dtypes is None or setting.dtype in self.dtypes)
            and setting.mode in _names(self.mode, MODES_OF_VALID_CALLS)
            and self.is_in_force(setting.device, setting.environment)
        )

    def matches(self, setting: Setting, sample: Sample) -> bool:
        return self.covers(setting) and (self.matcher is None or bool(self.matcher(sample)))


def _names(value: str | Collection[str] | None, default: Collection[str]) -> Collection[str]:
    return default if value is None else [value] if isinstance(value, str) else value


@dataclasses.dataclass(frozen=True)
class Expectation:
    scope: Scope
    stage: Stage | None  # None: a skip.


@dataclasses.dataclass(frozen=True)
class Tolerance:
    scope: Scope
    rtol: float | None = None
    atol: float | None = None
    of_scale: float = 0.0
    in_float64: bool = False
