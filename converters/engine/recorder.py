"""Records PyTorch's definition of a composite op as an FX graph of the ops that it calls."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from atenforge.converters.engine.torch_internals import (
    SYMBOLIC_TYPES,
    FakeTensor,
    OpOverload,
    TorchDispatchMode,
    expression,
    pytree,
    run_eagerly,
)

_QUERIES = (
    "prim::",
    "aten::sym_",
    "aten::is_contiguous",
    "aten::dim",
    "aten::size",
    "aten::stride",
    "aten::is_same_size",
    "aten::is_complex",
    "aten::is_floating_point",
)


class Recorder(TorchDispatchMode):
    """Each node's meta["val"] is its result. A tensor from elsewhere is a `get_attr` node holding only that."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self._nodes: dict[int, tuple[fx.Node, torch.Tensor]] = {}
        self._symbols: dict[object, fx.Node] = {}

    def record(self, function: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> None:
        """Runs `function(*inputs)`. The graph's outputs are the leaves of its result."""
        for position, tensor in enumerate(inputs):
            self._track(self.graph.placeholder(f"input_{position}"), tensor)
        # Without autograd, composite ops reach this mode whole.
        with torch.inference_mode(), self:
            result = function(*inputs)
        leaves = pytree.tree_leaves(result)
        outputs = [self._argument(leaf) for leaf in leaves]
        last = next(iter(reversed(self.graph.nodes)), None)
        if last is not None and isinstance(result, int | float | complex) and repr(result) == repr(last.meta["val"]):
            outputs = [last]
        self.graph.output(outputs)

    def __torch_dispatch__(self, op: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.name().startswith(_QUERIES) and isinstance(args[0], FakeTensor):
            return op(*args, **kwargs)
        node = self.graph.call_function(op, self._argument(args), {k: self._argument(v) for k, v in kwargs.items()})
        result = run_eagerly(op, args, kwargs)
        self._track(node, result)
        return result

    def _track(self, node: fx.Node, value: Any) -> None:
        node.meta["val"] = value
        if isinstance(value, torch.Tensor):
            self._nodes[id(value)] = (node, value)
        elif isinstance(value, SYMBOLIC_TYPES):
            self._symbols[expression(value)] = node
        elif isinstance(value, list | tuple):
            for position, item in enumerate(value):
                self._track(self.graph.call_function(operator.getitem, (node, position)), item)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(self._argument(item) for item in value)
        if isinstance(value, SYMBOLIC_TYPES):
            return self._symbols.get(expression(value), value)
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._nodes:
            self._track(self.graph.create_node("get_attr", "constant"), value)
        return self._nodes[id(value)][0]
