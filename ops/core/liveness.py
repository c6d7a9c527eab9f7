"""Which values and nodes of a graph its outputs need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from atenforge.ops.core.tensor import Graph, Node, Tensor


def live_values(graph: Graph, outputs: Sequence[Tensor]) -> set[Tensor]:
    live = {part for x in outputs for part in x.parts or [x]}
    _mark(graph, live)
    return live


def live_nodes(graph: Graph, live: set[Tensor]) -> Iterator[Node]:
    """Those of its branches and loops too."""
    for node in graph.nodes:
        if not live.isdisjoint(node.outputs):
            yield node
            for body in node.bodies():
                yield from live_nodes(body, live)


def _mark(graph: Graph, live: set[Tensor]) -> None:
    live.update(graph.outputs)
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.outputs):
            live.update(x for x in node.inputs if x is not None)
            for body in node.bodies():
                _mark(body, live)
