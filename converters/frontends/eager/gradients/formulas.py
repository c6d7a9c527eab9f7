"""Composite ops whose definitions in C++ read a tensor's values or flags, write to its memory, or loop over it."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.gradients.composites import defines
from atenforge.converters.frontends.eager.gradients.shapes import shape_of
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.tensors import Traced, actual_of
from atenforge.ops import aten
from atenforge.ops.core.torch_behaviour import solves_by_layout

_NONE, _MEAN = 0, 1


@defines(aten.cumprod_backward.default)
def _cumprod_backward(trace: Trace, gradient: torch.Tensor, x: torch.Tensor, dim: int, products: torch.Tensor) -> Any:
    """In linear time. Dividing serves up to the first zero, and nothing after that zero has a gradient.

    It does have a second derivative, which only torch's quadratic definition gives.
    """
    if torch.is_grad_enabled() or x.ndim == 0:
        return NotImplemented
    x, products = x.conj(), products.conj()
    zeros_so_far = (x == 0).cumsum(dim)
    is_before, is_first_zero = zeros_so_far == 0, (x == 0) & (zeros_so_far == 1)
    before = torch.where(is_before, gradient * products, 0).flip(dim).cumsum(dim).flip(dim) / x
    without_it = torch.where(is_first_zero, 1, x).cumprod(dim)
    at_first_zero = torch.where(zeros_so_far == 1, gradient * without_it, 0).sum(dim, keepdim=True)
    return torch.where(is_before, before, torch.where(is_first_zero, at_first_zero, 0))


@defines(aten.affine_grid_generator_backward.default)
def _affine_grid_backward(trace: Trace, gradient: torch.Tensor, size: Sequence[Any], align_corners: bool) -> Any:
    """The grid is linear in the map, with the points of the identity's grid for coefficients."""
    batch, *sizes, rank = shape_of(gradient)
    identity = torch.eye(rank, rank + 1, dtype=gradient.dtype, device=gradient.device).unsqueeze(0)
    points = aten.affine_grid_generator.default(identity, [1, 1, *sizes], align_corners).reshape(math.prod(sizes), rank)
    return gradient.reshape(batch, math.prod(sizes), rank).mT @ aten.constant_pad_nd.default(points, [0, 1], 1)


@defines(aten.ctc_loss.IntList)
def _ctc_loss(
    trace: Trace,
    log_p: torch.Tensor,
    targets: torch.Tensor,
    durations: Sequence[int],
    lengths: Sequence[int],
    blank: int = 0,
    reduction: int = _MEAN,
    zero_infinity: bool = False,
) -> Any:
    if reduction != _MEAN:
        return NotImplemented
    losses = aten.ctc_loss.IntList(log_p, targets, durations, lengths, blank, _NONE, zero_infinity)
    return (losses / torch.tensor([max(n, 1) for n in lengths], dtype=losses.dtype, device=losses.device)).mean()


@defines(aten.cov.default)
def _cov(trace: Trace, x: torch.Tensor, *, correction: int = 1, fweights: Any = None, aweights: Any = None) -> Any:
    """`fweights` count repeats of an observation, and `aweights` say how reliable it is. Their values go unchecked."""
    weights = [w for w in (fweights, aweights) if w is not None]
    if not weights or not 1 <= x.ndim <= 2 or any(w.ndim != 1 for w in weights):
        return NotImplemented
    x, weight = torch.atleast_2d(x), math.prod(weights[1:], start=weights[0])
    total = weight.sum()
    centred = x - (x * weight).sum(1, keepdim=True) / total
    is_weighed = aweights is not None and correction != 0
    freedom = total - correction * (weight * aweights).sum() / total if is_weighed else total - correction
    covariances = centred @ (centred * weight).mH / torch.where(freedom <= 0, 0, freedom)
    return covariances.squeeze()


def _is_lazily_conjugated(x: torch.Tensor) -> bool:
    """Only the example's value has that mark, so torch's definitions would miss it."""
    inner = internals.unwrapped(x)
    actual = actual_of(inner.variable) if type(inner) is Traced else None
    return actual is not None and actual.is_conj()


@defines(aten.real.default)
def _real(trace: Trace, x: torch.Tensor) -> Any:
    return aten.real.default(x.conj()) if _is_lazily_conjugated(x) else NotImplemented


@defines(aten.imag.default)
def _imag(trace: Trace, x: torch.Tensor) -> Any:
    return aten._neg_view.default(aten.imag.default(x.conj())) if _is_lazily_conjugated(x) else NotImplemented


class _PassingChecks(internals.DispatchMode):
    """For a definition that uses `equal` only to ask whether it must raise. Kernels' checks are not exported."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return False if op is aten.equal.default else op(*args, **(kwargs or {}))


@defines(aten.istft.default)
def _istft(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    with _PassingChecks():
        return internals.as_torch_defines(aten.istft.default, *args, **kwargs)


@defines(aten.linalg_solve_ex.default)
def _solve(trace: Trace, a: torch.Tensor, b: torch.Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    """For a torch whose formula takes the saved factors for those of the transpose, which ours are not."""
    with trace.paused():
        if not solves_by_layout():
            return NotImplemented
    are_vectors = b.ndim == 1 or (b.ndim == a.ndim - 1 and all(map(operator.eq, shape_of(b), shape_of(a))))
    factors, pivots, info = torch.linalg.lu_factor_ex(a, check_errors=check_errors)
    x = torch.linalg.lu_solve(factors, pivots, b.unsqueeze(-1) if are_vectors else b, left=left)
    return x.squeeze(-1) if are_vectors else x, info
