"""Gets a torch.export program from what the user gave: a module, a function or a `.pt2` file."""

from __future__ import annotations

import inspect
import threading
import types
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from atenforge.converters.errors import CaptureError, ExportError, first_line
from atenforge.converters.torch_internals import pytree

# torch.export patches global state while it traces.
_CAPTURING = threading.RLock()


class _Function(torch.nn.Module):
    def __init__(self, function: types.FunctionType) -> None:
        super().__init__()
        # torch.export records the source lines only of functions named "forward".
        code = function.__code__.replace(co_name="forward")
        forward = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
        forward.__kwdefaults__ = function.__kwdefaults__
        self.forward = forward


def as_module(model: Any) -> torch.nn.Module:
    if isinstance(model, torch.nn.Module):
        return model
    if not inspect.isfunction(model):
        raise ExportError(f"can't export a {type(model).__name__}: give an nn.Module, an ExportedProgram or a path")
    return _Function(model)


def load_program(path: Path) -> ExportedProgram:
    if not path.is_file():
        raise ExportError(f"{path}: no such file")
    if not zipfile.is_zipfile(path):
        raise ExportError(f"{path} is not a .pt2 archive, or is cut short")
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise ExportError(f"{path} is not a program saved by torch.export.save: {first_line(error)}") from error


def bind(module: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments by the names of forward's parameters."""
    try:
        return dict(inspect.signature(module.forward).bind(*args, **kwargs).arguments)
    except TypeError as error:
        raise ExportError(f"the example inputs don't fit {type(module).__name__}.forward: {error}") from None


def distinct(arguments: Any) -> Any:
    """torch.export would take one tensor passed twice for one input, and ignore the other."""
    seen: set[int] = set()

    def once(tensor: torch.Tensor) -> torch.Tensor:
        repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.clone() if repeated else tensor

    return pytree.tree_map_only(torch.Tensor, once, arguments)


def capture(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> ExportedProgram:
    if not isinstance(dynamic_shapes, torch.export.ShapesCollection):
        dynamic_shapes = pytree.tree_map_only(str, lambda _: Dim.DYNAMIC, dynamic_shapes)
    try:
        with _CAPTURING:
            return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)
    except Exception as error:
        raise CaptureError(f"torch.export can't run the model on the example inputs: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """torch lists violated shape constraints below its first line."""
    details = [line.strip(" -") for line in str(error).splitlines() if line.startswith("  - ")]
    return " ".join(details) or first_line(error)


def axis_names(value: Any, spec: Any) -> Iterator[tuple[torch.Tensor, dict[int, str]]]:
    """The names that a `dynamic_shapes` entry gives to the axes of the tensors in `value`."""
    if isinstance(value, torch.Tensor) and isinstance(spec, dict | list | tuple):
        dims = spec.items() if isinstance(spec, dict) else enumerate(spec)
        names = {axis: dim if isinstance(dim, str) else getattr(dim, "__name__", None) for axis, dim in dims}
        yield value, {axis % value.ndim: name for axis, name in names.items() if name}
    elif isinstance(value, Mapping) and isinstance(spec, Mapping):
        for key in value:
            yield from axis_names(value[key], spec.get(key))
    elif isinstance(value, Mapping | list | tuple) and isinstance(spec, list | tuple):
        for item, item_spec in zip(value.values() if isinstance(value, Mapping) else value, spec, strict=False):
            yield from axis_names(item, item_spec)
