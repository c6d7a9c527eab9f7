"""Writes a rotary embedding as ONNX Runtime's RotaryEmbedding.

The kernel looks its angles up in tables, by position. Here the tables are the model's own cosines and sines of this
run, a row for each token. So however the model comes by its angles, they are kept.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.sizes import Dim, bounds, same
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.runtimes.recognition.reading import attribute, made_by
from atenforge.ops.runtimes.recognition.rotations import rotations

_OP = "com.microsoft::RotaryEmbedding"
_ALIGNMENT = 16  # Of a head, and of its turned part, where the attention kernel rotates.


class Unturned(NamedTuple):
    """A query and a key before their rotation, and what the attention kernel needs to do that itself."""

    query: Tensor
    key: Tensor
    tables: list[Tensor]  # The cosines, the sines and each token's row in them.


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
            (turned,) = g.append(_OP, inputs, attributes, [Like(x.dtype, x.shape)])
            edits.replace(rotation.result, rotation.as_result(g, turned))


def unturned(g: Builder, query: Tensor, key: Tensor, width: int, total: Dim) -> Unturned | None:
    """The whole batch must have the same angles, since in a first step the kernel reads only one position."""
    of_query, of_key = made_by(query, _OP), made_by(key, _OP)
    if not of_query or not of_key or any(a is not b for a, b in zip(of_query[1:], of_key[1:], strict=True)):
        return None
    if any(x.shape[2] != attribute(x, "num_heads") * width for x in (query, key)):
        return None
    (rows, cos, sin), tokens = of_query[1:], query.shape[1]
    if not same(cos.shape[0], tokens) or width % _ALIGNMENT or attribute(query, "rotary_embedding_dim") % _ALIGNMENT:
        return None
    # It wants a row for each key, though it reads only those of the new tokens.
    return Unturned(of_query[0], of_key[0], [*(g.pad(table, {0: (0, total - tokens)}) for table in (cos, sin)), rows])
