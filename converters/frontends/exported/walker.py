"""Replays a program's graph with what only torch.export records: source lines, regions and control flow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from atenforge.converters.engine import autocast
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.replay import Replay
from atenforge.converters.engine.symbols import Symbols
from atenforge.converters.engine.torch_internals import HigherOrderOperator, OpOverload
from atenforge.converters.engine.variables import Variable, map_nested, wrap
from atenforge.converters.frontends.exported import higher_order
from atenforge.converters.frontends.exported.origins import origin_of
from atenforge.ops import Tensor

# Told each call's result, as it is when the call returns.
Observer = Callable[[fx.Node, Tensor], None]


class Walker(Replay):
    """A call that fails is reported to the interpreter, and the walk goes on."""

    symbols: Symbols

    def __init__(
        self,
        interpreter: Interpreter,
        symbols: Symbols,
        observe: Observer | None = None,
        autocast_devices: frozenset[str] = frozenset(),
    ) -> None:
        super().__init__(interpreter, symbols)
        self._interpreter, self._observe, self._autocast_devices = interpreter, observe, autocast_devices

    def visit(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        origin = origin_of(node.all_input_nodes[0] if node.target is operator.getitem else node)
        with self.g.attributed_to(origin):
            try:
                result = super().visit(node, args, kwargs)
            except Exception as error:
                self._interpreter.report(origin, error)
                return wrap(map_nested(self.symbols.stand_in, node.meta.get("val")))
            if self._observe and isinstance(result, Variable):
                self._observe(node, result.read())
        return result

    def call(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(node.target, HigherOrderOperator):
            return self._call_with_graphs(node.target.name(), args)
        if isinstance(node.target, OpOverload) and self._autocast_devices:
            example = node.meta.get("val")
            args, kwargs = autocast.cast_arguments(node.target, args, kwargs, example, self._autocast_devices)
        return super().call(node, args, kwargs)

    def _call_with_graphs(self, name: str, args: list[Any]) -> Any:
        if name == "wrap_with_set_grad_enabled":
            _enabled, body, *operands = args
            return self.run(body.graph, operands)
        if name == "wrap_with_autocast":
            device, _dtype, enabled, _cached, body, *operands = args
            devices = self._autocast_devices | {device} if enabled else self._autocast_devices - {device}
            return Walker(self._interpreter, self.symbols, self._observe, devices).run(body.graph, operands)
        return higher_order.call(self._interpreter, name, [self._as_function(x) for x in args])

    def _as_function(self, argument: Any) -> Any:
        if not isinstance(argument, fx.GraphModule):
            return argument

        def run(operands: Sequence[Any]) -> Any:
            # The symbols of a branch or a loop's body mean nothing outside it.
            inner = Walker(self._interpreter, Symbols(self.g, self.symbols), None, self._autocast_devices)
            return inner.run(argument.graph, operands)

        return run
