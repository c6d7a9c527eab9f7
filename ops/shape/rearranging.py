"""Ops that repeat, reverse or rotate elements."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, aten, axis, lowers, same
from atenforge.ops.core.arguments import reject_if


@lowers(aten.repeat.default, aten.tile.default)
def repeat(g: Builder, x: Tensor, repeats: list[Dim]) -> Tensor:
    repeats = [1] * (x.rank - len(repeats)) + repeats
    x = g.unsqueeze(x, *range(len(repeats) - x.rank))
    shape = [size * count for size, count in zip(x.shape, repeats, strict=True)]
    if all(same(count, 1) for count in repeats):
        return x
    return g.op.Tile(x, repeats, out=Like(x.dtype, shape))


@lowers(aten.repeat_interleave.self_int, aten.repeat_interleave.self_Tensor)
def repeat_interleave(g: Builder, x: Tensor, repeats: Dim | Tensor, dim: int | None, output_size: Dim | None) -> Tensor:
    x, dim = (g.flatten(x), 0) if dim is None else (x, axis(dim, x.rank))
    if isinstance(repeats, Tensor):
        return g.take(x, dim, repeated_indices(g, g.expand(repeats, [x.shape[dim]]), output_size))
    copies = g.expand(g.unsqueeze(x, dim + 1), [*x.shape[: dim + 1], repeats, *x.shape[dim + 1 :]])
    return g.flatten(copies, dim, dim + 1)


@lowers(aten.repeat_interleave.Tensor)
def repeated_indices(g: Builder, repeats: Tensor, output_size: Dim | None) -> Tensor:
    """Each i, `repeats[i]` times: a position's index is the number of runs that have ended by then."""
    counts = repeats.to(torch.int64)
    total = g.size_from(g.sum(counts), low=0) if output_size is None else output_size
    ones = g.full(counts.shape, 1, torch.int64)
    endings = g.scatter(g.full([total + 1], 0, torch.int64), 0, g.cumsum(counts, 0), ones, "add")
    return g.narrow(g.cumsum(endings, 0), 0, 0, total).to(repeats.dtype)


@lowers(aten.flip.default)
def flip(g: Builder, x: Tensor, dims: list[int]) -> Tensor:
    return g.flip(x, *dims)


@lowers(aten.fliplr.default)
def fliplr(g: Builder, x: Tensor) -> Tensor:
    return g.flip(x, 1)


@lowers(aten.flipud.default)
def flipud(g: Builder, x: Tensor) -> Tensor:
    reject_if(x.rank == 0, "an input without dims")
    return g.flip(x, 0)


@lowers(aten.rot90.default)
def rot90(g: Builder, x: Tensor, turns: int, dims: list[int]) -> Tensor:
    a, b = dims
    reject_if(axis(a, x.rank) == axis(b, x.rank), "a rotation between a dim and itself")
    flipped = g.flip(x, *([], [b], [a, b], [a])[turns % 4])
    return g.transpose(flipped, a, b) if turns % 2 else flipped


@lowers(aten.roll.default)
def roll(g: Builder, x: Tensor, shifts: list[Dim], dims: list[int]) -> Tensor:
    reject_if(x.rank == 0 and bool(dims), "rolling along a dim of a tensor that has none")
    if x.rank == 0 or x.is_empty:
        return x
    if not dims:
        return g.reshape(roll(g, g.flatten(x), shifts, [0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[dim]
        cut = -shift % g.sizes.max(size, 1)
        x = g.cat([g.narrow(x, dim, cut, size - cut), g.narrow(x, dim, 0, cut)], dim)
    return x


@lowers(aten.fft_fftshift.default)
def fftshift(g: Builder, x: Tensor, dims: list[int] | None) -> Tensor:
    dims = list(range(x.rank)) if dims is None else dims
    return roll(g, x, [x.shape[dim] // 2 for dim in dims], dims)


@lowers(aten.fft_ifftshift.default)
def ifftshift(g: Builder, x: Tensor, dims: list[int] | None) -> Tensor:
    dims = list(range(x.rank)) if dims is None else dims
    return roll(g, x, [-(x.shape[dim] // 2) for dim in dims], dims)


@lowers(aten.pixel_shuffle.default)
def pixel_shuffle(g: Builder, x: Tensor, factor: int) -> Tensor:
    *batch, channels, height, width = x.shape
    images, channels = math.prod(batch), channels // factor**2
    enlarged = [channels, height * factor, width * factor]
    if g.runs("DepthToSpace", x.dtype):
        stacked = g.reshape(x, [images, *x.shape[-3:]])
        x = g.op.DepthToSpace(stacked, blocksize=factor, mode="CRD", out=Like(x.dtype, [images, *enlarged]))
    else:
        x = g.permute(g.reshape(x, [images * channels, factor, factor, height, width]), [0, 3, 1, 4, 2])
    return g.reshape(x, [*batch, *enlarged])


@lowers(aten.pixel_unshuffle.default)
def pixel_unshuffle(g: Builder, x: Tensor, factor: int) -> Tensor:
    """SpaceToDepth orders the channels the other way."""
    *batch, channels, height, width = x.shape
    height, width = height // factor, width // factor
    blocks = g.reshape(x, [math.prod(batch) * channels, height, factor, width, factor])
    return g.reshape(g.permute(blocks, [0, 2, 4, 1, 3]), [*batch, channels * factor**2, height, width])


@lowers(aten.channel_shuffle.default, aten.native_channel_shuffle.default)
def channel_shuffle(g: Builder, x: Tensor, groups: Dim) -> Tensor:
    return g.reshape(g.transpose(g.unflatten(x, 1, [groups, -1]), 1, 2), x.shape)
