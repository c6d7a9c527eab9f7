"""Hinge losses over classes. As in PyTorch's kernels, a NaN margin adds nothing."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, lowers
from atenforge.ops.nn.loss.reductions import reduced


def as_batch(g: Builder, x: Tensor) -> Tensor:
    return g.unsqueeze(x, *range(2 - x.rank))


@lowers(aten.multi_margin_loss.default)
def multi_margin(
    g: Builder, x: Tensor, target: Tensor, p: Scalar, margin: Scalar, weight: Tensor | None, reduction: int
) -> Tensor:
    scores = as_batch(g, x)
    label = g.reshape(target, [scores.shape[0], 1])
    shortfall = margin - g.gather(scores, 1, label) + scores
    penalty = g.where(p == 1, shortfall, shortfall * shortfall)
    penalty = penalty if weight is None else penalty * g.take(g.flatten(weight), 0, label)
    losses = g.mean(g.where((shortfall > 0) & (g.positions(scores, 1) != label), penalty, 0), 1)
    return reduced(g, g.reshape(losses, target.shape), reduction)


@lowers(aten.multilabel_margin_loss_forward.default)
def multilabel_margin_with_mask(g: Builder, x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    """A row of `target` lists an example's classes, up to its first negative entry."""
    scores, labels = as_batch(g, x), as_batch(g, target)
    listed = g.cumsum((labels < 0).to(torch.int64), 1) == 0
    labels = g.where(listed, labels, 0)
    is_target = g.scatter(g.full(scores.shape, 0, torch.int32), 1, labels, listed.to(torch.int32), "add") > 0

    def add_label(k: Dim, total: Tensor) -> list[Tensor]:
        """One label of each example at a time: all at once would take the square of the number of classes."""
        shortfall = 1 - g.gather(scores, 1, g.narrow(labels, 1, k, 1)) + scores
        counted = g.narrow(listed, 1, k, 1) & ~is_target & (shortfall > 0)
        return [total + g.sum(g.where(counted, shortfall, 0), 1)]

    longest = g.size_from(g.sum(g.any(listed, 0).to(torch.int64)), low=0)
    losses = g.loop(add_label, [g.full(scores.shape[:1], 0, x.dtype)], count=longest)[0] / scores.shape[1]
    return reduced(g, g.reshape(losses, x.shape[:-1]), reduction), g.reshape(is_target, target.shape).to(x.dtype)


@lowers(aten.multilabel_margin_loss.default)
def multilabel_margin(g: Builder, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return multilabel_margin_with_mask(g, x, target, reduction)[0]
