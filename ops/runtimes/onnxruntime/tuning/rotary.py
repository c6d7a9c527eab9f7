"""From opset 23, a rotary embedding is one standard node in place of seven."""

from __future__ import annotations

import torch

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.tensor import Like
from atenforge.ops.runtimes.recognition.rotations import rotations


def write_rotations_as_one_node(edits: Edits) -> None:
    for rotation in rotations(edits) if edits.g.runs("RotaryEmbedding", torch.float32) else ():
        x, result = rotation.x, rotation.result
        if x.dtype != torch.float32 or x.is_empty or result.node is None or edits.is_replaced(result):
            continue
        with edits.beside(result.node) as g:
            tables = [g.expand(table, [x.shape[0], *table.shape[1:]]) for table in rotation.tables(g)]
            # The kernel takes heads before tokens as they are.
            given = x if rotation.head_axis == 1 else rotation.by_token(g)
            widths = {"num_heads": rotation.heads, "rotary_embedding_dim": 2 * rotation.pairs}
            turned = g.op.RotaryEmbedding(given, *tables, **widths, out=Like(x.dtype, given.shape))
            edits.replace(result, g.reshape(turned, x.shape))
