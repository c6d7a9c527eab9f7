"""What a target's passes change in a finished graph.

A pass reads the graph as it was built, builds other nodes with the builder, and says which values they replace. No
built node is edited: the new ones are dead in the builder's graph, and `Edits.result` makes a copy that uses them.

A replacement holds the same elements as the value that it replaces, is built in that value's graph, and does not
depend on it. The copy keeps the order of the nodes, with each replacement where its value was.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from atenforge.ops.core.liveness import live_values
from atenforge.ops.core.tensor import Graph, Node, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder


class Edits:
    def __init__(self, g: Builder) -> None:
        self.g = g
        self._homes: dict[Node, Graph] = {}
        self._positions: dict[Node, int] = {}
        self._by_op: dict[str, list[Node]] = collections.defaultdict(list)
        self._readers: dict[Tensor, list[Node]] = collections.defaultdict(list)
        self._outputs: set[Tensor] = set()
        self._replacements: dict[Tensor, Tensor] = {}
        self._last_steps: list[Callable[[Graph], Graph]] = []
        self._index(g.main, live_values(g.main, g.main.outputs))

    def nodes(self, op: str) -> Sequence[Node]:
        """Those that the outputs need, in order, in branches and loops too."""
        return self._by_op.get(op, ())

    def position(self, x: Tensor) -> int:
        """Greater for a value that is computed later."""
        return -1 if x.node is None else self._positions[x.node]

    def readers(self, x: Tensor) -> Sequence[Node]:
        return self._readers.get(x, ())

    def is_output(self, x: Tensor) -> bool:
        """Of the model, or of a branch or a loop."""
        return x in self._outputs

    def only_reader(self, x: Tensor) -> Node | None:
        readers = self.readers(x)
        return readers[0] if len(readers) == 1 and not self.is_output(x) else None

    def in_one_graph(self, *nodes: Node | None) -> bool:
        return len({node and self._homes.get(node) for node in nodes}) == 1

    @contextlib.contextmanager
    def beside(self, node: Node) -> Iterator[Builder]:
        """What is built inside goes into the graph of `node`, and has its origin."""
        outer, self.g.graph = self.g.graph, self._homes[node]
        try:
            with self.g.attributed_to(node.origin):
                yield self.g
        finally:
            self.g.graph = outer

    def replace(self, old: Tensor, new: Tensor) -> None:
        if self.current(new) is not old:
            self._replacements[old] = new

    def is_replaced(self, x: Tensor) -> bool:
        return x in self._replacements

    def current(self, x: Tensor) -> Tensor:
        """What the file will have for `x`."""
        while x in self._replacements:
            x = self._replacements[x]
        return x

    def finish_bodies(self, step: Callable[[Graph], Graph]) -> None:
        """The file has `step(body)` for each body of a branch or a loop, once all passes have made their changes."""
        self._last_steps.append(step)

    def result(self) -> Graph:
        return self._copy(self.g.main) if self._replacements or self._last_steps else self.g.main

    def _index(self, graph: Graph, live: set[Tensor]) -> None:
        self._outputs.update(graph.outputs)
        for node in graph.nodes:
            if live.isdisjoint(node.outputs):
                continue
            self._homes[node], self._positions[node] = graph, len(self._positions)
            self._by_op[node.op].append(node)
            for x in node.inputs:
                if x is not None:
                    self._readers[x].append(node)
            for body in node.bodies():
                self._index(body, live)

    def _copy(self, graph: Graph) -> Graph:
        makers = {x: node for node in graph.nodes for x in node.outputs}
        outputs = [self.current(x) for x in graph.outputs]
        copies: dict[Node, Node] = {}
        needs: dict[Node, list[Node]] = {}
        pending = [makers[x] for x in outputs if x in makers]
        while pending:
            if (node := pending.pop()) not in copies:
                copies[node] = self._rewired(node)
                needs[node] = [makers[x] for x in _values_read(copies[node]) if x in makers]
                pending += needs[node]
        wishes = (makers.get(self.current(x)) for node in graph.nodes for x in node.outputs)
        order = _after_their_needs([node for node in wishes if node is not None and node in copies], needs)
        copy = Graph(graph.parent, graph.inputs, [copies[node] for node in order], outputs)
        for step in self._last_steps if graph.parent else ():
            copy = step(copy)
        return copy

    def _rewired(self, node: Node) -> Node:
        if self._replacements.keys().isdisjoint(node.inputs) and not node.bodies():
            return node
        inputs = [None if x is None else self.current(x) for x in node.inputs]
        attributes = {key: self._copy(x) if isinstance(x, Graph) else x for key, x in node.attributes.items()}
        return dataclasses.replace(node, inputs=inputs, attributes=attributes)


def _values_read(node: Node) -> Iterator[Tensor]:
    yield from (x for x in node.inputs if x is not None)
    for body in node.bodies():
        yield from body.outputs
        for inner in body.nodes:
            yield from _values_read(inner)


def _after_their_needs(wishes: Sequence[Node], needs: dict[Node, list[Node]]) -> list[Node]:
    """The nodes in the wished order, but each after those that it needs. Graphs are too deep for recursion."""
    placed: dict[Node, None] = {}
    started: set[Node] = set()
    stack = list(reversed(wishes))
    while stack:
        node = stack[-1]
        if node in placed or not (missing := [need for need in needs[node] if need not in placed]):
            placed[stack.pop()] = None
        elif node in started:
            raise RuntimeError(f"a pass made a {node.op} depend on its own result")
        else:
            started.add(node)
            stack += reversed(missing)
    return list(placed)
