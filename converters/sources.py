"""The kinds of model that `export` takes, behind one interface."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
from torch.export import Dim, ExportedProgram

from atenforge.converters import capture, exported_program
from atenforge.converters.boundary import Naming
from atenforge.converters.errors import ExportError
from atenforge.converters.torch_internals import pytree
from atenforge.ops import Builder, Tensor

# For each tensor input in order, its dynamic axes with their names.
DynamicAxes = Sequence[dict[int, str]]


class Source(Protocol):
    """A model with its example inputs."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def input_names(self) -> list[str]:
        """The default name of each tensor input."""

    def reference(self) -> Callable[..., Any]:
        """The model as PyTorch runs it."""

    def convert(self, g: Builder, naming: Naming, dynamic_shapes: Any) -> list[Tensor]:
        """Builds the graph. `dynamic_shapes` is the user's; without it, the axes in `naming` are the dynamic ones."""


def open_source(model: Any, args: Any, kwargs: Mapping[str, Any] | None) -> Source:
    args = args if isinstance(args, tuple) else (args,)
    args, keywords = capture.distinct((args, dict(kwargs or {})))
    if isinstance(model, str | os.PathLike):
        model = capture.load_program(Path(model))
    if isinstance(model, ExportedProgram):
        return _Captured(model, args, keywords)
    return _Module(capture.as_module(model), args, keywords)


def tensor_inputs(source: Source) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves((source.args, source.kwargs)) if isinstance(leaf, torch.Tensor)]


@dataclasses.dataclass
class _Module:
    module: torch.nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __post_init__(self) -> None:
        self._arguments = capture.bind(self.module, self.args, self.kwargs)

    def input_names(self) -> list[str]:
        leaves, _ = pytree.tree_flatten_with_path(self._arguments)
        names = {id(leaf): "_".join(str(entry).strip("[].'") for entry in path) for path, leaf in leaves}
        return [names[id(tensor)] for tensor in tensor_inputs(self)]

    def reference(self) -> Callable[..., Any]:
        return self.module

    def convert(self, g: Builder, naming: Naming, dynamic_shapes: Any) -> list[Tensor]:
        tensors = tensor_inputs(self)
        if dynamic_shapes is not None:
            names = {id(tensor): axes for tensor, axes in capture.axis_names(self._arguments, dynamic_shapes)}
            naming = dataclasses.replace(naming, axes=[names.get(id(tensor), {}) for tensor in tensors])
        args, kwargs = self.args, self.kwargs
        if dynamic_shapes is None and any(naming.axes):
            args, kwargs, dynamic_shapes = self._with_dynamic_axes(naming.axes)
        return exported_program.convert(g, capture.capture(self.module, args, kwargs, dynamic_shapes), naming)

    def _with_dynamic_axes(self, dynamic: DynamicAxes) -> tuple[Any, Any, torch.export.ShapesCollection]:
        """torch.export fixes an axis whose example size is 1, so it is given two of that slice."""
        shapes, grown = torch.export.ShapesCollection(), []
        for tensor, axes in zip(tensor_inputs(self), dynamic, strict=True):
            grown.append(resized(tensor, [max(n, 2) if axis in axes else n for axis, n in enumerate(tensor.shape)]))
            shapes[grown[-1]] = dict.fromkeys(axes, Dim.DYNAMIC)
        return (*with_tensors(self, grown), shapes)


@dataclasses.dataclass
class _Captured:
    program: ExportedProgram
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __post_init__(self) -> None:
        if not (self.args or self.kwargs):
            self.args, self.kwargs = self.program.example_inputs or ((), {})

    def input_names(self) -> list[str]:
        inputs = self.program.graph_signature.user_inputs
        nodes = (node for node in self.program.graph.nodes if node.op == "placeholder" and node.name in inputs)
        return [node.name for node in nodes if isinstance(node.meta.get("val"), torch.Tensor)]

    def reference(self) -> Callable[..., Any]:
        return self.program.module()

    def convert(self, g: Builder, naming: Naming, dynamic_shapes: Any) -> list[Tensor]:
        if dynamic_shapes is not None:
            raise ExportError("an ExportedProgram's shapes are settled: give dynamic_shapes to torch.export.export")
        return exported_program.convert(g, self.program, naming)


def resized(tensor: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """`tensor` cut or repeated to `shape`, so that its values stay valid: token ids, masks, indices."""
    if list(tensor.shape) == list(shape):
        return tensor
    if not tensor.numel():
        return tensor.new_zeros(shape)
    for axis, size in enumerate(shape):
        tensor = tensor.index_select(axis, torch.arange(size, device=tensor.device) % tensor.shape[axis])
    return tensor.detach()


def with_tensors(source: Source, tensors: Sequence[torch.Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The example arguments, with other tensors in them."""
    remaining = iter(tensors)
    args, kwargs = pytree.tree_map_only(torch.Tensor, lambda _: next(remaining), (source.args, source.kwargs))
    return args, kwargs
