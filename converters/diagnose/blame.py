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
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from atenforge.converters.diagnose.comparison import difference
from atenforge.converters.engine.boundary import Naming, finish
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.torch_internals import OpOverload, pytree
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.exported import conversion
from atenforge.converters.frontends.exported.origins import origin_of
from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel, at_boundary
from atenforge.ops import Builder, Tensor
from atenforge.ops.core.targets import Target

Fault = Literal["lowering", "passes", "runtime", "capture", "rounding"]


@dataclasses.dataclass(frozen=True)
class Reproduction:
    model: ir.Model
    inputs: Sequence[torch.Tensor]
    expected: Sequence[torch.Tensor]

    def error(self, **options: bool) -> str | None:
        try:
            actual = LoadedModel(self.model, **options).run(self.inputs)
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


class _Eager(fx.Interpreter):
    """Runs the captured graph in PyTorch, and keeps each result as it was before any later write."""

    def __init__(self, program: ExportedProgram, leaves: Sequence[Any]) -> None:
        super().__init__(program.graph_module)
        self.results: dict[fx.Node, torch.Tensor] = {}
        self.arguments: dict[fx.Node, Any] = {}
        self._wanted: fx.Node | None = None
        given, stored = iter(leaves), {**program.state_dict, **program.constants}
        specs = program.graph_signature.input_specs
        self._inputs = [next(given) if s.kind == InputKind.USER_INPUT else stored[s.target or ""] for s in specs]

    def record(self, arguments_of: fx.Node | None = None) -> None:
        self._wanted = arguments_of
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            self.run(*(x if isinstance(x, torch.nn.Parameter) else _copied(x) for x in self._inputs))

    def run_node(self, node: fx.Node) -> Any:
        if node is self._wanted:
            self.arguments[node] = _copied(self.fetch_args_kwargs_from_env(node))
        result = super().run_node(node)
        if node.op == "call_function" and isinstance(result, torch.Tensor) and self._wanted is None:
            self.results[node] = result.clone()
        return result


def _copied(value: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, torch.clone, value)


class _Probe:
    """The program converted once, from which a model can be cut at any call."""

    def __init__(self, program: ExportedProgram, target: Target, *, optimized: bool = True) -> None:
        self._g = Builder(target, optimized=optimized)
        self.values: dict[fx.Node, Tensor] = {}
        conversion.convert(self._g, program, Naming(), observe=self.values.__setitem__)

    def cut(self, nodes: Sequence[fx.Node], inputs: Sequence[Any], eager: _Eager) -> Reproduction:
        model = assemble(self._g, [self.values[node] for node in nodes])
        return Reproduction(model, inputs, [eager.results[node] for node in nodes])


def first_divergence(
    program: ExportedProgram, target: Target, leaves: Sequence[Any], inputs: Sequence[Any]
) -> Divergence | None:
    """None if every call matches the captured graph. `leaves` are the flattened arguments, `inputs` those fed."""
    eager, probe = _Eager(program, leaves), _Probe(program, target)
    eager.record()
    # Uninitialized memory has no right value.
    calls = [node for node in eager.results if node in probe.values and "empty" not in str(node.target)]

    def error_up_to(count: int) -> str | None:
        return probe.cut(calls[: count + 1], inputs, eager).error()

    def error_at(position: int) -> str | None:
        return probe.cut([calls[position]], inputs, eager).error()

    # Making every result an output keeps the runtime from fusing nodes, which may be just where it goes wrong.
    search: Callable[[int], str | None] = error_up_to if calls and error_up_to(len(calls) - 1) else error_at
    position = bisect.bisect_left(range(len(calls)), True, key=lambda i: search(i) is not None)
    if position == len(calls):
        return None
    node, error = calls[position], search(position) or ""
    reproduction = probe.cut([node] if error_at(position) else calls[: position + 1], inputs, eager)
    fault, reproduction = _blame(program, target, node, reproduction, eager)
    return Divergence(*origin_of(_producer(node)), error, fault, reproduction)


def _blame(
    program: ExportedProgram, target: Target, node: fx.Node, cut: Reproduction, eager: _Eager
) -> tuple[Fault, Reproduction]:
    if not cut.error(optimized=False):
        return "runtime", cut
    with contextlib.suppress(Exception):  # Some lowerings can't do without their constants.
        if not _Probe(program, target, optimized=False).cut([node], cut.inputs, eager).error(optimized=False):
            return "passes", cut
    alone = _alone(node, target, eager)
    if alone is None or not alone.error():
        # Right on PyTorch's own arguments at fixed sizes, so it is wrong for dynamic ones, or magnifies their rounding.
        dynamic = any(not value.shape or not value.shape.is_static() for value in cut.model.graph.inputs)
        return "lowering" if alone is None or dynamic else "rounding", cut
    return "runtime" if alone.passes_in_reference_evaluator() else "lowering", alone


def _producer(node: fx.Node) -> fx.Node:
    """The call itself, for one of its several results."""
    return node if isinstance(node.target, OpOverload) or not node.all_input_nodes else node.all_input_nodes[0]


def _alone(node: fx.Node, target: Target, eager: _Eager) -> Reproduction | None:
    """A model of the one call, fed with the arguments that PyTorch gave it."""
    call = _producer(node)
    if not isinstance(call.target, OpOverload):
        return None
    eager.record(arguments_of=call)
    g, inputs = Builder(target), []

    def feed(x: torch.Tensor) -> Variable:
        inputs.append(x)
        return Variable(g.input(f"input_{len(inputs) - 1}", x.dtype, x.shape), x)

    interpreter = Interpreter(g)
    result = interpreter.call(call.target, *pytree.tree_map_only(torch.Tensor, feed, eager.arguments[call]))
    outputs = finish(interpreter, [result if call is node else result[node.args[1]]])
    return Reproduction(assemble(g, outputs), inputs, [eager.results[node]])
