"""Running sums, products and extremes."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Tensor, aten, lowers
from atenforge.ops.reduction.sums import accumulated

# PyTorch's scans keep their running value in these, so a long one doesn't drift.
_RUNNING = {torch.float32: torch.float64, torch.complex64: torch.complex128}


@lowers(aten.cumsum.default)
def cumsum(g: Builder, x: Tensor, dim: int, *, dtype: torch.dtype | None) -> Tensor:
    x, dtype = accumulated(x, dtype)
    return g.cumsum(x.to(_RUNNING.get(dtype)), dim).to(dtype)
