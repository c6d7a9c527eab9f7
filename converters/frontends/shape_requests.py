"""Turns `dynamic_axes` or a profile into the named dynamic axes of each input, and holds the graph to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from atenforge.converters.engine.boundary import Naming
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.source import Source, tensor_inputs
from atenforge.ops import Builder


def example_shapes(source: Source, naming: Naming) -> dict[str, Sequence[int]]:
    names = [naming.input(position, default) for position, default in enumerate(source.input_names())]
    tensors = tensor_inputs(source)
    if len(tensors) != len(names):
        raise ExportError(f"the model has {len(names)} tensor inputs, but the example has {len(tensors)}")
    return {name: tuple(tensor.shape) for name, tensor in zip(names, tensors, strict=True)}


def dynamic_axes(
    examples: Mapping[str, Sequence[int]],
    requested: Mapping[str, Mapping[int, str] | Sequence[int]] | None,
    ranges: Mapping[str, Mapping[str, Sequence[int]]],
    naming: Naming,
) -> list[dict[int, str]]:
    varying = {
        name: [axis for axis, (low, high) in enumerate(zip(shapes["min"], shapes["max"], strict=True)) if low != high]
        for name, shapes in ranges.items()
    }
    axes: dict[str, dict[int, str]] = {name: {} for name in examples}
    for name, dims in (requested or varying).items():
        if name in naming.outputs:
            continue  # An output's dims follow from the inputs'.
        if name not in examples:
            raise ExportError(f"dynamic_axes names {name}, but the inputs are {', '.join(examples)}")
        rank = len(examples[name])
        for axis in dims:
            if not isinstance(axis, int) or not -rank <= axis < rank:
                raise ExportError(f"dynamic_axes names axis {axis!r} of {name}, which has {rank} axes")
            axes[name][axis % rank] = dims[axis] if isinstance(dims, Mapping) else f"{name}_dim{axis % rank}"
    return list(axes.values())


def require_dynamic(g: Builder, naming: Naming) -> None:
    for tensor, axes in zip(g.main.inputs, naming.axes, strict=False):
        for axis in axes:
            if isinstance(tensor.shape[axis], int):
                raise ExportError(
                    f"axis {axis} of {tensor.name} can't vary: the program fixes it at {tensor.shape[axis]}"
                )


def name_output_axes(model: ir.Model, requested: Mapping[str, Mapping[int, str] | Sequence[int]]) -> None:
    """A runtime takes two axes of one name for one size, so a name that is in use is not given again."""
    boundary = (*model.graph.inputs, *model.graph.outputs)
    taken = {str(size) for value in boundary for size in value.shape or ()}
    of_inputs = {str(size) for value in model.graph.inputs for size in value.shape or ()}
    renamed: dict[str, str] = {}
    for output in model.graph.outputs:
        axes, shape = requested.get(output.name or ""), list(output.shape or ())
        for axis, name in axes.items() if isinstance(axes, Mapping) else ():
            if not -len(shape) <= axis < len(shape) or isinstance(shape[axis], int) or str(shape[axis]) in of_inputs:
                continue
            if name not in taken:
                renamed.setdefault(str(shape[axis]), name)
                taken.add(name)
    for output in model.graph.outputs if renamed else ():
        output.shape = ir.Shape([renamed.get(str(size), size) for size in output.shape or ()])
