"""What PyTorch asks of a reduction's dims."""

from __future__ import annotations

from collections.abc import Sequence

from atenforge.ops import Tensor, axis, same
from atenforge.ops.core.arguments import reject_if

# PyTorch keeps the dims to reduce as the bits of one word.
_MOST_DIMS = 64


def distinct_axes(x: Tensor, dims: int | Sequence[int] | None) -> list[int]:
    """In the order given. None is all of them."""
    reject_if(x.rank > _MOST_DIMS, f"a reduction of a tensor of more than {_MOST_DIMS} dims")
    given = range(x.rank) if dims is None else [dims] if isinstance(dims, int) else dims
    found = [axis(dim, x.rank) for dim in given]
    reject_if(len(set(found)) < len(found), "a dim that is listed twice")
    return found


def require_candidates(x: Tensor, dims: int | Sequence[int] | None) -> None:
    """For the reductions that pick an element."""
    over = distinct_axes(x, dims)
    reject_if(x.rank > 0 and any(same(x.shape[dim], 0) for dim in over), "an extreme of no elements")
