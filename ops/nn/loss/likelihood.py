"""Negative log likelihood and cross entropy. The classes lie along dim 1, or dim 0 of a lone example."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from atenforge.ops import (
    PROMOTE,
    Builder,
    Dim,
    Tensor,
    Unpromoted,
    UnsupportedError,
    aten,
    lowers,
    opmath,
    result_type,
    same,
)
from atenforge.ops.nn.activation.softmax import log_softmax, softmax
from atenforge.ops.nn.loss.reductions import MEAN, NONE, SUM, reduced, weighted


class Labels(NamedTuple):
    """Class indices with ignored ones made 0, where they are ignored, and the weight that each example has."""

    classes: Tensor
    ignored: Tensor
    weights: Tensor

    def reduced(self, g: Builder, losses: Tensor, reduction: int) -> Tensor:
        losses = g.where(self.ignored, 0, losses)
        return g.sum(losses) / g.sum(self.weights) if reduction == MEAN else reduced(g, losses, reduction)


def class_dim(x: Tensor) -> int:
    return min(x.rank - 1, 1)


def labels_of(g: Builder, x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: Dim) -> Labels:
    target = (g.reshape(target, []) if x.rank == 1 else target).to(torch.int64)
    ignored = target == ignore_index
    classes = g.where(ignored, 0, target)
    weights = g.tensor(1, x.dtype) if weight is None else g.take(weight.to(x.dtype), 0, classes)
    return Labels(classes, ignored, g.where(ignored, 0, weights))


def _surprisal(g: Builder, log_p: Tensor, labels: Labels) -> Tensor:
    dim = class_dim(log_p)
    return -g.squeeze(g.gather(log_p, dim, g.unsqueeze(labels.classes, dim)), dim) * labels.weights


def _class_sum(g: Builder, x: Tensor, weight: Tensor | None) -> Tensor:
    weight = None if weight is None else g.unsqueeze(weight, *range(1, x.rank - 1))
    return g.sum(weighted(x, weight), class_dim(x))


@lowers(aten.nll_loss_forward.default, aten.nll_loss2d_forward.default, promotion=PROMOTE)
def nll_with_total_weight(
    g: Builder, log_p: Tensor, target: Unpromoted, weight: Tensor | None, reduction: int, ignore_index: Dim
) -> tuple[Tensor, Tensor]:
    labels = labels_of(g, log_p, target, weight, ignore_index)
    total = g.tensor(0, log_p.dtype) if reduction == NONE and log_p.rank > 1 else g.sum(labels.weights)
    return labels.reduced(g, _surprisal(g, log_p, labels), reduction), total


@lowers(aten.nll_loss.default, aten.nll_loss2d.default, aten.nll_loss_nd.default)
def nll(g: Builder, *arguments: Any) -> Tensor:
    return nll_with_total_weight(g, *arguments)[0]


@lowers(aten.cross_entropy_loss.default)
def cross_entropy(
    g: Builder,
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: Dim,
    smoothing: float,
) -> Tensor:
    """`smoothing` is the share of each target that is spread evenly over the classes (Szegedy et al. 2016)."""
    dim = class_dim(logits)
    dtype = (
        result_type(logits, target, *([weight] if weight is not None else [])) if target.is_floating else logits.dtype
    )
    log_p = log_softmax(g, logits, dim, opmath(dtype))
    even_share = smoothing / g.sizes.max(logits.shape[dim], 1)
    if target.is_floating:
        p = target.to(log_p.dtype)
        p = p if same(smoothing, 0) else p * (1 - smoothing) + even_share
        losses = -_class_sum(g, log_p * p, weight)
        if reduction == MEAN:
            return (g.sum(losses) / (losses.numel * g.sizes.min(logits.shape[dim], 1))).to(dtype)
        return reduced(g, losses, reduction).to(dtype)
    labels = labels_of(g, log_p, target, weight, ignore_index)
    losses = _surprisal(g, log_p, labels)
    if not same(smoothing, 0):
        losses = losses * (1 - smoothing) - _class_sum(g, log_p, weight) * even_share
    return labels.reduced(g, losses, reduction).to(dtype)


def _logits(g: Builder, x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    wide = opmath(x.dtype)
    product = x.to(wide) @ g.transpose(matrix.to(wide))
    return product if bias is None else product + bias.to(wide)


@lowers("torch_nn::_linear_cross_entropy_batch_chunked_no_reduction")
def linear_cross_entropy_unreduced(
    g: Builder,
    x: Tensor,
    matrix: Tensor,
    target: Tensor,
    bias: Tensor | None,
    weight: Tensor | None,
    ignore_index: int,
    *memory_plan: Any,
) -> Tensor:
    """The last arguments say how PyTorch splits the batch, and which buffers it narrows, to save memory."""
    return cross_entropy(g, _logits(g, x, matrix, bias), target, weight, NONE, ignore_index, 0).to(x.dtype)


@lowers("torch_nn::_linear_cross_entropy_batch_chunked")
def linear_cross_entropy(
    g: Builder,
    x: Tensor,
    matrix: Tensor,
    target: Tensor,
    bias: Tensor | None,
    weight: Tensor | None,
    reduction: str,
    ignore_index: int,
    smoothing: float,
    *options: Any,
) -> list[Tensor]:
    """Also gives those gradients, of the input, matrix and bias, that the last three options ask for."""
    if not same(smoothing, 0):
        raise UnsupportedError("the chunked op has no label smoothing")
    logits = _logits(g, x, matrix, bias)
    loss = cross_entropy(g, logits, target, weight, {"mean": MEAN, "sum": SUM}[reduction], ignore_index, 0)
    if target.is_floating:
        shares = target.to(logits.dtype) if weight is None else target.to(logits.dtype) * weight.to(logits.dtype)
        shares = shares / logits.shape[0] if reduction == "mean" else shares
    else:
        labels = labels_of(g, logits, target, weight, ignore_index)
        row_shares = labels.weights / g.sum(labels.weights) if reduction == "mean" else labels.weights
        one_hot = (g.positions(logits, 1) == g.unsqueeze(labels.classes, 1)).to(logits.dtype)
        shares = one_hot * g.unsqueeze(row_shares, 1)
    slopes = softmax(g, logits, 1) * g.sum(shares, 1, keepdim=True) - shares
    gradients = [slopes @ matrix.to(slopes.dtype), g.transpose(slopes) @ x.to(slopes.dtype), g.sum(slopes, 0)]
    return [
        loss.to(x.dtype),
        *(
            gradient.to(x.dtype) if wanted else g.full([0] * gradient.rank, 0, x.dtype)
            for gradient, wanted in zip(gradients, options[-3:], strict=True)
        ),
    ]
