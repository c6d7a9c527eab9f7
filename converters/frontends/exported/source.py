"""A captured program with its example inputs, as `export` takes it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.export import ExportedProgram

from atenforge.converters.engine.boundary import Converted, Naming
from atenforge.converters.engine.torch_internals import is_wrapper, pytree
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.exported import conversion, stepping
from atenforge.converters.frontends.source import Source, Step, tensor_inputs
from atenforge.ops import Builder
from atenforge.ops.core.dtypes import describe
from atenforge.ops.core.targets import Target


@dataclasses.dataclass
class ProgramSource(Source):
    program: ExportedProgram
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __post_init__(self) -> None:
        if any(map(is_wrapper, [*self.program.state_dict.values(), *self.program.constants.values()])):
            # Only then does the graph hold what the subclass makes of each call, on the tensors inside it.
            self.program = self.program.run_decompositions({})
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

    def steps(self, new_builder: Callable[[], Builder], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Step]:
        return stepping.steps(new_builder(), self.program, pytree.tree_leaves((args, kwargs)))
