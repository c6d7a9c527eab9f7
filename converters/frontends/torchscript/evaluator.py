"""Runs a TorchScript graph on symbolic values: what is known is computed, and the rest becomes ONNX nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.converters.engine import schemas
from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.flow import Flow
from atenforge.converters.engine.control.memory import STALE, Memory
from atenforge.converters.engine.control.values import UNKNOWN, Abandoned, Instance, is_unknown
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.layouts import Layouts
from atenforge.converters.engine.stand_ins import stand_in
from atenforge.converters.engine.torch_internals import OpOverload, composite, pytree, schema
from atenforge.converters.engine.variables import Variable, map_nested, wrap
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.torchscript import limits, numbers
from atenforge.converters.frontends.torchscript.handlers import handler_of
from atenforge.converters.frontends.torchscript.internals import native_object
from atenforge.converters.frontends.torchscript.ir import Block, Node
from atenforge.converters.frontends.torchscript.storage import Storage
from atenforge.converters.frontends.torchscript.values import Outputs
from atenforge.ops import Dim, Sym, Tensor, UnsupportedError
from atenforge.ops.core.registry import lowerings
from atenforge.ops.core.tensor import Origin

MAX_STEPS = 500_000


class Evaluator(Flow):
    def __init__(self, interpreter: Interpreter, layouts: Layouts, memory: Memory, storage: Storage) -> None:
        super().__init__(interpreter, layouts, memory)
        self.storage = storage
        self.values: dict[int, Any] = {}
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
        self.require_shallow()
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

    def reachable_from(self, node: Node) -> list[Any]:
        return [self.values[value] for value in node.used]

    def _visit(self, node: Node) -> Sequence[Any]:
        inputs = [self.values[value] for value in node.inputs]
        limits.require_bounded(inputs)
        try:
            if self.problems and is_unknown(inputs) and node.kind != "prim::RaiseException":
                self._survey(node)
                raise Abandoned
            if any(isinstance(x, list | dict) and self.memory.is_stale(x) for x in inputs):
                raise UnsupportedError(STALE)
            # Finding a node's line takes time, and most nodes are constants.
            with self.g.attributed_to(Origin() if node.kind == "prim::Constant" else node.origin):
                return _as_outputs(node, self._evaluate(node, inputs))
        except Abandoned:
            return self._unknown(node)
        except ExportError:
            raise
        except Exception as error:
            self.interpreter.report(node.origin, error)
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
            if "__torch__.torch.classes" in node.signature:
                inputs = map_nested(lambda x: native_object(x.stored) if isinstance(x, Instance) else x, inputs)
            args, kwargs = schemas.split(node.op, by_name(node.op, inputs))
            result = self.call(node.op, *args, **kwargs)
        return result if len(schema(node.op).returns) == 1 else Outputs(result or ())

    def _survey(self, node: Node) -> None:
        """Without its inputs, all that can be told of a node is whether anything would convert it."""
        for inner in (node, *(inner for block in node.blocks for inner in block.walk())):
            if handler_of(inner) is None and not (inner.op and _has_lowering(inner.op)):
                reason = "no lowering" if inner.op else _no_such_op(inner)
                self.interpreter.report(inner.origin, UnsupportedError(reason))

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
        return wrap([stand_in(self.g, x.dtype, x.shape if fixed else [None] * x.ndim) for x in examples])


def by_name(op: OpOverload, inputs: Sequence[Any]) -> dict[str, Any]:
    """A node has one input for each argument of its schema."""
    return dict(zip((parameter.name for parameter in schemas.parameters(op)), inputs, strict=True))


def _as_outputs(node: Node, result: Any) -> Sequence[Any]:
    results = result if isinstance(result, Outputs) else [result] if node.outputs else []
    if len(results) != len(node.outputs):
        raise UnsupportedError(f"it gives {len(results)} results, but the graph takes {len(node.outputs)}")
    return results


def _has_lowering(op: OpOverload) -> bool:
    twin = schemas.twin(op)
    direct = op.name() in lowerings() or numbers.is_scalar_op(op) or composite(op) is not None
    return direct or (twin is not None and twin is not op and _has_lowering(twin))


def _no_such_op(node: Node) -> str:
    if node.kind == "prim::PythonOp":
        return "it calls Python code, which is not part of the graph"
    return f"torch has no such op that takes ({', '.join(x.text for x in node.input_types())})"
