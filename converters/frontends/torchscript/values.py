"""What a graph's values are while it is evaluated.

Most are Python's own: None, numbers, strings, devices, tuples, and mutable lists and dicts. A tensor is a `Variable`,
and a scalar known only at run time a `Sym` or a `Number`. The engine has those that branches and loops need, and the
rest are here.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import torch

from atenforge.converters.engine.control.runs import Run
from atenforge.converters.engine.control.values import Instance, scalar_kind
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.torchscript.ir import Type
from atenforge.ops import UnsupportedError


class Outputs(list[Any]):
    """The results of a node that may have several, as opposed to one result that is a list."""


@dataclasses.dataclass(eq=False)
class Message:
    """Text with a value in it that only the run can tell. It is good for an error message and nothing else."""

    text: str

    def __hash__(self) -> int:
        raise UnsupportedError("its key is text that depends on values known only at run time")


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
