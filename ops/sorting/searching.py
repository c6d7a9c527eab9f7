"""Binary search, for all the values at once."""

from __future__ import annotations

from collections.abc import Callable

import torch

from atenforge.ops import NO_OPMATH, Builder, Dim, Tensor, Unpromoted, aten, known, lowers
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.sorting.ordering import sort

# Up to this many candidates, comparing with each beats sorting them.
_FEW = 32


def bisect(g: Builder, sequences: Tensor, values: Tensor, lies_after: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """For each value, the first place along the last axis where `lies_after(value, element)` stops holding.

    It probes the places that PyTorch does, so the two agree even on a sequence with NaN, or one that isn't sorted.
    """
    length = sequences.shape[-1]
    zeros = g.full(values.shape, 0, torch.int64)
    if sequences.is_empty or values.is_empty:
        return zeros

    def halve(_: Dim, widest: Tensor, start: Tensor, end: Tensor) -> list[Tensor]:
        middle = g.op.Div(start + end, 2)
        probe = g.minimum(middle, length - 1)
        element = g.take(sequences, 0, probe) if sequences.rank == 1 else g.gather(sequences, -1, probe)
        onward = lies_after(values, element) & (start < end)
        return [g.op.Div(widest, 2), g.where(onward, middle + 1, start), g.where(onward, end, middle)]

    state = [g.tensor(length), zeros, g.full(values.shape, length, torch.int64)]
    enough = length.bit_length() if isinstance(length, int) else None
    return g.loop(halve, state, while_=lambda widest, *_: widest > 0, enough=enough)[1]


@lowers(aten.searchsorted.Tensor, aten.searchsorted.Scalar, promotion=NO_OPMATH)
def searchsorted(
    g: Builder,
    sequences: Tensor,
    values: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Unpromoted | None = None,
) -> Tensor:
    if sorter is not None:
        sequences = g.gather(sequences, -1, sorter)
    if right or side == "right":
        places = bisect(g, sequences, values, lambda value, element: ~(element > value))
    else:
        places = bisect(g, sequences, values, lambda value, element: ~(element >= value))
    return places.to(torch.int32) if out_int32 else places


@lowers(aten.bucketize.Tensor, aten.bucketize.Scalar)
def bucketize(g: Builder, values: Tensor, boundaries: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    reject_if(boundaries.rank != 1, "boundaries that are not a vector")
    return searchsorted(g, boundaries, values, out_int32=out_int32, right=right)


@lowers(aten.isin.Tensor_Tensor, aten.isin.Tensor_Scalar, aten.isin.Scalar_Tensor, promotion=NO_OPMATH)
def isin(g: Builder, x: Tensor, candidates: Tensor, *, assume_unique: bool, invert: bool) -> Tensor:
    candidates = g.flatten(candidates)
    count = candidates.shape[0]
    if x.rank == 0 or known(count <= _FEW):
        found = g.any(g.unsqueeze(x, -1) == candidates, -1)
    else:
        ascending = sort(g, candidates)[0]
        places = bisect(g, ascending, x, lambda value, element: element < value)
        found = (g.take(g.pad(ascending, {0: (0, 1)}), 0, places) == x) & (places < count)
    return ~found if invert else found
