"""Looking rows up in a table, and capping their norms."""

from __future__ import annotations

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, Unpromoted, aten, lowers
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.reduction.norms import p_norm


@lowers(aten.embedding.default)
def embedding(
    g: Builder, table: Tensor, indices: Tensor, padding_idx: Dim, scale_grad_by_freq: bool, sparse: bool
) -> Tensor:
    """The other arguments shape only the gradient."""
    reject_if(table.rank != 2, "a table that is not a matrix")
    return g.take(table, 0, indices)


@lowers(aten.embedding_renorm.default, promotion=PROMOTE)
def renorm(g: Builder, table: Tensor, indices: Unpromoted, max_norm: float, norm_type: float) -> Tensor:
    """A row that is named twice is written twice, with the same values."""
    indices = g.flatten(indices).to(torch.int64)
    if indices.is_empty:
        return table
    rows = g.take(table, 0, indices)
    norms = p_norm(g, rows, norm_type, [1], keepdim=True)
    capped = g.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    return g.op.ScatterND(table, g.unsqueeze(indices, 1), capped)
