"""The state that a front end's branches and loops share: the graph, the checks, and what may be the same memory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from atenforge.converters.engine import schemas
from atenforge.converters.engine.control.memory import Memory, own_places
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.layouts import Layouts
from atenforge.converters.engine.torch_internals import OpOverload, pytree
from atenforge.converters.engine.variables import Variable, map_nested
from atenforge.converters.errors import ExportError
from atenforge.ops import Number, Sym
from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.numbers import sources_of
from atenforge.ops.core.tensor import Graph


class Flow:
    def __init__(self, interpreter: Interpreter, layouts: Layouts, memory: Memory) -> None:
        self.g, self.interpreter, self.layouts, self.memory = interpreter.g, interpreter, layouts, memory
        self.problems, self.checks = self.interpreter.problems, self.interpreter.checks

    def call(self, op: OpOverload, *args: Any, **kwargs: Any) -> Any:
        """One operator on tensors, with no example values to go by."""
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

    def require_shallow(self) -> None:
        depth, graph = 0, self.g.graph
        while graph.parent is not None:
            depth, graph = depth + 1, graph.parent
        if depth > self.g.target.max_nesting:
            raise ExportError(f"run-time branches and loops nest more than {self.g.target.max_nesting} deep")


def _require_static(parameter: schemas.Parameter, value: Any) -> None:
    """Lowerings expect run-time scalars only where the schema allows symbolic ones."""

    def check(x: Any) -> None:
        if isinstance(x, Sym | Number) and not parameter.symbolic:
            raise NeedsFixedSizeError(sources_of(x))

    map_nested(check, value)
