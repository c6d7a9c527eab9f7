"""Finds the first call at which an exported model leaves PyTorch's results, and whose fault that is."""

from __future__ import annotations

import bisect
import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal

import onnx_ir as ir
import torch
from onnx.reference import ReferenceEvaluator

from atenforge.converters.diagnose.comparison import difference
from atenforge.converters.diagnose.open_results import is_as_good
from atenforge.converters.engine.boundary import finish
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.torch_internals import OpOverload, pytree
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.source import Source, Step, is_uninitialized
from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel, at_boundary
from atenforge.converters.output.widening import for_the_cpu
from atenforge.converters.request import Example
from atenforge.ops import Builder
from atenforge.ops.core.targets import Target

Fault = Literal["lowering", "passes", "runtime", "capture", "rounding", "open"]


@dataclasses.dataclass(frozen=True)
class Reproduction:
    model: ir.Model
    inputs: Sequence[torch.Tensor]
    expected: Sequence[torch.Tensor]

    def error(self, **options: bool) -> str | None:
        try:
            actual = LoadedModel(for_the_cpu(self.model), **options).run(self.inputs)
        except Exception as error:
            return f"ONNX Runtime fails: {error}"
        return next(filter(None, map(difference, actual, map(at_boundary, self.expected))), None)

    def passes_in_reference_evaluator(self) -> bool:
        with contextlib.suppress(Exception):  # It lacks some ops and dtypes, and then says nothing either way.
            feeds = {
                v.name or "": at_boundary(x).numpy() for v, x in zip(self.model.graph.inputs, self.inputs, strict=True)
            }
            outputs = ReferenceEvaluator(ir.to_proto(self.model)).run(None, feeds)
            return not any(map(difference, map(at_boundary, outputs), map(at_boundary, self.expected)))
        return False


@dataclasses.dataclass(frozen=True)
class Divergence:
    op: str
    module: str
    source: str
    error: str
    fault: Fault
    reproduction: Reproduction = dataclasses.field(repr=False)


def first_divergence(source: Source, target: Target, example: Example, inputs: Sequence[Any]) -> Divergence | None:
    """None if every call matches PyTorch's. `inputs` are the tensors that the example feeds."""

    def follow(*, optimized: bool) -> list[Step]:
        return source.steps(lambda: Builder(target, optimized=optimized), example.args, example.kwargs)

    def error_up_to(position: int) -> str | None:
        return _cut(steps[: position + 1], inputs).error()

    def error_at(position: int) -> str | None:
        return _cut([steps[position]], inputs).error()

    steps = follow(optimized=True)
    # Making every result an output keeps the runtime from fusing nodes, which may be just where it goes wrong.
    search: Callable[[int], str | None] = error_up_to if steps and error_up_to(len(steps) - 1) else error_at
    position = bisect.bisect_left(range(len(steps)), True, key=lambda i: search(i) is not None)
    if position == len(steps):
        # The calls agree if PyTorch's uninitialized memory is zeros too, so that is what the results hang on.
        if (empty := next((step for step in steps if is_uninitialized(step.op)), None)) is None:
            return None
        return Divergence(*empty.origin, "the model reads its uninitialized memory", "open", _cut([empty], inputs))
    step, error = steps[position], search(position) or ""
    cut = _cut([step] if error_at(position) else steps[: position + 1], inputs)
    fault, reproduction = _blame(step, target, cut, lambda: follow(optimized=False)[position])
    return Divergence(*step.origin, error, fault, reproduction)


def _cut(steps: Sequence[Step], inputs: Sequence[Any]) -> Reproduction:
    """The model up to these calls."""
    model = assemble(steps[0].value.g, [step.value for step in steps])
    return Reproduction(model, inputs, [step.expected for step in steps])


def _blame(
    step: Step, target: Target, cut: Reproduction, unoptimized: Callable[[], Step]
) -> tuple[Fault, Reproduction]:
    if not cut.error(optimized=False):
        return "runtime", cut
    with contextlib.suppress(Exception):  # The cut may not run at all.
        if is_as_good(step, LoadedModel(for_the_cpu(cut.model)).run(cut.inputs)[-1]):
            return "open", cut
    with contextlib.suppress(Exception):  # Some lowerings can't do without their constants.
        if not _cut([unoptimized()], cut.inputs).error(optimized=False):
            return "passes", cut
    alone = _alone(step, target)
    if alone is None or not alone.error():
        # Right on PyTorch's own arguments at fixed sizes, so it is wrong for dynamic ones, or magnifies their rounding.
        dynamic = any(not value.shape or not value.shape.is_static() for value in cut.model.graph.inputs)
        return "lowering" if alone is None or dynamic else "rounding", cut
    return "runtime" if alone.passes_in_reference_evaluator() else "lowering", alone


def _alone(step: Step, target: Target) -> Reproduction | None:
    """A model of the one call, fed with the arguments that PyTorch gave it."""
    if not isinstance(step.op, OpOverload):
        return None
    g, inputs = Builder(target), []

    def feed(x: torch.Tensor) -> Variable:
        inputs.append(x)
        return Variable(g.input(f"input_{len(inputs) - 1}", x.dtype, x.shape), x)

    interpreter = Interpreter(g)
    result = interpreter.call(step.op, *pytree.tree_map_only(torch.Tensor, feed, step.arguments))
    outputs = finish(interpreter, [result if step.position is None else result[step.position]])
    return Reproduction(assemble(g, outputs), inputs, [step.expected])
