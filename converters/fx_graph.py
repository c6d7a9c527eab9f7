"""Walks an FX graph once, handing each call to the interpreter."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from atenforge.converters import autocast, higher_order, scalars
from atenforge.converters.errors import Problem, first_line
from atenforge.converters.interpreter import Interpreter, map_nested, wrap
from atenforge.converters.origins import origin_of
from atenforge.converters.symbols import Symbols
from atenforge.converters.torch_internals import SYMBOLIC_TYPES, FakeTensor, HigherOrderOperator, OpOverload, expression
from atenforge.converters.variables import Variable
from atenforge.ops import Sym, Tensor, UnsupportedError

# Told each call's result, as it is when the call returns.
Observer = Callable[[fx.Node, Tensor], None]


class Walker:
    """With `symbols`, each result is checked against the node's meta["val"], and a call that fails is noted in
    `interpreter.problems` while the walk goes on. Without them, or when `nested` in one call, it raises."""

    def __init__(
        self,
        interpreter: Interpreter,
        symbols: Symbols | None = None,
        *,
        nested: bool = False,
        observe: Observer | None = None,
    ) -> None:
        self.interpreter, self.g, self.symbols, self._nested = interpreter, interpreter.g, symbols, nested
        self._observe = observe
        self.autocast_devices: frozenset[str] = frozenset()

    def scoped(self) -> Walker:
        """A walker for a branch or a loop's body, whose symbols mean nothing outside it."""
        inner = Walker(self.interpreter, self.symbols and Symbols(self.g, self.symbols), nested=self._nested)
        inner.autocast_devices = self.autocast_devices
        return inner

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
                values[node] = self._visit(node, map_nested(load, node.args), kwargs)
        raise UnsupportedError("the graph has no output")

    def call(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        target = node.target
        if isinstance(target, OpOverload):
            example = node.meta.get("val")
            if self.autocast_devices:
                args, kwargs = autocast.cast_arguments(target, args, kwargs, example, self.autocast_devices)
            return self.interpreter.call(target, args, kwargs, example)
        if isinstance(target, HigherOrderOperator):
            return higher_order.call(self, target.name(), args, kwargs)
        if target is operator.getitem:
            return args[0][args[1]]
        if not callable(target):
            raise UnsupportedError(f"{node.op} nodes are not supported")
        return scalars.apply(self.g, target, args)

    def _visit(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not self._nested and node.target is not operator.getitem:
            self.g.origin = origin_of(node)
        origin, example = self.g.origin, node.meta.get("val")
        try:
            result = self.call(node, args, kwargs)
            if self.symbols and node.users:
                self._reconcile(self.symbols, result, example)
        except Exception as error:
            if self._nested and isinstance(error, UnsupportedError) and str(error) == "no lowering":
                raise UnsupportedError(f"it runs {node.target}, which has no lowering") from error
            if self._nested or self.symbols is None:
                raise
            refused = isinstance(error, UnsupportedError)
            reason = str(error) if refused else f"its lowering failed ({type(error).__name__}: {first_line(error)})"
            self.interpreter.problems.append(Problem(origin.op, reason, origin.module, origin.source, error))
            return wrap(map_nested(self.symbols.stand_in, example))
        if self._observe and isinstance(result, Variable):
            self._observe(node, result.read())
        return result

    def _reconcile(self, symbols: Symbols, result: Any, example: Any) -> None:
        if isinstance(result, Variable) and isinstance(example, torch.Tensor):
            symbols.reconcile(result.read(), example, self.interpreter.checks)
            result.example = example
        elif isinstance(result, int | Sym) and isinstance(example, torch.SymInt):
            symbols.bind(expression(example), result)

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
        return Variable(self.g.constant(value), value) if isinstance(value, torch.Tensor) else value
