"""`atenforge.export`."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from atenforge.converters import profiles, saving, shape_requests
from atenforge.converters.assembly import assemble
from atenforge.converters.boundary import Naming
from atenforge.converters.errors import ExportError
from atenforge.converters.profiles import Profile
from atenforge.converters.program import Program
from atenforge.converters.sources import Source, open_source, resized, tensor_inputs, with_tensors
from atenforge.converters.torch_internals import pytree
from atenforge.converters.verification import verify_program
from atenforge.ops import Builder
from atenforge.ops.core.targets import Target


def export(
    model: Any,
    args: Any = (),
    f: str | os.PathLike[str] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    profile: Profile | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    runtime: str = "onnxruntime",
    external_data: bool = True,
    verify: bool = False,
    verbose: bool | None = None,
) -> Program:
    """Converts a model to ONNX, or raises ExportError with every reason why it can't.

    Args:
        model: An `nn.Module`, an `ExportedProgram`, or the path of a `.pt2` file.
        args: Example positional inputs. A captured program brings its own.
        f: Where to write the model. A failed export leaves an existing file as it was.
        kwargs: Example keyword inputs.
        dynamic_shapes: As for `torch.export.export`; a string names a dynamic dim.
        dynamic_axes: Dynamic axes by input name, as for `torch.onnx.export`.
        profile: Ranges of shapes; the axes that vary become dynamic.
        input_names: Names for the flattened tensor inputs, in order.
        output_names: Names for the flattened outputs, in order.
        opset_version: 18 to 23; 20 if None.
        runtime: What must be able to run the file: "onnxruntime", "onnxruntime==1.20", "onnxruntime-cuda" or "onnx".
        external_data: Whether to write the weights to `<f>.data`. Weights of over 2 GB always go there.
        verify: Whether to compare with PyTorch in ONNX Runtime before writing, at each of a profile's shapes too.
        verbose: Whether to report each step on standard error.
    """

    def report(step: str) -> None:
        if verbose:
            print(f"atenforge: {step}", file=sys.stderr, flush=True)

    try:
        target = Target.parse(runtime, opset_version)
    except ValueError as error:
        raise ExportError(str(error)) from None
    if sum(request is not None for request in (dynamic_shapes, dynamic_axes, profile)) > 1:
        raise ExportError("give only one of dynamic_shapes, dynamic_axes and profile")
    if f is not None:
        if not isinstance(f, str | os.PathLike):
            raise ExportError(f"f must be a path, not a {type(f).__name__}; the result's model_proto has the bytes")
        saving.check_destination(Path(f))
    source = open_source(model, args, kwargs)
    naming = Naming(input_names or (), output_names or ())
    examples = shape_requests.example_shapes(source, naming) if profile or dynamic_axes else {}
    ranges = profile.ranges(examples) if profile else {}
    naming = dataclasses.replace(naming, axes=shape_requests.dynamic_axes(examples, dynamic_axes, ranges, naming))

    report(f"converting for {target}")
    program = _convert(source, target, naming, dynamic_shapes)
    if profile:
        program.model.metadata_props[profiles.METADATA_KEY] = profiles.metadata(ranges)
    if verify:
        report("comparing with PyTorch")
        _verify(program, source, ranges)
    if f is not None:
        report(f"writing {f}")
        program.save(f, external_data=external_data)
    return program


def _convert(source: Source, target: Target, naming: Naming, dynamic_shapes: Any) -> Program:
    g = Builder(target)
    outputs = source.convert(g, naming, dynamic_shapes)
    if len(naming.inputs) > len(g.main.inputs):
        raise ExportError(f"got {len(naming.inputs)} input names, but the model has {len(g.main.inputs)} inputs")
    shape_requests.require_dynamic(g, naming)
    leaves = pytree.tree_leaves((source.args, source.kwargs))
    fed = [isinstance(leaf, torch.Tensor) for leaf in leaves]
    if sum(fed) < len(g.main.inputs):
        fed = [isinstance(leaf, torch.Tensor) or type(leaf) is int for leaf in leaves]
    return Program(assemble(g, outputs, naming.outputs), [x.is_complex for x in outputs], list(source.kwargs), fed)


def _verify(program: Program, source: Source, ranges: Mapping[str, Mapping[str, Sequence[int]]]) -> None:
    if program.model.graph.inputs and not (source.args or source.kwargs):
        raise ExportError("verifying needs example inputs, and this program was saved without any")
    reference = source.reference()
    verify_program(program, reference, source.args, source.kwargs)
    for point in ("min", "opt", "max") if ranges else ():
        tensors = [resized(x, shapes[point]) for x, shapes in zip(tensor_inputs(source), ranges.values(), strict=True)]
        try:
            verify_program(program, reference, *with_tensors(source, tensors))
        except ExportError as error:
            raise type(error)(f"at the profile's {point} shapes, {error}") from error
