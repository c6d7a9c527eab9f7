"""The runs behind `atenforge.verify`, and its report."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir

from atenforge.converters.diagnose.blame import Divergence, Fault, Reproduction, first_divergence
from atenforge.converters.diagnose.comparison import ReferenceRunError, is_random, run_reference, verify_program
from atenforge.converters.diagnose.sides import SideSearch
from atenforge.converters.diagnose.stepping import StepError, verify_steps
from atenforge.converters.engine.size_probes import SizeProbe
from atenforge.converters.errors import CheckFailedError, ExportError, VerificationError
from atenforge.converters.frontends.source import tensor_inputs
from atenforge.converters.output.reproduction import write_reproduction
from atenforge.converters.output.widening import for_the_cpu
from atenforge.converters.program import Program
from atenforge.converters.request import Conversion, Example, Request
from atenforge.ops.runtimes.onnxruntime.contrib.shared_buffers import NEEDS_SHARING

_FAULTS: dict[Fault, str] = {
    "lowering": "atenforge's lowering of this op",
    "passes": "atenforge's graph passes (constant folding, or the merging of nodes)",
    "runtime": "ONNX Runtime",
    "capture": "the capture: the file holds only for some inputs, and its run-time check turns these away",
    "rounding": "nobody: the op is right on PyTorch's own arguments, and magnifies the rounding errors before it",
    "open": "nobody: PyTorch leaves this result open, and the file's is as good",
}


@dataclasses.dataclass(frozen=True)
class VerifyReport:
    """`op`, `module` and `source` name the first call that diverges, where one could be found."""

    matched: Sequence[str]
    mismatch: str | None = None
    op: str | None = None
    module: str | None = None
    source: str | None = None
    error: str | None = None
    fault: Fault | None = None
    script: Path | None = None
    unreached: Sequence[str] = ()  # The sides of the model's branches that no compared input took.

    @property
    def ok(self) -> bool:
        return self.mismatch is None

    def __str__(self) -> str:
        lines = [f"Matches PyTorch at {label}." for label in self.matched]
        lines += [f"Never reached {side}" for side in self.unreached]
        details = {
            "first call that diverges": self.op,
            "in module": self.module,
            "at": self.source,
            "its error": self.error,
            "at fault": self.fault and _FAULTS[self.fault],
            "to reproduce it, run": self.script,
        }
        lines += [self.mismatch] if self.mismatch else []
        return "\n".join(lines + [f"  {label}: {value}" for label, value in details.items() if value])


def compare(request: Request, conversion: Conversion, example: Example) -> int:
    """Raises VerificationError unless the program matches PyTorch. Returns how many calls it has compared."""
    if conversion.program.initial_state:
        return verify_steps(conversion.program, request.source, example, conversion.phases)
    verify_program(conversion.program, request.source.reference(), example)
    return 1


def compare_and_explain(request: Request, reproduction_dir: str | os.PathLike[str] | None) -> VerifyReport:
    conversion = request.convert()
    program, probe = conversion.program, conversion.probe
    matched: list[str] = []
    given, search = list(request.examples(conversion)), SideSearch(request, conversion.branches)
    other_sizes = () if request.ranges else _other_sizes(request, probe)
    for example in itertools.chain(given, other_sizes, search.further_examples(probe)):
        try:
            calls = compare(request, conversion, example)
        except ReferenceRunError:
            if any(example is other for other in given):
                raise
        except VerificationError as error:
            # Sizes that we made up may give a mask too short for its cache, as only a caller's own buffers can.
            if NEEDS_SHARING in str(error) and not any(example is other for other in given):
                continue
            return _explain(request, program, example, matched, error, reproduction_dir)
        else:
            label = example.label + f", over {calls} {'call' if calls == 1 else 'calls'}" * bool(program.initial_state)
            matched.append(label + " (in shape and dtype: the model is random)" * is_random(program))
            search.note(example)
    return VerifyReport(matched, unreached=search.report())


def _other_sizes(request: Request, probe: SizeProbe) -> Iterator[Example]:
    for shapes in probe.other_shapes([list(x.shape) for x in tensor_inputs(request.source)]):
        yield request.at(f"the shapes {', '.join(map(str, shapes))}", shapes)


def _explain(
    request: Request,
    program: Program,
    example: Example,
    matched: list[str],
    error: VerificationError,
    folder: str | os.PathLike[str] | None,
) -> VerifyReport:
    report = VerifyReport(matched, str(error))
    inputs = program._inputs(example.args, example.kwargs)
    if isinstance(error, StepError):
        reproduction = Reproduction(program.model, error.inputs, error.expected)
        # Only the first call can be followed op by op, and there the state is constants.
        inputs = inputs[: -len(program.initial_state)]
    else:
        reproduction = Reproduction(program.model, inputs, run_reference(request.source.reference(), example))
    if isinstance(error.__cause__, CheckFailedError):
        report = dataclasses.replace(report, fault="capture")
    elif found := _divergence(request, example, inputs):
        reproduction = found.reproduction
        report = dataclasses.replace(
            report, op=found.op, module=found.module, source=found.source, error=found.error, fault=found.fault
        )
    elif not reproduction.error(optimized=False):
        report = dataclasses.replace(report, fault="runtime")
    if folder is None:
        return report
    try:
        model = ir.to_proto(for_the_cpu(reproduction.model)).SerializeToString()
        script = write_reproduction(Path(folder), model, reproduction.inputs, reproduction.expected)
    except OSError as error:
        raise ExportError(f"{report}\ncan't write the reproduction to {folder}: {error.strerror}") from error
    return dataclasses.replace(report, script=script)


def _divergence(request: Request, example: Example, inputs: Sequence[Any]) -> Divergence | None:
    try:
        return first_divergence(request.source, request.target, example, inputs)
    except ExportError:  # The model can't be captured at these inputs, which the mismatch already tells.
        return None
