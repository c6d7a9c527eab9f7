"""`softmax(scale * Q K' + bias) V` on [batch, heads, tokens, width], as it is lowered or written by hand."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import torch

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import same, same_shape
from atenforge.ops.core.tensor import Node, Tensor
from atenforge.ops.runtimes.recognition.heads import unrepeated
from atenforge.ops.runtimes.recognition.reading import (
    arguments,
    attribute,
    either_way,
    made_by,
    scalar,
    source,
    unreshaped,
    unscaled,
)


class Scores(NamedTuple):
    product: Node
    query: Tensor
    key: Tensor  # With each head once, however many query heads share it.
    scale: float
    cap: float = 0.0  # Unless it is 0, the scores are `cap * tanh(scores / cap)`.


@dataclasses.dataclass(frozen=True)
class Attention:
    result: Tensor
    scores: Scores
    mixing: Node  # The product with the values.
    value: Tensor
    bias: Tensor | None
    # If `live` is given, the result is multiplied by it, and `mask` is the bias in the rows where it is not 0.
    mask: Tensor | None
    live: Tensor | None = None


def attentions(edits: Edits) -> Iterator[Attention]:
    for node in edits.nodes("Softmax"):
        weights = node.outputs[0]
        if weights.rank == 4 and attribute(weights, "axis", -1) in (-1, 3):
            with edits.beside(node) as g:
                found = _around(edits, g, node)
            if found and edits.in_one_graph(node, found.scores.product, found.mixing, found.result.node):
                yield found


def _around(edits: Edits, g: Builder, softmax: Node) -> Attention | None:
    masked = _masked_scores(g, arguments(softmax)[0])
    mixed = _mixed(edits, g, softmax.outputs[0])
    if masked is None or mixed is None:
        return None
    (scores, bias), (result, mixing, value) = masked, mixed
    if not same(scores.key.shape[1], value.shape[1]):
        return None
    plain = Attention(result, scores, mixing, value, bias, mask=bias)
    # PyTorch's own attention gives zeros for a query that sees no key.
    choice, reader = [] if bias is None else made_by(bias, "Where"), edits.only_reader(result)
    if not choice or reader is None or scalar(choice[2]) != 0 or not same_shape(choice[0].shape[-1:], [1]):
        return plain
    for x, live in either_way(reader.outputs[0], "Mul"):
        if x is result and source(live, "Cast") is choice[0]:
            return dataclasses.replace(plain, result=reader.outputs[0], mask=choice[1], live=live)
    return plain


def _masked_scores(g: Builder, x: Tensor) -> tuple[Scores, Tensor | None] | None:
    for unmasked, bias in either_way(x, "Add"):
        if scores := _capped_scores(g, unmasked):
            return scores, bias
    if choice := made_by(x, "Where"):
        condition, *sides = choice
        for kept, hidden in (sides, sides[::-1]):
            if scalar(hidden) == -math.inf and (scores := _capped_scores(g, kept)):
                zero = g.tensor(0, x.dtype)
                return scores, g.where(condition, *(zero if side is kept else side for side in sides))
    scores = _capped_scores(g, x)
    return scores and (scores, None)


def _capped_scores(g: Builder, x: Tensor) -> Scores | None:
    bounded, cap = unscaled(x)
    if (inner := source(bounded, "Tanh")) is None:
        return _scores(g, x)
    scores = _scores(g, inner) if cap > 0 else None
    return scores and scores._replace(scale=scores.scale * cap, cap=cap)


def _scores(g: Builder, x: Tensor) -> Scores | None:
    if x.rank != 4:
        return None
    x, after = unscaled(x)
    product = x if (grouped := source(x, "Reshape")) is None else grouped
    if product.node is None or not (pair := made_by(product, "MatMul")) or any(side.rank != 4 for side in pair):
        return None
    (query, of_query), (columns, of_key) = map(unscaled, pair)
    if grouped is not None:
        if not _regroups(x, grouped, columns):
            return None
        query = g.reshape(query, [query.shape[0], *x.shape[1:3], query.shape[3]])
    elif not same(columns.shape[1], query.shape[1]) and not same(columns.shape[1], 1):
        return None
    key = _each_head_once(g, g.transpose(columns))
    return Scores(product.node, query, key, after * of_query * of_key)


def _mixed(edits: Edits, g: Builder, weights: Tensor) -> tuple[Tensor, Node, Tensor] | None:
    """The weights' product with the values, its node, and the values. Nothing else may need the weights."""
    rows, reader = weights, edits.only_reader(weights)
    if reader and reader.op == "Reshape":
        rows = reader.outputs[0]
        reader = edits.only_reader(rows)
    if reader is None or reader.op != "MatMul" or reader.inputs[0] is not rows:
        return None
    value, result = arguments(reader)[1], _after_repair(edits, g, reader)
    if value.rank != 4 or rows.rank != 4:
        return None
    if rows is weights:
        shared = same(value.shape[1], weights.shape[1]) or same(value.shape[1], 1)
        return (result, reader, _each_head_once(g, value)) if shared else None
    by_head = edits.only_reader(result)
    if by_head is None or by_head.op != "Reshape" or not _regroups(weights, rows, value):
        return None
    result = by_head.outputs[0]
    fits = _regroups(result, reader.outputs[0], value) and same_shape(result.shape[1:3], weights.shape[1:3])
    return (result, reader, _each_head_once(g, value)) if fits else None


def _after_repair(edits: Edits, g: Builder, product: Node) -> Tensor:
    """The product's result, past `where(terms > 0, product, 0)`, which changes nothing."""
    result, terms = product.outputs[0], arguments(product)[0].shape[-1]
    if (reader := edits.only_reader(result)) is None or reader.op != "Where":
        return result
    condition, chosen, otherwise = arguments(reader)
    is_zero = otherwise.rank == 0 and scalar(otherwise) == 0
    is_repair = chosen is result and is_zero and condition is g.tensor(terms > 0, torch.bool)
    return reader.outputs[0] if is_repair else result


def _each_head_once(g: Builder, x: Tensor) -> Tensor:
    """Repeating each head once leaves only reshapes that undo each other."""
    earlier = unreshaped(x)
    return unrepeated(g, earlier if same_shape(earlier.shape, x.shape) else x)


def _regroups(by_head: Tensor, by_group: Tensor, shared: Tensor) -> bool:
    """Whether `by_group` has the heads that share one head of `shared` as further rows."""
    if by_head.rank != 4 or by_group.rank != 4:
        return False
    (batch, heads, rows, width), groups = by_head.shape, shared.shape[1]
    if not isinstance(heads, int) or not isinstance(groups, int) or groups == 0 or heads % groups:
        return False
    return same_shape(by_group.shape, [batch, groups, heads // groups * rows, width])
