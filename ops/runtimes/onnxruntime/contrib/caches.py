"""Keys or values that are a past joined to the new tokens', so that the attention kernel may do the joining."""

from __future__ import annotations

from typing import NamedTuple

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Tensor
from atenforge.ops.runtimes.recognition.attention import Attention
from atenforge.ops.runtimes.recognition.reading import joins_along


class Cache(NamedTuple):
    past: Tensor
    new: Tensor
    present: Tensor
    only_returned: bool  # Whether the present is an output, and goes nowhere else but into the attention.


def cache_of(edits: Edits, attention: Attention, present: Tensor) -> Cache | None:
    parts = joins_along(present, 2)
    if len(parts) != 2 or edits.is_replaced(present) or not edits.in_one_graph(present.node, attention.mixing):
        return None
    derived = _derived_outside(edits, attention, present)
    # The kernel can't wait for its own result, nor for another kernel that waits for it.
    operands = (attention.scores.query, attention.scores.key, attention.value, attention.bias, attention.live)
    if any(x in derived for x in operands):
        return None
    if any(x.node and (x.node.op == "Softmax" or not edits.in_one_graph(x.node, present.node)) for x in derived):
        return None
    return Cache(parts[0], parts[1], present, edits.is_output(present) and not any(map(edits.is_output, derived)))


def _derived_outside(edits: Edits, attention: Attention, x: Tensor) -> set[Tensor]:
    """What is computed from `x` other than through the attention's two products."""
    derived: set[Tensor] = set()
    pending = [x]
    while pending:
        for node in edits.readers(pending.pop()):
            if node is not attention.scores.product and node is not attention.mixing:
                pending += (y for y in node.outputs if y not in derived)
                derived.update(node.outputs)
    return derived
