"""Between padded batches and the packed rows of a jagged tensor, whose other ops PyTorch defines on those rows."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Tensor, UnsupportedError, aten, lowers
from atenforge.ops.sparse.tensors import owners


def _only(offsets: list[Tensor]) -> Tensor:
    if len(offsets) != 1:
        raise UnsupportedError("only one jagged axis is supported")
    return offsets[0].to(torch.int64)


@lowers(aten._jagged_to_padded_dense_forward.default)
def to_padded(g: Builder, rows: Tensor, offsets: list[Tensor], lengths: list[Dim], padding: float) -> Tensor:
    """A longer sequence is cut."""
    bounds = g.unsqueeze(_only(offsets), 1)
    positions = g.slice(bounds, 0, 0, -1) + g.arange(lengths[0])
    with_padding = g.cat([rows, g.full([1, *rows.shape[1:]], padding, rows.dtype)], 0)
    return g.take(with_padding, 0, g.where(positions < g.slice(bounds, 0, 1), positions, -1))


@lowers(aten._padded_dense_to_jagged_forward.default)
def from_padded(g: Builder, padded: Tensor, offsets: list[Tensor], count: Dim | None) -> Tensor:
    bounds = _only(offsets)
    count = g.size_from(g.select(bounds, 0, -1), low=0) if count is None else count
    sequences = owners(bounds, count)
    steps = g.arange(count) - g.take(bounds, 0, sequences)
    steps = g.guard(
        steps, g.all(steps < padded.shape[1]), "a jagged tensor has a sequence longer than its padded batch"
    )
    return g.take(g.flatten(padded, 0, 1), 0, sequences * padded.shape[1] + steps)
