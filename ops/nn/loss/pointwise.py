"""Losses that compare each element with its own target."""

from __future__ import annotations

import math

import torch

from atenforge.ops import NO_OPMATH, PROMOTE, Builder, Tensor, aten, lowers, opmath, same
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.nn.activation.smooth import log_sigmoid
from atenforge.ops.nn.loss.reductions import SUM, as_float, reduced, weighted

# Binary cross entropy keeps its logarithms above this, so that a probability of 0 or 1 has a finite loss.
_LOG_FLOOR = -100


@lowers(aten.mse_loss.default, promotion=PROMOTE)
def squared_error(g: Builder, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    error = x - target
    return reduced(g, error * error, reduction)


@lowers(aten.l1_loss.default, promotion=PROMOTE)
def absolute_error(g: Builder, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    losses = abs(x - target)
    return reduced(g, losses.to(torch.int64) if x.is_integral and reduction == SUM else losses, reduction)


@lowers(aten.smooth_l1_loss.default, promotion=PROMOTE)
def smooth_l1(g: Builder, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    reject_if(below(beta, 0), "a negative beta")
    error = abs(x - target)
    return reduced(g, g.where(error < beta, 0.5 * error * error / beta, error - 0.5 * beta), reduction)


@lowers(aten.huber_loss.default, promotion=PROMOTE)
def huber(g: Builder, x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    reject_if(below(delta, 0) or same(delta, 0), "a delta that is not positive")
    error = abs(x - target)
    return reduced(g, g.where(error < delta, 0.5 * error * error, (error - 0.5 * delta) * delta), reduction)


@lowers(aten.soft_margin_loss.default, promotion=NO_OPMATH)
def soft_margin(g: Builder, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    # PyTorch rounds after each step, so in float16 a margin below -11 gives an infinite loss.
    wide = opmath(x.dtype)
    margins = (x.to(wide) * target.to(wide)).to(x.dtype)
    odds = g.exp(-margins.to(wide)).to(x.dtype)
    return reduced(g, g.log1p(odds.to(wide)).to(x.dtype).to(wide), reduction).to(x.dtype)


@lowers(aten.binary_cross_entropy.default, promotion=PROMOTE)
def binary_cross_entropy(g: Builder, p: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    # The kernel squeezes its arguments, so their shapes may differ by dims of size 1.
    target = g.reshape(target, p.shape)
    losses = (target - 1) * g.maximum(g.log1p(-p), _LOG_FLOOR) - target * g.maximum(g.log(p), _LOG_FLOOR)
    return reduced(g, weighted(losses, weight), reduction)


@lowers(aten.binary_cross_entropy_with_logits.default)
def binary_cross_entropy_with_logits(
    g: Builder, logits: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, reduction: int
) -> Tensor:
    """The result has the dtype of the target."""
    wide = opmath(torch.promote_types(logits.dtype, target.dtype))
    x, y = logits.to(wide), target.to(wide)
    log_p = log_sigmoid(g, x)
    losses = (1 - y) * x - (log_p if pos_weight is None else log_p * ((pos_weight.to(wide) - 1) * y + 1))
    return reduced(g, weighted(losses, weight), reduction).to(target.dtype)


@lowers(aten.kl_div.default, promotion=PROMOTE)
def kullback_leibler(g: Builder, log_q: Tensor, p: Tensor, reduction: int, *, log_target: bool = False) -> Tensor:
    if log_target:
        return reduced(g, g.exp(p) * (p - log_q), reduction)
    return reduced(g, g.where(p == 0, 0, p * g.log(p)) - p * log_q, reduction)


@lowers(aten.poisson_nll_loss.default, promotion=PROMOTE)
def poisson(g: Builder, x: Tensor, count: Tensor, log_input: bool, full: bool, eps: float, reduction: int) -> Tensor:
    """`full` adds Stirling's approximation of log(count!)."""
    rate, k = as_float(x), as_float(count)
    losses = g.exp(rate) - as_float(count * x) if log_input else rate - k * g.log(rate + eps)
    if full:
        losses = losses + g.where(k <= 1, 0, k * g.log(k) - k + 0.5 * g.log(2 * math.pi * k))
    return reduced(g, losses, reduction)
