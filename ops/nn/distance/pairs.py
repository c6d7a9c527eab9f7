"""Distances between vectors: one to one, all to all, and within one set."""

from __future__ import annotations

import math

import torch

from atenforge.ops import INT_TO_FLOAT, PROMOTE, Builder, Like, Tensor, aten, lowers, opmath, result_type
from atenforge.ops.reduction.blocks import map_blocks, over_pairs, whole_or_in_blocks
from atenforge.ops.reduction.norms import p_norm

# `compute_mode`: whether Euclidean distances go through a matrix product, which by default they do above 25 rows.
_IF_LARGE, _ALWAYS, _NEVER = range(3)
_SMALL = 25


@lowers(aten.cosine_similarity.default, promotion=INT_TO_FLOAT)
def cosine_similarity(g: Builder, a: Tensor, b: Tensor, dim: int, eps: float) -> Tensor:
    def cosine(u: Tensor, v: Tensor, dim: int) -> Tensor:
        u, v = (x / g.maximum(p_norm(g, x, 2, [dim], keepdim=True), eps) for x in g.broadcast(u, v))
        return g.sum(u * v, dim)

    return over_pairs(g, cosine, a, b, dim)


@lowers(aten.pairwise_distance.default)
def pairwise_distance(g: Builder, a: Tensor, b: Tensor, p: float, eps: float, keepdim: bool) -> Tensor:
    """Integers are subtracted as integers, and may wrap round."""
    common, dtype = result_type(a, b), INT_TO_FLOAT.dtype([a, b])

    def distance(u: Tensor, v: Tensor, dim: int) -> Tensor:
        return p_norm(g, (u - v).to(opmath(dtype)) + eps, p, [dim])

    distances = over_pairs(g, distance, a.to(opmath(common)), b.to(opmath(common)), -1).to(dtype.to_real())
    return g.unsqueeze(distances, -1) if keepdim and (a.rank or b.rank) else distances


def _length(g: Builder, differences: Tensor, p: float) -> Tensor:
    """Points without coordinates are 0 apart, also by the maximum norm."""
    norm = p_norm(g, differences, p, [-1])
    return g.op.Relu(norm) if p == math.inf else norm


@lowers(aten._euclidean_dist.default, promotion=PROMOTE)
def euclidean_by_product(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """|a - b|² = |a|² + |b|² - 2 a·b, which never holds the differences in memory, and cancels for close points."""
    squares = g.sum(a * a, -1, keepdim=True) + g.transpose(g.sum(b * b, -1, keepdim=True))
    return g.sqrt(g.op.Relu(squares - 2 * (a @ g.transpose(b))))


@lowers(aten.cdist.default, aten._cdist_forward.default, promotion=PROMOTE)
def cdist(g: Builder, a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    def by_differences() -> list[Tensor]:
        return [over_pairs(g, lambda u, v, _: _length(g, u - v, p), g.unsqueeze(a, -2), g.unsqueeze(b, -3), -1)]

    if p != 2 or compute_mode == _NEVER:
        return by_differences()[0]
    by_product = compute_mode == _ALWAYS or g.sizes.max(a.shape[-2], b.shape[-2]) > _SMALL
    return g.cond(by_product, lambda: [euclidean_by_product(g, a, b)], by_differences)[0]


@lowers(aten.pdist.default, aten._pdist_forward.default, promotion=PROMOTE)
def pdist(g: Builder, x: Tensor, p: float) -> Tensor:
    """The pairs i < j, row by row."""
    n, width = x.shape
    rows, count = g.arange(n), n * (n - 1) // 2
    pairs = g.op.NonZero(g.unsqueeze(rows, 1) < rows, out=Like(torch.int64, [2, count]))
    first, second = (g.select(pairs, 0, side) for side in range(2))

    def between(i: Tensor, j: Tensor) -> Tensor:
        return _length(g, g.take(x, 0, i) - g.take(x, 0, j), p)

    def in_blocks() -> Tensor:
        return map_blocks(g, lambda some: between(g.take(first, 0, some), g.take(second, 0, some)), count, width)

    return whole_or_in_blocks(g, count * width, [count], lambda: between(first, second), in_blocks)
