"""The range of values that a grid is chosen for while the model runs."""

from __future__ import annotations

import math
from collections.abc import Sequence

from atenforge.ops import Builder, Tensor, opmath


def with_zero(
    g: Builder, x: Tensor, dims: Sequence[int] | None = None, *, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The least and the greatest of the values and 0. The greatest is NaN if a value is.

    A sum finds the NaN in one pass, where `g.amax` takes three. It also finds infinities of both signs, whose grid
    would have an infinite scale and give nothing but NaN.
    """
    least, greatest = (g.reduce(op, x, dims, keepdim) for op in ("ReduceMin", "ReduceMax"))
    has_nan = g.isnan(g.sum(x.to(opmath(x.dtype)), dims, keepdim))
    return g.minimum(least, 0), g.where(has_nan, math.nan, g.maximum(greatest, 0))
