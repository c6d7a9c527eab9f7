"""Looking back from a value at the node that made it."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.ops.core.sizes import same
from atenforge.ops.core.tensor import Node, Tensor

RESHAPING = ("Reshape", "Squeeze", "Unsqueeze")


def arguments(node: Node) -> list[Tensor]:
    return [x for x in node.inputs if x is not None]


def made_by(x: Tensor, *ops: str) -> list[Tensor]:
    """The inputs of the node that made `x`, if that is one of `ops`. Otherwise none."""
    return arguments(x.node) if x.node is not None and x.node.op in ops else []


def source(x: Tensor, *ops: str) -> Tensor | None:
    """The first of them."""
    return x.node.inputs[0] if x.node is not None and x.node.op in ops else None


def attribute(x: Tensor, name: str, default: int = 0) -> int:
    return default if x.node is None else int(x.node.attributes.get(name, default))


def either_way(x: Tensor, op: str) -> Iterator[tuple[Tensor, Tensor]]:
    """The two operands of the commutative `op` that made `x`, in both orders."""
    if len(operands := made_by(x, op)) == 2:
        yield operands[0], operands[1]
        yield operands[1], operands[0]


def scalar(x: Tensor) -> float | None:
    """The value of a constant with one element."""
    return x.constant.item() if x.constant is not None and x.constant.numel() == 1 else None


def unreshaped(x: Tensor) -> Tensor:
    while (earlier := source(x, *RESHAPING)) is not None:
        x = earlier
    return x


def unscaled(x: Tensor) -> tuple[Tensor, float]:
    """`x` as a tensor times a number."""
    for y, factor in either_way(x, "Mul"):
        if (value := scalar(factor)) is not None and factor.rank <= y.rank:
            inner, rest = unscaled(y)
            return inner, rest * value
    if (pair := made_by(x, "Div")) and (value := scalar(pair[1])) and pair[1].rank <= pair[0].rank:
        inner, rest = unscaled(pair[0])
        return inner, rest / value
    return x, 1.0


def joins_along(x: Tensor, axis: int) -> list[Tensor]:
    """The tensors that `x` is a concatenation of, if it is one along `axis`."""
    parts = made_by(x, "Concat")
    return parts if parts and attribute(x, "axis") % x.rank == axis % x.rank else []


def span_of_last_axis(x: Tensor) -> tuple[Tensor, int, int] | None:
    """The `y`, `start` and `stop` for which `x` is `y[..., start:stop]`."""
    whole = source(x, "Slice", "Split")
    if whole is None or x.node is None or not isinstance(width := whole.shape[-1], int):
        return None
    if x.node.op == "Split":
        if attribute(x, "axis") % x.rank != x.rank - 1 or not all(isinstance(y.shape[-1], int) for y in x.node.outputs):
            return None
        position = next(i for i, part in enumerate(x.node.outputs) if part is x)
        start = sum(int(part.shape[-1]) for part in x.node.outputs[:position])
        return whole, start, start + int(x.shape[-1])
    limits = [int(limit) for limit in map(scalar, arguments(x.node)[1:]) if limit is not None]
    if len(x.node.inputs) != 4 or len(limits) != 3 or limits[2] not in (-1, x.rank - 1):
        return None
    picked = range(width)[limits[0] : limits[1]]
    return (whole, picked.start, picked.stop) if same(len(picked), x.shape[-1]) else None
