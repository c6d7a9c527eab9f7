"""Looking rows up in a table, and capping their norms."""

from __future__ import annotations

from atenforge.ops import Builder, Dim, Tensor, aten, lowers


@lowers(aten.embedding.default)
def embedding(
    g: Builder, table: Tensor, indices: Tensor, padding_idx: Dim, scale_grad_by_freq: bool, sparse: bool
) -> Tensor:
    """The other arguments shape only the gradient."""
    return g.take(table, 0, indices)
