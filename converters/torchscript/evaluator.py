"""Runs a TorchScript graph on symbolic values: what is known is computed, and the rest becomes ONNX nodes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from atenforge.converters import schemas
from atenforge.converters.errors import ExportError, Problem, first_line
from atenforge.converters.interpreter import Interpreter, map_nested, wrap
from atenforge.converters.torch_internals import OpOverload, composite, pytree, schema
from atenforge.converters.torchscript import limits, numbers, runs
from atenforge.converters.torchscript.handlers import handler_of
from atenforge.converters.torchscript.ir import Block, Node
from atenforge.converters.torchscript.layouts import Layouts
from atenforge.converters.torchscript.memory import STALE, Memory, own_places
from atenforge.converters.torchscript.storage import Storage
from atenforge.converters.torchscript.values import UNKNOWN, Jump, Outputs
from atenforge.converters.variables import Variable
from atenforge.ops import Builder, Dim, Like, Number, Sym, Tensor, UnsupportedError
from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.numbers import sources_of
from atenforge.ops.core.registry import lowerings
from atenforge.ops.core.targets import Target
from atenforge.ops.core.tensor import Graph

MAX_STEPS = 500_000


class Abandoned(Jump):
    """The node needs a result of a call that failed, which has been reported already."""


class Evaluator:
    def __init__(self, g: Builder, layouts: Layouts, memory: Memory, storage: Storage) -> None:
        self.g, self.layouts, self.memory, self.storage = g, layouts, memory, storage
        self.interpreter = Interpreter(g)
        self.problems = self.interpreter.problems
        self.values: dict[int, Any] = {}
        self.require = self.interpreter.checks.require
        # Tracing does arithmetic on sizes in 0-d tensors. These are the sizes that such tensors hold.
        self.sizes_held: dict[Tensor, Dim] = {}
        self.repeats = 1  # How many times the enclosing loops are unrolled.
        self._steps = 0
        self._budget = limits.Budget()

    def run(self, block: Block, inputs: Sequence[Any]) -> list[Any]:
        self.values.update(zip(block.inputs, inputs, strict=True))
        self._steps += len(block.nodes) + 1
        if self._steps > MAX_STEPS:
            raise ExportError(f"the graph takes more than {MAX_STEPS} steps to convert, with its loops unrolled")
        if _depth(self.g.graph) > (limit := max_subgraph_depth(self.g.target)):
            raise ExportError(f"run-time branches and loops nest more than {limit} deep")
        for node in block.nodes:
            results = self._visit(node)
            self._budget.charge(results)
            self.values.update(zip(node.outputs, results, strict=True))
        outputs = [self.values[value] for value in block.outputs]
        limits.require_bounded(outputs)
        return outputs

    def invoke(self, body: Block, inputs: Sequence[Any]) -> list[Any]:
        """Runs another graph, whose values have numbers of their own."""
        outer, self.values = self.values, {}
        try:
            return self.run(body, inputs)
        finally:
            self.values = outer

    def call(self, op: OpOverload, *args: Any, **kwargs: Any) -> Any:
        """One operator on tensors, through the interpreter that all front ends share."""
        bound = schemas.bind(op, args, kwargs)
        for parameter in schemas.parameters(op):
            _require_static(parameter, bound[parameter.name])
        self.memory.require_fresh(tuple(args) + tuple(kwargs.values()))
        variables = [x for x in pytree.tree_leaves(bound) if isinstance(x, Variable)]
        before = {cell: cell.value for x in variables for cell in own_places(x).values()}
        example = self.layouts.predict(op, bound)
        # A list of examples would fix the number of results at the example's.
        result = self.interpreter.call(op, args, kwargs, example if isinstance(example, torch.Tensor) else None)
        self.layouts.attach(result, example)
        for cell, value in before.items():
            if cell.parent is None and cell.value is not value:
                self.memory.written(cell)
        return result

    def reachable_from(self, node: Node) -> list[Any]:
        return [self.interpreter.checks.passed, *(self.values[value] for value in node.used)]

    @contextlib.contextmanager
    def draft(self, resuming: Graph | None = None) -> Iterator[Graph]:
        """Collects nodes apart from the graph, until it is known where they belong and whether they are wanted."""
        outer = self.g.graph
        self.g.graph = resuming or Graph(outer)
        try:
            yield self.g.graph
        finally:
            self.g.graph = outer

    def commit(self, draft: Graph) -> None:
        self.g.graph.nodes += draft.nodes
        self.g.graph.memo.update(draft.memo)

    def _visit(self, node: Node) -> Sequence[Any]:
        inputs = [self.values[value] for value in node.inputs]
        limits.require_bounded(inputs)
        try:
            if self.problems and is_unknown(inputs) and node.kind != "prim::RaiseException":
                self._survey(node)
                raise Abandoned
            if any(isinstance(x, list | dict) and self.memory.is_stale(x) for x in inputs):
                raise UnsupportedError(STALE)
            if node.kind != "prim::Constant":
                self.g.origin = node.origin
            return _as_outputs(node, self._evaluate(node, inputs))
        except Abandoned:
            return self._unknown(node)
        except (Jump, ExportError):
            raise
        except Exception as error:
            refused = isinstance(error, UnsupportedError)
            reason = str(error) if refused else f"its lowering failed ({type(error).__name__}: {first_line(error)})"
            self._report(node, reason, error)
            return self._stand_ins(node, inputs)

    def _evaluate(self, node: Node, inputs: list[Any]) -> Any:
        handler = handler_of(node)
        if handler and (result := handler(self, node, *inputs)) is not NotImplemented:
            return result
        if node.op is None:
            raise UnsupportedError(_no_such_op(node))
        if any(isinstance(x, list) and runs.has_run(x) for x in inputs):
            raise UnsupportedError("it needs a list of a fixed length, and only the run can tell this one's")
        if numbers.is_scalar_op(node.op):
            result = numbers.apply(self.g, node.op, inputs)
        else:
            args, kwargs = schemas.split(node.op, by_name(node.op, inputs))
            result = self.call(node.op, *args, **kwargs)
        return result if len(schema(node.op).returns) == 1 else Outputs(result or ())

    def _report(self, node: Node, reason: str, cause: Exception | None = None) -> None:
        self.problems.append(Problem(node.origin.op, reason, node.origin.module, node.origin.source, cause))

    def _survey(self, node: Node) -> None:
        """Without its inputs, all that can be told of a node is whether anything would convert it."""
        for inner in (node, *(inner for block in node.blocks for inner in block.walk())):
            if handler_of(inner) is None and not (inner.op and _has_lowering(inner.op)):
                self._report(inner, "no lowering" if inner.op else _no_such_op(inner))

    def _unknown(self, node: Node) -> list[Any]:
        """The node's results, and also whatever it might have put in a list or a dict."""
        for value in node.used if node.blocks or "](a!)" in node.signature or ")(a!)" in node.signature else ():
            if isinstance(container := self.values[value], list):
                container.append(UNKNOWN)
            elif isinstance(container, dict):
                container[UNKNOWN] = UNKNOWN
        return [UNKNOWN] * len(node.outputs)

    def _stand_ins(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        """Results of the right type with nothing behind them, to carry on with and find the model's other problems."""
        unknown = self._unknown(node)
        if node.op is None or len(inputs) != len(schemas.parameters(node.op)):
            return unknown
        examples = self.layouts.predict_types(node.op, by_name(node.op, inputs))
        leaves = pytree.tree_leaves(inputs)
        fixed = all(x.cell.value.is_static if isinstance(x, Variable) else not isinstance(x, Sym) for x in leaves)
        examples = list(examples) if isinstance(examples, tuple) else [examples]
        if len(examples) != len(unknown) or not all(isinstance(x, torch.Tensor) for x in examples):
            return unknown
        try:
            return wrap([self.g.value(Like(x.dtype, x.shape if fixed else [None] * x.ndim)) for x in examples])
        except UnsupportedError:
            return unknown


def max_subgraph_depth(target: Target) -> int:
    """Protocol buffers nest at most 100 messages deep, and each subgraph takes three. An older ONNX Runtime takes
    minutes to load that many."""
    return 12 if target.predates((1, 29)) else 24


def _depth(graph: Graph) -> int:
    return 0 if graph.parent is None else 1 + _depth(graph.parent)


def is_unknown(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(is_unknown, value.values() if isinstance(value, dict) else value))
    return value is UNKNOWN


def by_name(op: OpOverload, inputs: Sequence[Any]) -> dict[str, Any]:
    """A node has one input for each argument of its schema."""
    return dict(zip((parameter.name for parameter in schemas.parameters(op)), inputs, strict=True))


def _as_outputs(node: Node, result: Any) -> Sequence[Any]:
    results = result if isinstance(result, Outputs) else [result] if node.outputs else []
    if len(results) != len(node.outputs):
        raise UnsupportedError(f"it gives {len(results)} results, but the graph takes {len(node.outputs)}")
    return results


def _require_static(parameter: schemas.Parameter, value: Any) -> None:
    """Lowerings expect run-time scalars only where the schema allows symbolic ones."""

    def check(x: Any) -> None:
        if isinstance(x, Sym | Number) and not parameter.symbolic:
            raise NeedsFixedSizeError(sources_of(x))

    map_nested(check, value)


def _has_lowering(op: OpOverload) -> bool:
    twin = schemas.twin(op)
    direct = op.name() in lowerings() or numbers.is_scalar_op(op) or composite(op) is not None
    return direct or (twin is not None and twin is not op and _has_lowering(twin))


def _no_such_op(node: Node) -> str:
    if node.kind == "prim::PythonOp":
        return "it calls Python code, which is not part of the graph"
    return f"torch has no such op that takes ({', '.join(x.text for x in node.input_types())})"
