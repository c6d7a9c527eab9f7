"""Ops that address a tensor as memory. The converter lets only contiguous tensors reach those that depend on it."""

from __future__ import annotations

import math

from atenforge.ops import Builder, Dim, Tensor, aten, axis, lowers


def _addresses(g: Builder, shape: list[Dim], strides: list[Dim], offset: Dim | None) -> Tensor:
    addresses = g.tensor(0 if offset is None else offset)
    for size, stride in zip(shape, strides, strict=True):
        addresses = g.unsqueeze(addresses, -1) + g.arange(size) * stride
    return addresses


@lowers(aten.as_strided.default)
def as_strided(g: Builder, x: Tensor, shape: list[Dim], strides: list[Dim], offset: Dim | None) -> Tensor:
    return g.take(g.flatten(x), 0, _addresses(g, shape, strides, offset))


@lowers(aten.as_strided_scatter.default)
def as_strided_scatter(
    g: Builder, x: Tensor, source: Tensor, shape: list[Dim], strides: list[Dim], offset: Dim | None
) -> Tensor:
    addresses = g.flatten(_addresses(g, shape, strides, offset))
    return g.reshape(g.scatter(g.flatten(x), 0, addresses, g.flatten(source.to(x.dtype))), x.shape)


@lowers(aten.sym_stride.int)
def stride(g: Builder, x: Tensor, dim: int) -> Dim:
    return math.prod(g.sizes.max(size, 1) for size in x.shape[axis(dim, x.rank) + 1 :])


@lowers(aten.unfold.default)
def unfold(g: Builder, x: Tensor, dim: int, size: Dim, step: Dim) -> Tensor:
    if x.rank == 0:
        return g.narrow(g.flatten(x), 0, 0, size)
    dim = axis(dim, x.rank)
    count = g.sizes.max((x.shape[dim] - size) // step + 1, 0)
    return g.movedim(g.take(x, dim, _addresses(g, [count, size], [step, 1], 0)), dim + 1, -1)


@lowers(aten.resize.default)
def resize(g: Builder, x: Tensor, shape: list[Dim]) -> Tensor:
    """PyTorch leaves new elements uninitialized, and here they are zeros."""
    count = math.prod(shape)
    enough = g.cat([g.flatten(x), g.full([g.sizes.max(count - x.numel, 0)], 0, x.dtype)], 0)
    return g.reshape(g.narrow(enough, 0, 0, count), shape)


@lowers(aten.resize_as.default)
def resize_as(g: Builder, x: Tensor, template: Tensor) -> Tensor:
    return resize(g, x, list(template.shape))
