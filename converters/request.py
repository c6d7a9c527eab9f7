"""The arguments that `export`, `check` and `verify` share, checked and resolved."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters import profiles
from atenforge.converters.engine.boundary import Naming
from atenforge.converters.engine.size_probes import SizeProbe
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends import shape_requests, structures
from atenforge.converters.frontends.source import Source, resized, tensor_inputs, with_tensors
from atenforge.converters.output import stored_state
from atenforge.converters.output.assembly import Assembled
from atenforge.converters.profiles import Profile
from atenforge.converters.program import Program
from atenforge.ops import Builder
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.liveness import live_nodes, live_values
from atenforge.ops.core.targets import Target
from atenforge.ops.core.tensor import Node
from atenforge.ops.runtimes.choice import parse_target
from atenforge.ops.runtimes.cuda.bfloat16 import opset_for_convolutions

# A capture patches global state, so one thread at a time captures, converts or runs a model.
TORCH_LOCK = threading.RLock()


@dataclasses.dataclass(frozen=True)
class Example:
    label: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Conversion:
    program: Program
    probe: SizeProbe
    branches: Sequence[str]  # The lines of the `if`s that have both their sides in the graph.
    lacks_weights: bool
    phases: int  # How many calls it may take to meet each form of the model's state.
    g: Builder

    def nodes(self) -> Iterator[Node]:
        """Those that the outputs need after the target's passes, in branches and loops too."""
        edits = Edits(self.g)
        for graph_pass in self.g.target.passes:
            graph_pass(edits)
        graph = edits.result()
        return live_nodes(graph, live_values(graph, graph.outputs))


@dataclasses.dataclass(frozen=True)
class Request:
    source: Source
    target: Target
    naming: Naming
    dynamic_shapes: Any
    ranges: Mapping[str, Mapping[str, Sequence[int]]]  # A profile's, by input.
    output_axes: Mapping[str, Mapping[int, str] | Sequence[int]]
    state: bool = False

    @staticmethod
    def of(
        source: Source,
        *,
        dynamic_shapes: Any = None,
        dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
        profile: Profile | None = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        opset_version: int | None = None,
        runtime: str = "onnxruntime",
        contrib_ops: bool = False,
        state: bool = False,
        copy_tied_weights: bool = False,
    ) -> Request:
        try:
            target = parse_target(runtime, opset_version, contrib_ops=contrib_ops)
        except ValueError as error:
            raise ExportError(str(error)) from None
        target = dataclasses.replace(target, copies_tied_weights=copy_tied_weights)
        if sum(shapes is not None for shapes in (dynamic_shapes, dynamic_axes, profile)) > 1:
            raise ExportError("give only one of dynamic_shapes, dynamic_axes and profile")
        naming = Naming(input_names or (), output_names or ())
        examples = shape_requests.example_shapes(source, naming) if profile or dynamic_axes else {}
        ranges = profile.ranges(examples) if profile else {}
        naming = dataclasses.replace(naming, axes=shape_requests.dynamic_axes(examples, dynamic_axes, ranges, naming))
        output_axes = {name: axes for name, axes in (dynamic_axes or {}).items() if name in naming.outputs}
        return Request(source, target, naming, dynamic_shapes, ranges, output_axes, state)

    def convert(self) -> Conversion:
        source, naming = self.source, self.naming
        convert = source.convert_with_state if self.state else source.convert
        converted = convert(self.target, naming, self.dynamic_shapes)
        g, outputs, state = converted.g, converted.outputs, converted.state.initial
        if opset := opset_for_convolutions(g, outputs):
            return dataclasses.replace(self, target=dataclasses.replace(self.target, opset=opset)).convert()
        input_count = len(g.main.inputs) - converted.weight_inputs - len(state)
        probe = SizeProbe(g, converted.checks, input_count)
        if len(naming.inputs) > input_count:
            raise ExportError(f"got {len(naming.inputs)} input names, but the model has {input_count} inputs")
        if state:
            _require_room_for(state, naming, len(outputs) - len(state))
        shape_requests.require_dynamic(g, naming)
        fed = converted.fed or _fed_leaves(source, input_count)
        model = Assembled(g, outputs, naming.outputs, converted.output_names)
        program = Program(model, [x.is_complex for x in outputs], list(source.kwargs), fed)
        if self.output_axes:
            shape_requests.name_output_axes(program.model, self.output_axes)
        if state:
            stored_state.store(program.model, state)
        if self.ranges:
            if len(self.ranges) == input_count:
                probe.require_range(*map(self._profile_shapes, profiles.POINTS))
            program.model.metadata_props[profiles.METADATA_KEY] = profiles.metadata(self.ranges)
        return Conversion(program, probe, converted.branches, converted.weight_inputs > 0, converted.state.phases, g)

    def examples(self, conversion: Conversion) -> Iterator[Example]:
        """The user's inputs, and those inputs at a profile's three shapes."""
        if conversion.lacks_weights:
            raise ExportError("verifying needs the model's weights, and they hold no data")
        takes_inputs = len(conversion.program.model.graph.inputs) > len(conversion.program.initial_state)
        if takes_inputs and not (self.source.args or self.source.kwargs):
            raise ExportError("verifying needs example inputs, and this model came without any")
        yield Example("the example inputs", self.source.args, self.source.kwargs)
        for point in profiles.POINTS if self.ranges else ():
            yield self.at(f"the profile's {point} shapes", self._profile_shapes(point))

    def _profile_shapes(self, point: str) -> list[list[int]]:
        return [list(shapes[point]) for shapes in self.ranges.values()]

    def at(self, label: str, shapes: Sequence[Sequence[int]]) -> Example:
        tensors = [resized(x, shape) for x, shape in zip(tensor_inputs(self.source), shapes, strict=True)]
        return Example(label, *with_tensors(self.source, tensors))


def _fed_leaves(source: Source, input_count: int) -> list[bool]:
    """Which of the flattened arguments are the graph's inputs: the tensors, and the ints if those are too few."""
    leaves = structures.leaves((source.args, source.kwargs))
    takes_ints = sum(isinstance(leaf, torch.Tensor) for leaf in leaves) < input_count
    return [isinstance(leaf, torch.Tensor) or (takes_ints and type(leaf) is int) for leaf in leaves]


def _require_room_for(state: Mapping[str, Any], naming: Naming, results: int) -> None:
    if len(naming.outputs) > results:
        raise ExportError(f"got {len(naming.outputs)} output names, but the model has {results} outputs")
    if taken := [name for name in (*naming.inputs, *naming.outputs) if name.removeprefix("new_") in state]:
        raise ExportError(f"{taken[0]} is the name of the model's state: choose another")
