"""Writes a rotary embedding as ONNX Runtime's RotaryEmbedding.

The kernel looks its angles up in tables, by position. Here the tables are the model's own cosines and sines of this
run, a row for each token. So however the model comes by its angles, they are kept.
"""

from __future__ import annotations

import torch

from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import bounds
from atenforge.ops.core.tensor import Like
from atenforge.ops.runtimes.recognition.rotations import rotations


def fuse_rotations(edits: Edits) -> None:
    for rotation in rotations(edits):
        if rotation.x.dtype != torch.float32 or rotation.x.is_empty or rotation.result.node is None:
            continue
        with edits.beside(rotation.result.node) as g:
            x, (cos, sin) = rotation.by_token(g), rotation.tables(g)
            rows = g.reshape(g.arange(cos.shape[0] * cos.shape[1]), cos.shape[:2])
            # The kernel wants a row for each of a sequence's tokens even in an empty batch.
            spare = 0 if bounds(cos.shape[0])[0] > 0 else cos.shape[1]
            tables = [g.pad(g.flatten(table, 0, 1), {0: (0, spare)}) for table in (cos, sin)]
            inputs = [x, g.expand(rows, x.shape[:2]), *tables]
            attributes = {"num_heads": rotation.heads, "rotary_embedding_dim": 2 * rotation.pairs}
            (turned,) = g.append("com.microsoft::RotaryEmbedding", inputs, attributes, [Like(x.dtype, x.shape)])
            edits.replace(rotation.result, rotation.as_result(g, turned))
