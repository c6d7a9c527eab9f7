"""Gets a torch.export program from what the user gave: a module, a function or a `.pt2` file."""

from __future__ import annotations

import contextlib
import gc
import inspect
import types
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from atenforge.converters.engine.torch_internals import pytree, shaped_like_their_input, traced_as
from atenforge.converters.errors import CaptureError, ExportError, first_line
from atenforge.converters.frontends.archives import require_intact
from atenforge.ops import aten

# torch finds the shape of each of these by tracing a decomposition of up to a dozen ops.
_ACTIVATIONS = [
    getattr(aten, name + suffix).default
    for name in ("relu", "leaky_relu", "hardtanh", "hardsigmoid", "hardswish", "silu", "gelu")
    for suffix in ("", "_")
]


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
    if inspect.isfunction(model):
        return _Function(model)
    if not callable(model) or inspect.isclass(model):
        raise ExportError(f"can't export a {type(model).__name__}: give an nn.Module, an ExportedProgram or a path")
    return _Function(lambda *args, **kwargs: model(*args, **kwargs))  # type: ignore[arg-type]


def load_program(path: Path) -> ExportedProgram:
    if not path.is_file():
        raise ExportError(f"{path}: no such file")
    if not zipfile.is_zipfile(path):
        raise ExportError(f"{path} is not a .pt2 archive, or is cut short")
    require_intact(path)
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


def capture(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> ExportedProgram:
    dynamic_shapes = pytree.tree_map_only(str, lambda _: Dim.DYNAMIC, dynamic_shapes)
    try:
        with contextlib.ExitStack() as patches:
            for op in (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input):
                patches.enter_context(traced_as(op, _recurrent_results))
            patches.enter_context(shaped_like_their_input(_ACTIVATIONS))
            if isinstance(module, torch.nn.RNNBase):
                # It caches its weights as it runs, which torch 2.9 takes for state if this is the outermost module.
                cache = {name: vars(module)[name] for name in ("_flat_weights", "_flat_weight_refs")}
                patches.enter_context(module.register_forward_hook(lambda *_: vars(module).update(cache)))
            # Tracing makes little garbage, but enough objects to set off walks over the whole heap.
            if gc.isenabled():
                gc.disable()
                patches.callback(gc.enable)
            return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)
    except Exception as error:
        raise CaptureError(f"torch.export can't run the model on the example inputs: {_cause(error)}") from error


def _recurrent_results(x: torch.Tensor, state: Any, *options: Any) -> tuple[torch.Tensor, ...]:
    """The results' shapes alone. torch's own way unrolls the sequence, which is slow and fixes its length."""
    *_, bidirectional, batch_first = options
    state = state if isinstance(state, list | tuple) else [state]
    # With batch_first, the output is a transposed view.
    steps, batch = (x.shape[1], x.shape[0]) if batch_first else x.shape[:2]
    torch._check(state[0].shape[1] == batch)
    output = x.new_empty(steps, batch, state[0].shape[2] * (2 if bidirectional else 1))
    return output.transpose(0, 1) if batch_first else output, *(part.new_empty(part.shape) for part in state)


def _cause(error: Exception) -> str:
    """torch lists violated shape constraints below its first line."""
    details = [line.strip(" -") for line in str(error).splitlines() if line.startswith("  - ")]
    return " ".join(details) or first_line(error)


def requested_axes(value: Any, spec: Any) -> Iterator[tuple[torch.Tensor, dict[int, str]]]:
    """The axes that a `dynamic_shapes` entry requires to be dynamic, with their names ("" for none)."""
    if isinstance(value, torch.Tensor) and isinstance(spec, dict | list | tuple):
        dims = spec.items() if isinstance(spec, dict) else enumerate(spec)
        names = {axis: _required_name(dim) for axis, dim in dims if axis in range(value.ndim)}
        yield value, {axis: name for axis, name in names.items() if name is not None}
    elif isinstance(value, Mapping) and isinstance(spec, Mapping):
        for key in value:
            yield from requested_axes(value[key], spec.get(key))
    elif isinstance(value, Mapping | list | tuple) and isinstance(spec, list | tuple):
        for item, item_spec in zip(value.values() if isinstance(value, Mapping) else value, spec, strict=False):
            yield from requested_axes(item, item_spec)


def _required_name(dim: Any) -> str | None:
    if isinstance(dim, str):
        return dim
    return "" if getattr(dim, "type", None) == Dim.DYNAMIC.type else getattr(dim, "__name__", None)
