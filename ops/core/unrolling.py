"""Writes a loop as straight code, for a target that has no loops.

The steps are built one after another, each with its index as a plain int, so that what depends on the index alone is
folded. If the loop proves too long, or its end depends on the data, the attempt is given up. Its nodes stay in the
graph, but nothing reads them, so they never reach the file.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from atenforge.ops.core.tensor import Node, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

MOST_STEPS = 64
# For all the steps of one loop. A device compiles or dispatches each node, so a longer one is better off on the CPU.
MOST_NODES = 2500


def unroll(
    g: Builder,
    step: Callable[[int, Sequence[Tensor]], list[Tensor]],
    state: Sequence[Tensor],
    count: int | None,
    going_on: Callable[[Sequence[Tensor]], Tensor],
) -> tuple[Sequence[Tensor], list[Sequence[Tensor]]] | None:
    """The final state, and each further result's value in every step. None if it must stay a loop."""
    if count is not None and count > MOST_STEPS:
        return None
    nodes, start = g.graph.nodes, len(g.graph.nodes)
    rows: list[list[Tensor]] = []
    while count is None or len(rows) < count:
        flag = going_on(state).constant
        if flag is None:
            return None
        if not flag.item():
            break
        before = len(nodes)
        results = step(len(rows), state)
        rows.append(results[len(state) :])
        state = results[: len(state)]
        to_come = 0 if count is None else (count - len(rows)) * (len(nodes) - before)
        if len(rows) > MOST_STEPS or len(nodes) - start + to_come > MOST_NODES or _has_loop(nodes[before:]):
            return None
    if not rows:  # Only a step tells the types of what is stacked.
        return None
    return state, list(zip(*rows, strict=True))


def _has_loop(nodes: Sequence[Node]) -> bool:
    return any(node.op == "Loop" or any(_has_loop(body.nodes) for body in node.bodies()) for node in nodes)
