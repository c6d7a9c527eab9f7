"""Embeddings with a scale and a float zero point for each row. Only the rows that are read are scaled."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.ops import Builder, Tensor, UnsupportedError, aten, lowers
from atenforge.ops.core.dtypes import UINT4
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.quantization import nibbles
from atenforge.ops.quantized_tensors.tensors import stored_once

_SUM = 0


def _rows(g: Builder, packed: Any, index: Tensor, is_pruned: bool) -> Tensor:
    if is_pruned:
        raise UnsupportedError("pruned embeddings are not supported")
    table, index = torch.ops.quantized.embedding_bag_unpack(packed), g.reshape(index, [index.numel])
    levels, scales = table.int_repr(), table.q_per_channel_scales().float()
    least = -table.q_per_channel_zero_points().float() * scales
    if table.dtype == torch.quint4x2:  # Its kernel holds those two in float16.
        levels, scales, least = torch.stack([levels & 15, levels >> 4], -1), scales.half(), least.half()
        rows = nibbles.from_bytes(g.constant(levels.reshape(table.shape)), UINT4, index)
    else:
        rows = g.take(stored_once(g, levels), 0, index).to(torch.float32)
    step, offset = (g.take(stored_once(g, part[:, None]), 0, index).to(torch.float32) for part in (scales, least))
    return rows * step + offset


@lowers("quantized::embedding_byte", "quantized::embedding_4bit")
def embedding(g: Builder, packed: Any, index: Tensor, is_pruned: bool) -> Tensor:
    rows = _rows(g, packed, index, is_pruned)
    return g.reshape(rows, [*index.shape, rows.shape[1]])


@lowers("quantized::embedding_bag_byte", "quantized::embedding_bag_4bit")
def embedding_bag(
    g: Builder,
    packed: Any,
    index: Tensor,
    offsets: Tensor | None,
    scale_gradients: bool,
    mode: int,
    is_pruned: bool,
    weights: Tensor | None,
    pruned_rows: Tensor | None,
    includes_end: bool,
) -> Tensor:
    """PyTorch's kernel sums, whatever the `mode`."""
    rows = _rows(g, packed, index, is_pruned)
    rows = rows if weights is None else rows * g.reshape(weights, [weights.numel, 1])
    if offsets is None:
        offsets = g.arange(index.shape[0]) * index.shape[1]
    bags = lowering_of(aten._embedding_bag.default)
    summed: Tensor = bags(
        g, rows, g.arange(index.numel), offsets.to(torch.int64), False, _SUM, False, None, includes_end, -1
    )[0]
    return summed
