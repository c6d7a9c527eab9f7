"""What a graph's values are while it is evaluated.

Most are Python's own: None, numbers, strings, devices, tuples, and mutable lists and dicts. A tensor is a `Variable`,
and a scalar known only at run time a `Sym` or a `Number`. The rest are here.
"""

from __future__ import annotations

import abc
import dataclasses
import enum
from typing import TYPE_CHECKING, Any

import torch

from atenforge.converters.torchscript.ir import Type
from atenforge.converters.variables import Variable
from atenforge.ops import Dim, Number, Sym, UnsupportedError

if TYPE_CHECKING:
    from atenforge.converters.torchscript.runs import Packed


class Missing(enum.Enum):
    UNINITIALIZED = "prim::Uninitialized: a value that no path reads"
    UNKNOWN = "the result of a call that could not be converted"


UNINITIALIZED, UNKNOWN = Missing.UNINITIALIZED, Missing.UNKNOWN


class Jump(Exception):
    """Leaves the block being evaluated, and is no fault of the node that raised it."""


class Raised(Jump):
    """The model raises on this path."""

    def __init__(self, message: str, source: str = "") -> None:
        super().__init__(message)
        self.message, self.source = message, source


class Outputs(list[Any]):
    """The results of a node that may have several, as opposed to one result that is a list."""


@dataclasses.dataclass(eq=False)
class Instance:
    """A module or another object. Each attribute sits in a list of one, so that it changes as lists do."""

    path: str
    stored: Any = None  # torch's object, unless the graph itself made this one.
    slots: dict[str, list[Any]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class Message:
    """Text with a value in it that only the run can tell. It is good for an error message and nothing else."""

    text: str

    def __hash__(self) -> int:
        raise UnsupportedError("its key is text that depends on values known only at run time")


class Run(abc.ABC):
    """Stands in a list for consecutive items, whose number only the run can tell."""

    @property
    @abc.abstractmethod
    def length(self) -> Dim: ...

    @abc.abstractmethod
    def item(self, index: Dim) -> Any: ...

    @abc.abstractmethod
    def packed(self) -> Packed: ...

    def sources(self) -> list[Variable]:
        """The tensors that its items are views of."""
        return []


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
    return "None" if value is None else (scalar_kind(value) or type(value)).__name__


_CLASSES: dict[str, Any] = {
    "Any": object,
    "AnyList": list,
    "AnyTuple": tuple,
    "Device": torch.device,
    "DeviceObj": torch.device,
    "None": type(None),
    "String": str | Message,
    "Tensor": Variable | torch.Tensor,
}
_SCALARS: dict[str, tuple[type, ...]] = {
    "Bool": (bool,),
    "Complex": (complex,),
    "Float": (float,),
    "Int": (int,),
    "Number": (int, float, complex),
    "SymInt": (int,),
}


def is_instance(value: Any, expected: Type) -> bool:
    """TorchScript's `isinstance`, but that an empty list is a list of anything."""
    kind, inner = expected.kind, expected.contained
    if kind in _SCALARS:
        return scalar_kind(value) in _SCALARS[kind]
    if kind in _CLASSES:
        return isinstance(value, _CLASSES[kind])
    if kind in ("Optional", "Union"):
        return (value is None and kind == "Optional") or any(is_instance(value, option) for option in inner)
    if kind == "List":
        return isinstance(value, list) and all(
            is_instance(x.item(0) if isinstance(x, Run) else x, inner[0]) for x in value
        )
    if kind == "Tuple":
        return isinstance(value, tuple) and len(value) == len(inner) and all(map(is_instance, value, inner))
    if kind == "Dict":
        return isinstance(value, dict) and all(
            is_instance(key, inner[0]) and is_instance(x, inner[1]) for key, x in value.items()
        )
    if kind in ("Class", "Interface") and not isinstance(value, Instance):
        return False
    raise UnsupportedError(f"values of type {expected.text} are not supported")
