"""Walks an FX graph once, handing each call to the interpreter."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import fx

from atenforge.converters.engine import scalars
from atenforge.converters.engine.checks import Checks
from atenforge.converters.engine.symbols import Symbols
from atenforge.converters.engine.torch_internals import SYMBOLIC_TYPES, FakeTensor, OpOverload, expression
from atenforge.converters.engine.variables import Variable, map_nested
from atenforge.ops import Builder, Sym, UnsupportedError
from atenforge.ops.core.compounds import stored


class Caller(Protocol):
    """What a replay needs of the interpreter, which itself replays the definitions of composite ops."""

    g: Builder
    checks: Checks

    def call(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], example: Any = None) -> Any: ...


class Replay:
    """With `symbols`, each result is checked against its node's meta["val"]. A call that fails raises."""

    def __init__(self, caller: Caller, symbols: Symbols | None = None) -> None:
        self.caller, self.g, self.symbols = caller, caller.g, symbols

    def run(self, graph: fx.Graph, inputs: Sequence[Any]) -> Any:
        values: dict[fx.Node, Any] = {}
        pending = iter(inputs)

        def load(argument: Any) -> Any:
            return values[argument] if isinstance(argument, fx.Node) else self._literal(argument)

        for node in graph.nodes:
            if node.op == "placeholder":
                values[node] = next(pending)
                if self.symbols and isinstance(example := node.meta.get("val"), torch.SymInt):
                    self.symbols.bind(expression(example), values[node])
                elif isinstance(variable := values[node], Variable) and variable.example is None:
                    variable.example = node.meta.get("val")
            elif node.op == "get_attr":
                values[node] = self._attribute(node)
            elif node.op == "output":
                return map_nested(load, node.args[0])
            else:
                kwargs = {name: map_nested(load, value) for name, value in node.kwargs.items()}
                values[node] = self.visit(node, map_nested(load, node.args), kwargs)
        raise UnsupportedError("the graph has no output")

    def visit(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        result, example = self.call(node, args, kwargs), node.meta.get("val")
        if self.symbols and node.users:
            if isinstance(result, Variable) and isinstance(example, torch.Tensor):
                self.symbols.reconcile(result.read(), example, self.caller.checks, node.name)
                result.example = example
            elif isinstance(result, int | Sym) and isinstance(example, torch.SymInt):
                self.symbols.bind(expression(example), result)
        return result

    def call(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(node.target, OpOverload):
            return self.caller.call(node.target, args, kwargs, node.meta.get("val"))
        if node.target is operator.getitem:
            return args[0][args[1]]
        if not callable(node.target):
            raise UnsupportedError(f"{node.op} nodes are not supported")
        return scalars.apply(self.g, node.target, args)

    def _literal(self, value: Any) -> Any:
        if not isinstance(value, SYMBOLIC_TYPES):
            return value
        size = self.symbols.scalar(expression(value)) if self.symbols else None
        if size is None:
            raise UnsupportedError(f"it computes {value} from values known only at run time")
        return size

    def _attribute(self, node: fx.Node) -> Any:
        module = node.graph.owning_module
        value = node.meta["val"] if module is None else operator.attrgetter(str(node.target))(module)
        if isinstance(value, FakeTensor):
            if getattr(value, "constant", None) is None:
                raise UnsupportedError("it makes a tensor whose values were not captured")
            value = value.constant
        return Variable(stored(self.g, value), value) if isinstance(value, torch.Tensor) else value
