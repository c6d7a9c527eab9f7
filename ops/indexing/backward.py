"""The gradients of ops that pick elements: zeros, with the result's gradient where the elements were."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, axis, lowers, same
from atenforge.ops.indexing.masks import masked_select
from atenforge.ops.indexing.slices import index_add, select_scatter, slice_scatter


@lowers(aten.slice_backward.default)
def slice_backward(g: Builder, gradient: Tensor, shape: list[Dim], dim: int, start: Dim, end: Dim, step: Dim) -> Tensor:
    zeros = g.full(shape, 0, gradient.dtype)
    if not same(step, 1):
        return slice_scatter(g, zeros, gradient, dim, start, end, step)
    before = g.slice(zeros, dim, 0, start).shape[dim]
    return g.reshape(g.pad(gradient, {dim: (before, shape[dim] - before - gradient.shape[dim])}), shape)


@lowers(aten.select_backward.default)
def select_backward(g: Builder, gradient: Tensor, shape: list[Dim], dim: int, index: Dim) -> Tensor:
    return select_scatter(g, g.full(shape, 0, gradient.dtype), gradient, dim, index)


@lowers(aten.unfold_backward.default)
def unfold_backward(g: Builder, gradient: Tensor, shape: list[Dim], dim: int, size: Dim, step: Dim) -> Tensor:
    if not shape:
        return g.sum(gradient)
    dim = axis(dim, len(shape))
    positions = g.unsqueeze(g.arange(gradient.shape[dim]) * step, 1) + g.arange(gradient.shape[-1])
    slices = g.flatten(g.movedim(gradient, -1, dim + 1), dim, dim + 1)
    return index_add(g, g.full(shape, 0, gradient.dtype), dim, g.flatten(positions), slices, 1)


@lowers(aten.masked_scatter_backward.default)
def masked_scatter_backward(g: Builder, gradient: Tensor, mask: Tensor, shape: list[Dim]) -> Tensor:
    """The source's gradient. Its elements beyond those that the mask took get 0."""
    taken = masked_select(g, gradient, mask.to(torch.bool))
    return g.reshape(g.pad(taken, {0: (0, math.prod(shape) - taken.shape[0])}), shape)
