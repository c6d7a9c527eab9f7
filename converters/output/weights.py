"""Stores each weight in the layout that its node reads, since quantizers and compilers look for it there.

A node that only moves the elements of stored tensors, such as the Transpose before a linear layer's MatMul, is left
out of the file, and its result is stored instead. Nothing is computed until the file is written, and then one tensor at
a time. A weight that is read in two layouts keeps its nodes, or the file would grow.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence

import torch

from atenforge.ops import Tensor
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.folding import FOLD_LIMIT
from atenforge.ops.core.tensor import Node

_RESHAPING = ("Reshape", "Squeeze", "Unsqueeze")
_PICKING = ("Gather", "Slice")
_MOVING = frozenset({"Concat", "Split", "Transpose", *_RESHAPING, *_PICKING})
# `compute` recurses once for each node.
_LONGEST_CHAIN = 32


@dataclasses.dataclass(frozen=True)
class Weight:
    source: str | None  # The name of the model's tensor that it is made from.
    compute: Callable[[], torch.Tensor]
    steps: int = 0


def look_up_tied_tables_by_column(edits: Edits) -> None:
    """An embedding that is also the output layer's weight then has one layout, that layer's.

    Picking columns is slower than picking rows, but costs nothing beside the product with the whole table.
    """
    for transposition in () if edits.g.target.copies_tied_weights else edits.nodes("Transpose"):
        table = transposition.inputs[0]
        if table is None or table.constant is None or table.rank != 2:
            continue
        lookups = [node for node in edits.readers(table) if node.op != "Transpose"]
        if not all(_looks_up_rows(node, table) for node in lookups):
            continue
        for lookup in lookups:
            (_, indices), (rows,) = lookup.inputs, lookup.outputs
            assert indices is not None
            with edits.beside(lookup) as g:
                edits.replace(rows, g.movedim(g.take(g.transpose(table), 1, indices), 0, -1))


def _looks_up_rows(node: Node, table: Tensor) -> bool:
    return node.op == "Gather" and node.inputs[1] is not table and node.attributes.get("axis", 0) == 0


def rearranged_weights(
    nodes: Sequence[Node], outputs: Iterable[Tensor], *, may_copy: bool = False
) -> dict[Tensor, Weight]:
    """The results of `nodes` that are stored in place of their nodes. With `may_copy`, even if the file grows."""
    reads = _elements_read(nodes, outputs)
    found: dict[Tensor, Weight] = {}

    def stored(x: Tensor | None) -> Weight | None:
        if x is None or not x.is_static or not (may_copy or x.numel <= FOLD_LIMIT or reads[x] <= x.numel):
            return None
        if (constant := x.constant) is not None:
            return Weight(x.name, lambda: constant)
        return found.get(x)

    for node in filter(_moves_elements, nodes):
        data = node.inputs if node.op == "Concat" else node.inputs[:1]
        sources = [weight for x in data if (weight := stored(x)) and weight.steps < _LONGEST_CHAIN]
        if len(sources) < len(data):
            continue
        steps = 1 + max(source.steps for source in sources)
        for position, x in enumerate(node.outputs):
            found[x] = Weight(sources[0].source, functools.partial(_compute, node, position, sources), steps)
    return found


def _moves_elements(node: Node) -> bool:
    """Whether the node only moves elements, in a way that is known now, and can't fail."""
    if node.op not in _MOVING or not all(x.is_static for x in node.outputs):
        return False
    if node.op not in _PICKING:
        return True
    data, *positions = node.inputs
    if data is None or not data.is_static or any(x is None or x.constant is None for x in positions):
        return False
    if node.op == "Slice":
        return len(positions) >= 3  # The builder always names the axes.
    size, indices = int(data.shape[node.attributes.get("axis", 0)]), _constant(positions[0])
    return bool(node.outputs[0].numel <= data.numel) and bool(((indices >= -size) & (indices < size)).all())


def _elements_read(nodes: Sequence[Node], outputs: Iterable[Tensor]) -> dict[Tensor, int]:
    """How many elements of each tensor of a fixed shape its readers take, in all."""
    reads: dict[Tensor, int] = collections.defaultdict(int)
    whole = list(outputs)
    for node in nodes:
        inputs = [x for x in node.inputs if x is not None]
        if node.op in _PICKING and _moves_elements(node):
            reads[inputs.pop(0)] += int(node.outputs[0].numel)
        whole += inputs + [x for body in node.bodies() for x in body.outputs]
    for x in whole:
        if x.is_static:
            reads[x] += int(x.numel)
    return reads


def _compute(node: Node, position: int, sources: Sequence[Weight]) -> torch.Tensor:
    values = [source.compute() for source in sources]
    x, axis = values[0], node.attributes.get("axis", 0)
    if node.op == "Transpose":
        return x.permute(node.attributes["perm"])
    if node.op == "Concat":
        return torch.cat(values, axis)
    if node.op == "Split":
        return x.split([int(part.shape[axis]) for part in node.outputs], axis)[position]
    if node.op == "Slice":
        return _slice(x, *(_constant(argument).tolist() for argument in node.inputs[1:]))
    if node.op == "Gather":
        x = x.index_select(axis, _constant(node.inputs[1]).flatten() % x.shape[axis])
    return x.reshape([int(size) for size in node.outputs[0].shape])


def _slice(
    x: torch.Tensor, starts: list[int], ends: list[int], axes: list[int], steps: list[int] | None = None
) -> torch.Tensor:
    for start, end, axis, step in zip(starts, ends, axes, steps or [1] * len(axes), strict=True):
        picked = range(x.shape[axis])[start:end:step]
        x = x.index_select(axis, torch.tensor(picked, dtype=torch.int64, device="cpu"))
    return x


def _constant(x: Tensor | None) -> torch.Tensor:
    assert x is not None and x.constant is not None
    return x.constant
