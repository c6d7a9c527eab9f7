"""Fits example inputs, and `dynamic_shapes`, to a script's parameters."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim

from atenforge.converters.engine.control.values import describe
from atenforge.converters.engine.torch_internals import SCALAR_TYPES, pytree
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.torchscript.ir import REQUIRED, Script, Type
from atenforge.converters.frontends.torchscript.values import is_instance
from atenforge.ops import UnsupportedError


def bind(script: Script, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A value of the declared type for each parameter, in their order."""

    def misfit(cause: str) -> ExportError:
        signature = ", ".join(f"{parameter.name}: {parameter.type.text}" for parameter in script.parameters)
        return ExportError(f"the example inputs don't fit {script.name}({signature}): {cause}")

    names = [parameter.name for parameter in script.parameters]
    if len(args) > len(names):
        raise misfit(f"got {len(args)} inputs")
    if unexpected := [name for name in kwargs if name not in names[len(args) :]]:
        raise misfit(f"{unexpected[0]} is not one of its parameters, or is given twice")
    given, bound = {**dict(zip(names, args, strict=False)), **kwargs}, {}
    for parameter in script.parameters:
        value = given.get(parameter.name, parameter.default)
        if value is REQUIRED:
            raise misfit(f"{parameter.name} is missing")
        bound[parameter.name] = _coerced(value, parameter.type)
        try:
            fits = is_instance(bound[parameter.name], parameter.type)
        except UnsupportedError as error:
            raise misfit(str(error)) from None
        if not fits:
            raise misfit(f"{parameter.name} is a {describe(value)}")
    return bound


def _coerced(value: Any, expected: Type) -> Any:
    """The conversions that TorchScript makes of Python's arguments."""
    kind, inner = expected.kind, expected.contained
    if kind == "Optional" and value is not None:
        return _coerced(value, inner[0])
    if kind == "List" and isinstance(value, list | tuple):
        return [_coerced(item, inner[0]) for item in value]
    if kind == "Tuple" and isinstance(value, list | tuple) and len(value) == len(inner):
        return tuple(map(_coerced, value, inner))
    if kind == "Dict" and isinstance(value, Mapping):
        return {key: _coerced(item, inner[1]) for key, item in value.items()}
    if kind == "Int" and isinstance(value, torch.dtype):
        return next((number for number, dtype in SCALAR_TYPES.items() if dtype == value), value)
    if kind == "DeviceObj" and isinstance(value, str):
        return torch.device(value)
    return float(value) if kind == "Float" and isinstance(value, int) else value


def tensor_names(given: Mapping[str, Any]) -> list[str]:
    """Without the numbers that TorchScript adds to make names unique, as in `x.1`, where they stay unique."""
    stems = {name: re.sub(r"\.\d+$", "", name) for name in given}
    names = []
    for name, value in given.items():
        stem = stems[name] if list(stems.values()).count(stems[name]) == 1 else name
        for path, leaf in pytree.tree_flatten_with_path(value)[0]:
            if isinstance(leaf, torch.Tensor):
                parts = [f"input_{stem}" if stem.isdigit() else stem, *(str(entry).strip("[].'") for entry in path)]
                names.append("_".join(parts))
    while repeated := [i for i, name in enumerate(names) if name in names[:i]]:
        names[repeated[0]] += "_"
    return names


@dataclasses.dataclass
class Axes:
    """The dynamic axes of one tensor."""

    names: dict[int, str]
    automatic: list[int] = dataclasses.field(default_factory=list)

    def fix(self, axis: int) -> None:
        del self.names[axis]
        self.automatic.remove(axis)


def dynamic_axes(given: Mapping[str, Any], dynamic_shapes: Any, names: Sequence[str]) -> list[Axes]:
    """`dynamic_shapes` has an entry for each input that is given: in order, or by name."""
    structure = given if isinstance(dynamic_shapes, Mapping) else list(given.values())
    entries = _entries(structure, dynamic_shapes)
    result = [(name, x, _axes(name, x, entry)) for name, (x, entry) in zip(names, entries, strict=True)]
    sizes: dict[str, int] = {}
    for name, x, axes in result:
        for axis, label in axes.names.items():
            if sizes.setdefault(label, x.shape[axis]) != x.shape[axis]:
                raise ExportError(
                    f"axis {axis} of {name} is {x.shape[axis]}, but another axis named {label} is {sizes[label]}"
                )
    return [axes for _, _, axes in result]


def _entries(value: Any, entry: Any) -> Iterator[tuple[torch.Tensor, Any]]:
    if isinstance(value, torch.Tensor):
        yield value, entry
    elif entry is None:
        yield from ((leaf, None) for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor))
    elif isinstance(value, Mapping) and isinstance(entry, Mapping) and entry.keys() <= value.keys():
        for key in value:
            yield from _entries(value[key], entry.get(key))
    elif isinstance(value, list | tuple) and isinstance(entry, list | tuple) and len(value) == len(entry):
        for pair in zip(value, entry, strict=True):
            yield from _entries(*pair)
    elif entry:
        raise ExportError(f"dynamic_shapes needs one entry for each input, {{axis: Dim}} or None, but has {entry!r}")
    else:
        yield from _entries(value, None)


def _axes(name: str, x: torch.Tensor, entry: Any) -> Axes:
    if entry is not None and not isinstance(entry, Mapping | list | tuple):
        raise ExportError(f"the entry of dynamic_shapes for {name} should be {{axis: Dim}} or None, not {entry!r}")
    axes = Axes({})
    for axis, dim in entry.items() if isinstance(entry, Mapping) else enumerate(entry or ()):
        if not isinstance(axis, int) or not -x.ndim <= axis < x.ndim:
            raise ExportError(f"dynamic_shapes names axis {axis!r} of {name}, which has {x.ndim} axes")
        hint, axis = getattr(dim, "type", None), axis % x.ndim
        if dim is None or isinstance(dim, int) or hint == Dim.STATIC.type:
            continue
        axes.names[axis] = dim if isinstance(dim, str) else getattr(dim, "__name__", f"{name}_dim{axis}")
        if hint == Dim.AUTO.type:
            axes.automatic.append(axis)
    return axes
