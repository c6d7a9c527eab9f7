"""`atenforge.export`, `check` and `verify`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from atenforge.converters.call import Call, Result
from atenforge.converters.diagnose.check import CheckReport, dry_run
from atenforge.converters.diagnose.verify import VerifyReport, compare, compare_and_explain
from atenforge.converters.dropin.options import TorchOptions, by_position_too
from atenforge.converters.output import saving
from atenforge.converters.profiles import Profile
from atenforge.converters.program import Program
from atenforge.converters.request import Request


@by_position_too
def export(
    model: Any,
    args: Any = (),
    f: saving.Destination | None = None,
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
    copy_tied_weights: bool = False,
    external_data: bool = True,
    verify: bool = False,
    verbose: bool | None = None,
    **torch_options: Any,
) -> Program:
    """Converts a model to ONNX, or raises ExportError with every reason why it can't.

    Args:
        model: An `nn.Module`, a function, an `ExportedProgram`, a TorchScript module or function, what `parse_ir`
            returns, or the path of a `.pt2` file, a TorchScript archive or IR text.
        args: Example positional inputs. A captured program brings its own.
        f: The path or open file to write. A failed export leaves an existing file as it was.
        kwargs: Example keyword inputs.
        dynamic_shapes: As for `torch.export.export`; a string names a dynamic dim. For TorchScript, one entry an input.
        dynamic_axes: Dynamic axes by input name, as for `torch.onnx.export`.
        profile: Ranges of shapes; the axes that vary become dynamic.
        input_names: Names for the flattened tensor inputs, in order.
        output_names: Names for the flattened outputs, in order.
        opset_version: 11 to 28; 20 if None.
        runtime: What must be able to run the file: "onnxruntime", "onnxruntime-cuda", "onnxruntime-webgpu",
            "tensorrt", "coreml", "openvino" or "onnx". The first three take a version, as in "onnxruntime==1.20".
        contrib_ops: Whether the file may use the target's own fused ops. By default it stays standard ONNX.
        state: Whether what the model carries from call to call becomes inputs `state.<name>` and outputs
            `new_state.<name>`. Without it, a model whose results depend on such state is refused.
        copy_tied_weights: Whether to store a weight in each layout that it is read in, for quantizers to find.
        external_data: Whether to write the weights to `<f>.data`. Weights of over 2 GB always go there.
        verify: Whether to compare with PyTorch in ONNX Runtime before writing, at each of a profile's shapes too.
        verbose: Whether to report each step on standard error.
        torch_options: The other arguments of `torch.onnx.export`.
    """

    def report(step: str) -> None:
        if verbose:
            print(f"atenforge: {step}", file=sys.stderr, flush=True)

    def convert(request: Request) -> Program:
        report(f"converting for {request.target}")
        conversion = request.convert()
        for example in request.examples(conversion) if verify else ():
            report(f"comparing with PyTorch at {example.label}")
            compare(request, conversion, example)
        return conversion.program

    torch_options["profile"] = profile
    script = TorchOptions.taken_from(torch_options)
    if unknown := torch_options.keys() - {"profile"}:
        raise TypeError(f"export() got an unexpected keyword argument {min(unknown)!r}")
    if f is not None:
        saving.check_destination(f)
    program = Call(model, args, kwargs, script).export(
        convert,
        dynamic_shapes=dynamic_shapes,
        dynamic_axes=dynamic_axes,
        profile=torch_options.get("profile"),
        input_names=input_names,
        output_names=output_names,
        opset_version=opset_version,
        runtime=runtime,
        contrib_ops=contrib_ops,
        state=state,
        copy_tied_weights=copy_tied_weights,
    )
    if f is not None:
        report(f"writing {f}")
        program.save(f, external_data=script.external_data(external_data))
    return program


def check(model: Any, args: Any = (), **options: Any) -> CheckReport:
    """Lists every op, argument, dtype and dynamic dim that `export` would refuse, and writes nothing.

    For a runtime on a GPU, it also lists the nodes that would leave the device, with their lines in the model.

    `options` are those of `export` that describe the model: from `kwargs` to `state`, and torch's. A model that
    fails on its example inputs raises ExportError, as it does there.
    """
    return _with_request(dry_run, model, args, options)


def verify(
    model: Any, args: Any = (), *, reproduction_dir: str | os.PathLike[str] | None = None, **options: Any
) -> VerifyReport:
    """Exports the model and compares it with PyTorch, on `args` and at other sizes of its dynamic dims.

    It also looks for inputs that take each side of the model's branches, and reports the sides that it never reached.

    On a mismatch the report names the first call that diverges and who is at fault, and a standalone script that
    reproduces it is written to `reproduction_dir`, if one is given. `options` are as for `check`.
    """
    return _with_request(lambda request: compare_and_explain(request, reproduction_dir), model, args, options)


def _with_request(action: Callable[[Request], Result], model: Any, args: Any, options: dict[str, Any]) -> Result:
    call = Call(model, args, options.pop("kwargs", None), TorchOptions.taken_from(options))
    return call.run(action, **options)
