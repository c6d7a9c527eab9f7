"""What may pass through a branch or a loop, and the ways of leaving one.

Most values are Python's own: None, numbers, strings, tuples, and mutable lists and dicts. A tensor is a `Variable`, and
a scalar known only at run time a `Sym` or a `Number`.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.converters.engine.variables import Variable
from atenforge.ops import Number, Sym, UnsupportedError, known


class Missing(enum.Enum):
    UNINITIALIZED = "a value that no path reads"
    UNKNOWN = "the result of a call that could not be converted"


UNINITIALIZED, UNKNOWN = Missing.UNINITIALIZED, Missing.UNKNOWN


class Jump(BaseException):
    """Leaves the block being evaluated, and is no fault of the call that raised it. A model's own `except Exception`
    lets it pass."""


class Raised(Jump):
    """The model raises on this path."""

    def __init__(self, message: str, source: str = "") -> None:
        super().__init__(message)
        self.message, self.source = message, source


class Abandoned(Jump):
    """The code needs a result of a call that failed, which has been reported already."""


class Label:
    """A value with no tensor in it, such as an enum's member. Two that print alike are the same."""


@dataclasses.dataclass(eq=False)
class Instance:
    """A module or another object. Each attribute sits in a list of one, so that it changes as lists do."""

    path: str
    stored: Any = None  # torch's object, unless the graph itself made this one.
    slots: dict[str, list[Any]] = dataclasses.field(default_factory=dict)


def scalar_kind(value: Any) -> type | None:
    """bool, int, float or complex, whether or not the value is known yet."""
    if isinstance(value, Sym):
        return int
    if isinstance(value, Number):
        dtype = value.value.dtype
        return bool if dtype == torch.bool else complex if dtype.is_complex else float
    return type(value) if isinstance(value, int | float | complex) else None


def describe(value: Any) -> str:
    """The type of a value, for a message."""
    if isinstance(value, Variable):
        return "Tensor"
    if isinstance(value, list):
        return "list"
    return "None" if value is None else (scalar_kind(value) or type(value)).__name__


def is_unknown(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(is_unknown, value.values() if isinstance(value, dict) else value))
    return value is UNKNOWN


def as_condition(value: Any) -> bool | Number:
    if scalar_kind(value) is not bool:
        raise UnsupportedError(f"its condition is a {describe(value)}, not a bool")
    return value


def every(conditions: Sequence[Any]) -> Any:
    undecided = [condition for condition in conditions if not known(condition)]
    return not any(x is False for x in undecided) and functools.reduce(operator.and_, undecided or [True])


def negation(condition: Any) -> Any:
    if isinstance(condition, bool):
        return not condition
    return Number(~condition.value, condition.sources(), (operator.not_, condition))
