"""`atenforge.export`, `check` and `verify`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from atenforge.converters.diagnose.check import CheckReport, dry_run
from atenforge.converters.diagnose.verify import VerifyReport, compare, compare_and_explain
from atenforge.converters.errors import ExportError
from atenforge.converters.opening import open_source
from atenforge.converters.output import saving
from atenforge.converters.profiles import Profile
from atenforge.converters.program import Program
from atenforge.converters.request import TORCH_LOCK, Request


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
    contrib_ops: bool = False,
    state: bool = False,
    external_data: bool = True,
    verify: bool = False,
    verbose: bool | None = None,
) -> Program:
    """Converts a model to ONNX, or raises ExportError with every reason why it can't.

    Args:
        model: An `nn.Module`, a function, an `ExportedProgram`, a TorchScript module or function, what `parse_ir`
            returns, or the path of a `.pt2` file, a TorchScript archive or IR text.
        args: Example positional inputs. A captured program brings its own.
        f: Where to write the model. A failed export leaves an existing file as it was.
        kwargs: Example keyword inputs.
        dynamic_shapes: As for `torch.export.export`; a string names a dynamic dim. For TorchScript, one entry an input.
        dynamic_axes: Dynamic axes by input name, as for `torch.onnx.export`.
        profile: Ranges of shapes; the axes that vary become dynamic.
        input_names: Names for the flattened tensor inputs, in order.
        output_names: Names for the flattened outputs, in order.
        opset_version: 18 to 23; 20 if None.
        runtime: What must be able to run the file: "onnxruntime", "onnxruntime==1.20", "onnxruntime-cuda" or "onnx".
        contrib_ops: Whether the file may use the target's own fused ops. By default it stays standard ONNX.
        state: Whether what the model carries from call to call becomes inputs `state.<name>` and outputs
            `new_state.<name>`. Without it, a model whose results depend on such state is refused.
        external_data: Whether to write the weights to `<f>.data`. Weights of over 2 GB always go there.
        verify: Whether to compare with PyTorch in ONNX Runtime before writing, at each of a profile's shapes too.
        verbose: Whether to report each step on standard error.
    """

    def report(step: str) -> None:
        if verbose:
            print(f"atenforge: {step}", file=sys.stderr, flush=True)

    if f is not None:
        if not isinstance(f, str | os.PathLike):
            raise ExportError(f"f must be a path, not a {type(f).__name__}; the result's model_proto has the bytes")
        saving.check_destination(Path(f))
    with TORCH_LOCK:
        request = Request.of(
            open_source(model, args, kwargs),
            dynamic_shapes=dynamic_shapes,
            dynamic_axes=dynamic_axes,
            profile=profile,
            input_names=input_names,
            output_names=output_names,
            opset_version=opset_version,
            runtime=runtime,
            contrib_ops=contrib_ops,
            state=state,
        )
        report(f"converting for {request.target}")
        conversion = request.convert()
        program = conversion.program
        for example in request.examples(conversion) if verify else ():
            report(f"comparing with PyTorch at {example.label}")
            compare(request, conversion, example)
    if f is not None:
        report(f"writing {f}")
        program.save(f, external_data=external_data)
    return program


def check(model: Any, args: Any = (), **options: Any) -> CheckReport:
    """Lists every op, argument, dtype and dynamic dim that `export` would refuse, and writes nothing.

    `options` are those of `export` that describe the model: from `kwargs` to `state`. A model that fails on
    its example inputs raises ExportError, as it does there.
    """
    with TORCH_LOCK:
        return dry_run(_request(model, args, **options))


def verify(
    model: Any, args: Any = (), *, reproduction_dir: str | os.PathLike[str] | None = None, **options: Any
) -> VerifyReport:
    """Exports the model and compares it with PyTorch, on `args` and at other sizes of its dynamic dims.

    It also looks for inputs that take each side of the model's branches, and reports the sides that it never reached.

    On a mismatch the report names the first call that diverges and who is at fault, and a standalone script that
    reproduces it is written to `reproduction_dir`, if one is given. `options` are as for `check`.
    """
    with TORCH_LOCK:
        return compare_and_explain(_request(model, args, **options), reproduction_dir)


def _request(model: Any, args: Any, kwargs: Mapping[str, Any] | None = None, **options: Any) -> Request:
    return Request.of(open_source(model, args, kwargs), **options)
