"""Variances and standard deviations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from atenforge.ops import Builder, Scalar, Tensor, aten, lowers, opmath, same


def moments(
    g: Builder, x: Tensor, dims: Sequence[int] | None, correction: Scalar, keepdim: bool
) -> tuple[Tensor, Tensor]:
    """The variance and the mean. Subtracting the mean first avoids the cancellation in E[x²] - E[x]²."""
    mean = g.mean(x, dims, keepdim=True)
    deviation = x - mean
    first, *second = (part * part for part in deviation.parts or [deviation])
    squares = sum(second, first)
    if same(correction, 0):
        variance = g.mean(squares, dims, keepdim)
    else:
        count = g.count(x, dims)
        # With no elements the variance is 0 / 0, even if the correction is negative.
        freedom = g.maximum(g.tensor(count - correction * g.sizes.min(count, 1), squares.dtype), 0)
        variance = g.sum(squares, dims, keepdim) / freedom
    return variance, g.reshape(mean, variance.shape)


def _spread(name: str, *, root: bool, with_mean: bool) -> Callable[..., Any]:
    """Registers the three overloads of `name`, which differ only in how they spell the correction."""
    packet = getattr(aten, name)

    @lowers(packet.correction)
    def corrected(
        g: Builder, x: Tensor, dims: Sequence[int] | None, *, correction: Scalar | None, keepdim: bool
    ) -> Any:
        wide = x.to(opmath(x.dtype))
        variance, mean = moments(g, wide, dims or None, 1 if correction is None else correction, keepdim)
        spread = (g.sqrt(variance) if root else variance).to(x.dtype.to_real())
        return (spread, mean.to(x.dtype)) if with_mean else spread

    @lowers(packet.dim)
    def over_dims(g: Builder, x: Tensor, dims: Sequence[int] | None, unbiased: bool, keepdim: bool) -> Any:
        return corrected(g, x, dims, correction=int(unbiased), keepdim=keepdim)

    @lowers(packet.default)
    def over_all(g: Builder, x: Tensor, unbiased: bool) -> Any:
        return over_dims(g, x, None, unbiased, False)

    return corrected


var = _spread("var", root=False, with_mean=False)
std = _spread("std", root=True, with_mean=False)
var_mean = _spread("var_mean", root=False, with_mean=True)
std_mean = _spread("std_mean", root=True, with_mean=True)
