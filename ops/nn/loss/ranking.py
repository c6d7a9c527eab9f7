"""Losses that pull some pairs together and push others apart. Integer inputs wrap round before they become floats."""

from __future__ import annotations

import torch

from atenforge.ops import INT_TO_FLOAT, PROMOTE, Builder, Tensor, Unpromoted, aten, lowers
from atenforge.ops.nn.distance.pairs import pairwise_distance
from atenforge.ops.nn.loss.reductions import as_float, reduced

# Added to each squared length of the cosine embedding loss.
_EPSILON = 1e-12


@lowers(aten.margin_ranking_loss.default, promotion=PROMOTE)
def margin_ranking(g: Builder, a: Tensor, b: Tensor, sign: Tensor, margin: float, reduction: int) -> Tensor:
    return reduced(g, g.op.Relu(as_float(-sign * (a - b)) + margin), reduction)


@lowers(aten.hinge_embedding_loss.default, promotion=INT_TO_FLOAT)
def hinge_embedding(g: Builder, distance: Tensor, sign: Unpromoted, margin: float, reduction: int) -> Tensor:
    apart = g.where(sign == 1, 0, g.op.Relu(margin - distance))
    return reduced(g, apart + g.where(sign == -1, 0, distance), reduction)


@lowers(aten.cosine_embedding_loss.default, promotion=PROMOTE)
def cosine_embedding(g: Builder, a: Tensor, b: Tensor, sign: Unpromoted, margin: float, reduction: int) -> Tensor:
    def dot(x: Tensor, y: Tensor) -> Tensor:
        product = x & y if x.dtype == torch.bool else x * y
        return as_float(g.sum(product.to(torch.int64) if product.is_integral else product, -1))

    cosine = dot(a, b) / g.sqrt((dot(a, a) + _EPSILON) * (dot(b, b) + _EPSILON))
    sign = sign.to(torch.int64) if sign.dtype == torch.bool else sign
    return reduced(g, g.where(sign == 1, 1 - cosine, g.where(sign == -1, g.op.Relu(cosine - margin), 0)), reduction)


@lowers(aten.triplet_margin_loss.default, promotion=PROMOTE)
def triplet_margin(
    g: Builder,
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float,
    p: float,
    eps: float,
    swap: bool,
    reduction: int,
) -> Tensor:
    """With `swap`, the negative's distance is to the nearer of the other two (Balntas et al. 2016)."""

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return pairwise_distance(g, a, b, p, eps, False)

    far = distance(anchor, negative)
    far = g.minimum(far, distance(positive, negative)) if swap else far
    return reduced(g, g.op.Relu(distance(anchor, positive) + margin - far), reduction)
