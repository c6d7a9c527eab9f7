"""The gradients of those losses that have kernels of their own. Each takes the gradient of the loss first."""

from __future__ import annotations

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Scalar, Tensor, Unpromoted, aten, lowers
from atenforge.ops.nn.loss.likelihood import class_dim, labels_of
from atenforge.ops.nn.loss.margins import as_batch
from atenforge.ops.nn.loss.reductions import MEAN, NONE, weighted

# Binary cross entropy divides by no less than this, which PyTorch holds in float32.
_LEAST_VARIANCE = torch.tensor(1e-12, dtype=torch.float32, device="cpu").item()


def _of_each(gradient: Tensor, count: Dim, reduction: int) -> Tensor:
    """The gradient of each of `count` losses, from that of their reduction."""
    return gradient / count if reduction == MEAN else gradient


@lowers(aten.mse_loss_backward.default, promotion=PROMOTE)
def squared_error_backward(g: Builder, gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return (x - target) * (_of_each(gradient, x.numel, reduction) * 2)


@lowers(aten.smooth_l1_loss_backward.default, promotion=PROMOTE)
def smooth_l1_backward(g: Builder, gradient: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    error = x - target
    slope = g.where(error <= -beta, -1, g.where(error >= beta, 1, error / beta))
    return slope * _of_each(gradient, x.numel, reduction)


@lowers(aten.huber_loss_backward.default, promotion=PROMOTE)
def huber_backward(g: Builder, gradient: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    return g.clamp(x - target, -delta, delta) * _of_each(gradient, x.numel, reduction)


@lowers(aten.soft_margin_loss_backward.default, promotion=PROMOTE)
def soft_margin_backward(g: Builder, gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    odds = g.exp(-(x * target))
    return -target * odds / (1 + odds) * _of_each(gradient, x.numel, reduction)


@lowers(aten.binary_cross_entropy_backward.default, promotion=PROMOTE)
def binary_cross_entropy_backward(
    g: Builder, gradient: Tensor, p: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    # The kernel squeezes its arguments, so their shapes may differ by dims of size 1.
    slope = (p - g.reshape(target, p.shape)) / g.maximum((1 - p) * p, _LEAST_VARIANCE)
    gradient = g.reshape(gradient, p.shape) if reduction == NONE else gradient
    return weighted(slope, weight) * _of_each(gradient, p.numel, reduction)


@lowers(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default, promotion=PROMOTE)
def nll_backward(
    g: Builder,
    gradient: Tensor,
    log_p: Tensor,
    target: Unpromoted,
    weight: Tensor | None,
    reduction: int,
    ignore_index: Dim,
    total_weight: Tensor,
) -> Tensor:
    labels, dim = labels_of(g, log_p, target, weight, ignore_index), class_dim(log_p)
    gradient = g.reshape(gradient, labels.classes.shape if reduction == NONE else [])
    slopes = -labels.weights * (gradient / g.reshape(total_weight, []) if reduction == MEAN else gradient)
    slopes = g.unsqueeze(g.where(labels.ignored, 0, slopes), dim)
    return g.scatter(g.full(log_p.shape, 0, log_p.dtype), dim, g.unsqueeze(labels.classes, dim), slopes)


def _of_each_score(g: Builder, gradient: Tensor, scores: Tensor, reduction: int) -> Tensor:
    """A hinge loss is a mean over an example's classes."""
    column = g.reshape(gradient, [scores.shape[0] if reduction == NONE else 1, 1])
    return _of_each(column, scores.shape[0], reduction) / scores.shape[1]


@lowers(aten.multi_margin_loss_backward.default)
def multi_margin_backward(
    g: Builder,
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    p: Scalar,
    margin: Scalar,
    weight: Tensor | None,
    reduction: int,
) -> Tensor:
    scores = as_batch(g, x)
    label = g.reshape(target, [scores.shape[0], 1])
    shortfall = margin - g.gather(scores, 1, label) + scores
    slopes = g.where(p == 1, 1, shortfall * 2)
    slopes = slopes if weight is None else slopes * g.take(g.flatten(weight), 0, label)
    slopes = g.where((shortfall > 0) & (g.positions(scores, 1) != label), slopes, 0)
    slopes = g.scatter(slopes, 1, label, -g.sum(slopes, 1, keepdim=True))
    return g.reshape(slopes * _of_each_score(g, gradient, scores, reduction), x.shape)


@lowers(aten.multilabel_margin_loss_backward.default)
def multilabel_margin_backward(
    g: Builder, gradient: Tensor, x: Tensor, target: Tensor, reduction: int, is_target: Tensor
) -> Tensor:
    scores, labels, is_other = as_batch(g, x), as_batch(g, target), as_batch(g, is_target) == 0
    listed = g.cumsum((labels < 0).to(torch.int64), 1) == 0
    labels = g.where(listed, labels, 0)

    def add_label(k: Dim, slopes: Tensor) -> list[Tensor]:
        label = g.narrow(labels, 1, k, 1)
        counted = (g.narrow(listed, 1, k, 1) & is_other & (1 - g.gather(scores, 1, label) + scores > 0)).to(x.dtype)
        return [g.scatter(slopes + counted, 1, label, -g.sum(counted, 1, keepdim=True), "add")]

    longest = g.size_from(g.sum(g.any(listed, 0).to(torch.int64)), low=0)
    (slopes,) = g.loop(add_label, [g.full(scores.shape, 0, x.dtype)], count=longest)
    return g.reshape(slopes * _of_each_score(g, gradient, scores, reduction), x.shape)
