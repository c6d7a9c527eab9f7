"""Turns a sample into a model, and the inputs to run it on, as each mode asks."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import fx

from atenforge.conformance.exporting import export
from atenforge.conformance.harness.errors import StageError
from atenforge.conformance.spec.gradients import Gradients, differentiate
from atenforge.conformance.spec.samples import Sample
from atenforge.converters.engine import schemas
from atenforge.converters.engine.boundary import finish
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.recorder import Recorder
from atenforge.converters.engine.replay import Replay
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.engine.variables import Variable
from atenforge.converters.errors import first_line
from atenforge.converters.output.assembly import serialize
from atenforge.ops import Builder
from atenforge.ops.core.targets import Target


class NotApplicableError(Exception):
    """PyTorch itself rejects the sample, or the mode can't take it, so there is nothing to match."""


@dataclasses.dataclass(frozen=True)
class Recording:
    """A sample, run in PyTorch."""

    sample: Sample
    expected: list[torch.Tensor]
    graph: fx.Graph
    # Python code read a value from a tensor, so the graph may hold only for these values.
    reads_values: bool

    @property
    def draws(self) -> bool:
        """Whether it takes random numbers."""
        random = (n for n in self.graph.nodes if torch.Tag.nondeterministic_seeded in getattr(n.target, "tags", ()))
        calls = (schemas.bind(node.target, node.args, node.kwargs) for node in random)
        return any(call.get("dropout_p", 1) and call.get("training", call.get("train", True)) for call in calls)

    def calls(self) -> list[str]:
        """Two recordings with the same calls must be served by the same model."""
        constants = (node.meta["val"] for node in self.graph.nodes if node.op == "get_attr")
        return [*(f"{n.target}{n.args}{n.kwargs}" for n in self.graph.nodes), *(str(x.tolist()) for x in constants)]


@dataclasses.dataclass(frozen=True)
class Trial:
    model: bytes
    recordings: Sequence[Recording]
    # Fed after the sample's tensors.
    scalars: Sequence[torch.Tensor] = ()
    # What the lowerings say each output's shape is. None: a runtime size, which follows the outputs.
    declared: Sequence[Sequence[int | None]] = ()


def on_tensors(function: Callable[..., Any], sample: Sample) -> Callable[..., Any]:
    """The sample's call, as a function of its tensors alone."""

    def call(*tensors: torch.Tensor) -> Any:
        given = sample.with_tensors(tensors)
        return function(given.input, *given.args, **given.kwargs)

    return call


def answer(function: Callable[..., Any], sample: Sample, device: str = "cpu") -> list[torch.Tensor]:
    """From a plain call, so that no quirk of recording can agree with a wrong lowering."""
    if any(x.layout != torch.strided for x in sample.tensors):
        raise NotApplicableError("ONNX has no sparse tensors")
    given = (sample if device == "cpu" else sample.on(device)).map_tensors(torch.clone)
    try:
        with torch.no_grad():
            leaves = pytree.tree_leaves(function(given.input, *given.args, **given.kwargs))
    except Exception as error:
        raise NotApplicableError(f"PyTorch rejects it: {first_line(error)}") from error
    if any(leaf is NotImplemented for leaf in leaves):
        raise NotApplicableError("PyTorch rejects it: the operator returns NotImplemented")
    if all(leaf is None for leaf in leaves):
        raise NotApplicableError("it has no results")
    return [torch.as_tensor(leaf).resolve_conj().resolve_neg().cpu() for leaf in leaves if leaf is not None]


def differentiated(function: Callable[..., Any], sample: Sample, order: int) -> tuple[Gradients, Sample]:
    if any(x.layout != torch.strided for x in sample.tensors):
        raise NotApplicableError("ONNX has no sparse tensors")
    try:
        return differentiate(function, sample, order)
    except Exception as error:
        raise NotApplicableError(f"PyTorch has no such gradient: {first_line(error)}") from error


def record(function: Callable[..., Any], sample: Sample) -> Recording:
    expected, recorder = answer(function, sample), Recorder()
    recorder.record(on_tensors(function, sample), [x.clone() for x in sample.tensors])
    return Recording(sample, expected, recorder.graph, bool(recorder.scalar_reads))


def convert(
    interpreter: Interpreter,
    recording: Recording,
    symbols: Mapping[int, str] | None = None,
    replay: Replay | None = None,
) -> tuple[bytes, list[list[int | None]]]:
    """The model, with every tensor of the sample as an input, and its outputs' declared shapes."""
    g = interpreter.g
    inputs = [
        Variable(g.input(f"input_{i}", x.dtype, [(symbols or {}).get(size, size) for size in x.shape]), x)
        for i, x in enumerate(recording.sample.tensors)
    ]
    outputs = finish(interpreter, (replay or Replay(interpreter)).run(recording.graph, inputs))
    declared = [[size if isinstance(size, int) else None for size in x.shape] for x in outputs]
    runtime_sizes = [size for x in outputs for size in x.shape if not isinstance(size, int)]
    return serialize(g, outputs + [g.vector(runtime_sizes)] * bool(runtime_sizes)), declared


def static_trial(recording: Recording, target: Target, *, legalized: bool = True) -> Trial:
    model, declared = convert(Interpreter(Builder(target, legalized=legalized)), recording)
    return Trial(model, [recording], declared=declared)


def export_trial(recording: Recording, function: Callable[..., Any], **options: Any) -> Trial:
    inputs = tuple(x.clone() for x in recording.sample.tensors)
    proto = export(on_tensors(function, recording.sample), inputs, **options).model_proto
    try:
        onnx.checker.check_model(proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise StageError("load", f"ONNX's checker: {error}") from error
    return Trial(proto.SerializeToString(), [recording])
