"""What GroupQueryAttention computes, in standard nodes, for the runs that its kernel refuses."""

from __future__ import annotations

from collections.abc import Sequence

from atenforge.ops.core.builder import Builder
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.runtimes.recognition.attention import Attention
from atenforge.ops.runtimes.recognition.heads import by_head, by_token


def attend_plainly(g: Builder, attention: Attention, packed: Sequence[Tensor], pasts: Sequence[Tensor]) -> list[Tensor]:
    """The kernel's three results, from its query, key and value and its two pasts."""
    heads, groups = int(attention.scores.query.shape[1]), int(attention.scores.key.shape[1])
    # Without the copies, the builder would find the model's own nodes, which lie outside this branch.
    copies = [g.append("Identity", [x], {}, [Like(x.dtype, x.shape)])[0] for x in packed]
    query, *new = (by_head(g, x, count) for x, count in zip(copies, (heads, groups, groups), strict=True))
    keys, values = (g.cat([_without_spare_rows(g, past), x], 2) for past, x in zip(pasts, new, strict=True))

    batch, _, tokens, width = query.shape
    by_group = [batch, groups, heads // groups * tokens]
    scores = g.reshape(query * attention.scores.scale, [*by_group, width]) @ g.transpose(keys)
    scores = g.reshape(scores, [batch, heads, tokens, keys.shape[2]])
    if cap := attention.scores.cap:
        scores = g.op.Tanh(scores / cap) * cap
    weights = g.op.Softmax(scores if attention.bias is None else scores + attention.bias, axis=-1)
    mixed = g.reshape(weights, [*by_group, keys.shape[2]]) @ values
    return [by_token(g, g.reshape(mixed, query.shape)), keys, values]


def _without_spare_rows(g: Builder, past: Tensor) -> Tensor:
    """A shared buffer is longer than the size that the graph has for it."""
    rows: Tensor = g.op.Slice(past, [0], [past.shape[2]], [2], out=Like(past.dtype, past.shape))
    return rows
