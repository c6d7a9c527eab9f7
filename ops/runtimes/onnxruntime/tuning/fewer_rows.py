"""Spares a linear layer the rows that are dropped after it, or that are only padding.

A classifier reads one token of the last layer's result, and windowed attention pads an image and crops it again.
"""

from __future__ import annotations

import torch

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import bounds, same
from atenforge.ops.core.tensor import Node, Tensor
from atenforge.ops.runtimes.onnxruntime.tuning.residual_sums import op_before_norm
from atenforge.ops.runtimes.recognition.reading import arguments, source
from atenforge.ops.runtimes.recognition.rows import (
    Region,
    count_rows,
    map_like,
    mapped_rows,
    move_like,
    moved_or_padded_rows,
    moved_rows,
    region_ending_at,
)


def pick_rows_first(edits: Edits) -> None:
    if not edits.nodes("MatMul"):
        return
    done: set[Node] = set()
    picks = (*edits.nodes("Slice"), *edits.nodes("Gather"))
    for pick in sorted(picks, key=lambda node: -edits.position(node.outputs[0])):
        picked = pick.outputs[0]
        if pick in done or edits.is_replaced(picked) or not moved_rows(pick):
            continue
        moves = region_ending_at(edits, picked, moved_rows)
        if len(moves.sources) != 1 or not _drops_rows(edits, moves, picked):
            continue
        maps = region_ending_at(edits, moves.sources[0], mapped_rows)
        if any(node.op == "MatMul" for node in maps.nodes):
            done.update(moves.nodes)
            with edits.beside(pick) as g:
                rows = [move_like(g, moves, x) for x in maps.sources]
                edits.replace(picked, map_like(g, maps, rows, lambda node: op_before_norm(edits, node)))


def _drops_rows(edits: Edits, moves: Region, picked: Tensor) -> bool:
    """Whether the rows that it leaves behind are needed nowhere."""
    (whole,) = moves.sources
    if edits.is_output(whole) or not set(moves.nodes).issuperset(edits.readers(whole)):
        return False
    dropped = count_rows(whole) - count_rows(picked)
    may_repeat_rows = any(node.op == "Concat" for node in moves.nodes)
    return not same(dropped, 0) and (not may_repeat_rows or bounds(dropped)[0] >= 0)


def pad_rows_last(edits: Edits) -> None:
    """A row of zeros times finite weights is a row of zeros."""
    for product in edits.nodes("MatMul") if edits.nodes("Pad") else ():
        padded, weight = arguments(product)
        if edits.is_replaced(product.outputs[0]) or not mapped_rows(product) or edits.only_reader(padded) is None:
            continue
        moves = region_ending_at(edits, padded, moved_or_padded_rows)
        if len(moves.sources) != 1 or not any(node.op == "Pad" for node in moves.nodes):
            continue
        # The moves may now be of wider rows, which a little padding would not pay for.
        is_worthwhile = bounds(2 * count_rows(padded) - 3 * count_rows(moves.sources[0]))[0] >= 0
        if is_worthwhile and edits.in_one_graph(product, padded.node) and _is_finite(weight):
            with edits.beside(product) as g:
                edits.replace(product.outputs[0], move_like(g, moves, moves.sources[0] @ weight))


def _is_finite(weight: Tensor) -> bool:
    stored = (weight if (earlier := source(weight, "Transpose")) is None else earlier).constant
    return stored is not None and bool(torch.isfinite(stored.sum()))
