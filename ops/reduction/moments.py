"""Variances, standard deviations, covariances and correlations."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from atenforge.ops import HALVES, INT_TO_FLOAT, Builder, Dim, Scalar, Tensor, aten, lowers, opmath, same
from atenforge.ops.core.arguments import differ, reject_if
from atenforge.ops.reduction.sums import steady_mean, steady_sum, widened_if_long


def moments(
    g: Builder, x: Tensor, dims: Sequence[int] | None, correction: Scalar, keepdim: bool
) -> tuple[Tensor, Tensor]:
    """The variance and the mean. Subtracting the mean first avoids the cancellation in E[x²] - E[x]²."""
    mean = steady_mean(g, x, dims, True, rows_too=True)
    deviation = x - mean
    first, *second = (part * part for part in deviation.parts or [deviation])
    squares = sum(second, first)
    if same(correction, 0):
        variance = steady_mean(g, squares, dims, keepdim, rows_too=True)
    else:
        count = g.count(x, dims)
        # With no elements the variance is 0 / 0, even if the correction is negative.
        freedom = g.maximum(g.tensor(count - correction * g.sizes.min(count, 1), squares.dtype), 0)
        variance = steady_sum(g, squares, dims, keepdim, rows_too=True) / freedom
    return variance, g.reshape(mean, variance.shape)


def _spread(packet: Any, *, root: bool, with_mean: bool) -> Callable[..., Any]:
    """Registers the three overloads of `packet`, which differ only in how they spell the correction."""

    @lowers(packet.correction)
    def corrected(
        g: Builder, x: Tensor, dims: Sequence[int] | None, *, correction: Scalar | None, keepdim: bool
    ) -> Any:
        wide = x.to(opmath(x.dtype)) if x.dtype in HALVES else widened_if_long(g, x, dims or None, rows_too=True)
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


var = _spread(aten.var, root=False, with_mean=False)
std = _spread(aten.std, root=True, with_mean=False)
var_mean = _spread(aten.var_mean, root=False, with_mean=True)
std_mean = _spread(aten.std_mean, root=True, with_mean=True)


def _checked(g: Builder, weights: Tensor, observations: Dim) -> Tensor:
    reject_if(weights.rank > 1 or differ(weights.numel, observations), "weights that are not one for each observation")
    return g.guard(weights, ~g.any(weights < 0), "the weights of a covariance can't be negative")


def _covariance(g: Builder, x: Tensor, correction: int, repeats: Tensor | None, weights: Tensor | None) -> Tensor:
    """Rows are variables, and columns are observations, which `repeats` counts and `weights` ranks by reliability."""
    reject_if(x.rank > 2, "the covariance of a tensor of more than two dims")
    x = g.unsqueeze(x, *range(2 - x.rank))
    real = x.real.dtype
    # As in PyTorch, sums over the weights alone have the weights' precision.
    precision = real if weights is None else opmath(weights.dtype)
    if given := [_checked(g, w.to(precision), x.shape[1]) for w in (repeats, weights) if w is not None]:
        combined = functools.reduce(operator.mul, given)
        total = g.sum(combined)
        mean = g.sum(x * combined.to(real), 1, keepdim=True) / total.to(real)
        # A lone observation is its own mean, whatever its weight rounds to.
        deviation = x - g.where(x.shape[1] == 1, x, mean)
        weighted = deviation * combined.to(real)
        lost = correction if weights is None else g.sum(combined * given[-1]) * correction / total
    else:
        total, lost = g.tensor(x.shape[1], real), correction
        weighted = deviation = x - g.mean(x, 1, keepdim=True)
    matrix = deviation @ g.transpose(weighted).conj() / g.maximum(total - lost, 0).to(real)
    if same(x.shape[0], 1):
        return g.squeeze(matrix, 0, 1)
    return g.guard(matrix, x.shape[0] != 1, "the covariance of one variable is no longer a matrix")


@lowers(aten.cov.default)
def cov(g: Builder, x: Tensor, *, correction: int, fweights: Tensor | None, aweights: Tensor | None) -> Tensor:
    reject_if(fweights is not None and not fweights.is_integral, "`fweights` that are not integers")
    reject_if(aweights is not None and not aweights.is_floating, "`aweights` that are not floats")
    dtype = INT_TO_FLOAT.dtype([x] if aweights is None else [x, aweights])
    return _covariance(g, x.to(opmath(dtype)), correction, fweights, aweights).to(dtype)


@lowers(aten.corrcoef.default, promotion=INT_TO_FLOAT)
def corrcoef(g: Builder, x: Tensor) -> Tensor:
    matrix = _covariance(g, x, 1, None, None)
    if matrix.rank == 0:
        return matrix / matrix
    size = matrix.shape[0]
    deviations = g.sqrt(g.take(g.flatten(matrix.real), 0, g.arange(size) * (size + 1)))
    ratio = matrix / g.unsqueeze(deviations, 1) / deviations
    return g.complex(*(g.clamp(part, -1, 1) for part in ratio.parts)) if ratio.parts else g.clamp(ratio, -1, 1)
