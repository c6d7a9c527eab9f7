"""Reading the graph as ONNX Runtime's optimizer will see it, and hiding a pattern from it.

A repair runs as the last node of a pattern is emitted, and looks back from its inputs. The optimizer works in rounds,
so a pattern may form only once it has dropped or moved the nodes in between: `producer` looks past those.
"""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.ops import Builder, Like, Tensor, broadcast_shapes
from atenforge.ops.core.tensor import Node

_MOVED_OR_DROPPED = frozenset({"Expand", "Identity", "Transpose"})
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def operands(node: Node) -> list[Tensor]:
    return [x for x in node.inputs if x is not None]


def both_orders(a: Tensor, b: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    yield a, b
    yield b, a


def number(x: Tensor) -> float | None:
    """The value of a constant with one element."""
    return x.constant.item() if x.constant is not None and x.constant.numel() == 1 else None


def with_number(node: Node) -> tuple[Tensor, float] | None:
    """The `x` and `c` of `x + c`, `c + x`, `x - c`, `x * c`, `c * x` or `x / c`, given one of these four ops."""
    a, b = operands(node)
    if (value := number(b)) is not None:
        return a, value
    if node.op in ("Add", "Mul") and (value := number(a)) is not None:
        return b, value
    return None


def origin(x: Tensor) -> Tensor:
    """`x` before the nodes that the optimizer may take out from behind it."""
    while (node := x.node) is not None:
        if node.op in _MOVED_OR_DROPPED:
            x = operands(node)[0]
        elif node.op in _NEUTRAL and (parts := with_number(node)) and parts[1] == _NEUTRAL[node.op]:
            x = parts[0]
        else:
            break
    return x


def producer(x: Tensor, op: str) -> Node | None:
    """The node that the optimizer may find `x` to come from, if it is an `op`."""
    node = origin(x).node
    return node if node is not None and node.op == op else None


def barrier(g: Builder, x: Tensor) -> Tensor:
    """A copy that no pass drops or looks through, as all would an Identity."""
    return g.emit("Sum" if x.is_floating else "Max", [x], {}, [Like(x.dtype, x.shape)])[0]


def unfused_add(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """The same addition of floats at the same cost, under a name that only a Gemm is fused with."""
    return g.emit("Sum", [a, b], {}, [Like(a.dtype, broadcast_shapes(a.shape, b.shape))])[0]
