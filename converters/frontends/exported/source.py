"""A module or a captured program with its example inputs, as `export` takes it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from atenforge.converters.engine.boundary import Converted, Naming
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.exported import capture, conversion
from atenforge.converters.frontends.source import resized, tensor_inputs, with_tensors
from atenforge.ops import Builder
from atenforge.ops.core.dtypes import describe
from atenforge.ops.core.targets import Target


@dataclasses.dataclass
class ModuleSource:
    module: torch.nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    program: ExportedProgram | None = None

    def __post_init__(self) -> None:
        capture.bind(self.module, self.args, self.kwargs)

    def input_names(self) -> list[str]:
        args, kwargs = with_tensors(self, [x.detach() for x in tensor_inputs(self)])
        leaves, _ = pytree.tree_flatten_with_path(capture.bind(self.module, args, kwargs))
        names = {id(leaf): "_".join(str(entry).strip("[].'") for entry in path) for path, leaf in leaves}
        return [names[id(x)] for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]

    def reference(self) -> Callable[..., Any]:
        return self.module

    def convert(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Converted:
        if hasattr(dynamic_shapes, "dynamic_shapes"):  # A ShapesCollection, or AdditionalInputs.
            dynamic_shapes = dynamic_shapes.dynamic_shapes(self.module, self.args, self.kwargs)
        # Tensors of our own: torch.export leaves marks on those it is given, and takes one given twice for one input.
        tensors = [x.detach() for x in tensor_inputs(self)]
        if dynamic_shapes is not None:
            arguments = capture.bind(self.module, *with_tensors(self, tensors))
            requested = {id(x): axes for x, axes in capture.requested_axes(arguments, dynamic_shapes)}
            naming = dataclasses.replace(naming, axes=[requested.get(id(x), {}) for x in tensors])
        # It also fixes an axis whose example size is 1, so it gets two of that slice.
        for position, axes in enumerate(naming.axes):
            x = tensors[position]
            tensors[position] = resized(x, [max(n, 2) if axis in axes else n for axis, n in enumerate(x.shape)])
        if dynamic_shapes is None and any(naming.axes):
            dynamic_shapes = torch.export.ShapesCollection()
            for x, axes in zip(tensors, naming.axes, strict=True):
                dynamic_shapes[x] = dict.fromkeys(axes, Dim.DYNAMIC)
        self.program = capture.capture(self.module, *with_tensors(self, tensors), dynamic_shapes)
        return conversion.convert(Builder(target), self.program, naming)


@dataclasses.dataclass
class ProgramSource:
    program: ExportedProgram
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __post_init__(self) -> None:
        if not (self.args or self.kwargs):
            self.args, self.kwargs = self.program.example_inputs or ((), {})
            return
        expected, given = self._inputs(), tensor_inputs(self)
        if len(expected) != len(given):
            raise ExportError(f"the example inputs don't fit: the program takes {len(expected)} tensors")
        for (name, want), got in zip(expected.items(), given, strict=True):
            fixed = [a == b for a, b in zip(want.shape, got.shape, strict=False) if isinstance(a, int)]
            if (want.dtype, want.ndim) != (got.dtype, got.ndim) or not all(fixed):
                raise ExportError(f"the example inputs don't fit: {name} is {describe(want)}, not {describe(got)}")

    def _inputs(self) -> dict[str, torch.Tensor]:
        names = self.program.graph_signature.user_inputs
        nodes = (node for node in self.program.graph.nodes if node.op == "placeholder" and node.name in names)
        return {node.name: node.meta["val"] for node in nodes if isinstance(node.meta.get("val"), torch.Tensor)}

    def input_names(self) -> list[str]:
        return list(self._inputs())

    def reference(self) -> Callable[..., Any]:
        return self.program.module()

    def convert(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Converted:
        if dynamic_shapes is not None:
            raise ExportError("an ExportedProgram's shapes are settled: give dynamic_shapes to torch.export.export")
        return conversion.convert(Builder(target), self.program, naming)
