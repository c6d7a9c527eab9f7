"""Ops that keep the elements, and change how they are arranged."""

from __future__ import annotations

import math

from atenforge.ops import INTEGERS, Builder, Dim, Tensor, aten, axes, axis, lowers, same
from atenforge.ops.core.arguments import below, differ, reject_if


@lowers(aten.view.default, aten.reshape.default, aten._unsafe_view.default, aten._reshape_copy.default)
def reshape(g: Builder, x: Tensor, shape: list[Dim]) -> Tensor:
    given = [size for size in shape if not same(size, -1)]
    reject_if(len(shape) - len(given) > 1 or any(below(size, 0) for size in given), "a negative size, but for one -1")
    count = math.prod(given)
    if len(given) == len(shape):
        reject_if(differ(count, x.numel), "a shape with another number of elements")
    elif isinstance(count, int) and isinstance(x.numel, int):
        reject_if(count == 0 or x.numel % count != 0, "a shape whose -1 stands for no one whole number")
    return g.reshape(x, shape)


@lowers(aten.view_as.default, aten.reshape_as.default)
def reshape_as(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return reshape(g, x, list(other.shape))


@lowers(aten.flatten.using_ints, aten.ravel.default)
def flatten(g: Builder, x: Tensor, start: int = 0, end: int = -1) -> Tensor:
    return g.flatten(x, start, end)


@lowers(aten.unflatten.int)
def unflatten(g: Builder, x: Tensor, dim: int, sizes: list[Dim]) -> Tensor:
    return g.unflatten(x, dim, sizes)


@lowers(aten.unsqueeze.default)
def unsqueeze(g: Builder, x: Tensor, dim: int) -> Tensor:
    return g.unsqueeze(x, dim)


@lowers(aten.atleast_1d.default)
def atleast_1d(g: Builder, x: Tensor) -> Tensor:
    return g.unsqueeze(x, *range(1 - x.rank))


@lowers(aten.atleast_2d.default)
def atleast_2d(g: Builder, x: Tensor) -> Tensor:
    return g.unsqueeze(x, *range(2 - x.rank))


@lowers(aten.atleast_3d.default)
def atleast_3d(g: Builder, x: Tensor) -> Tensor:
    return x if x.rank > 2 else g.unsqueeze(atleast_2d(g, x), 2)


@lowers(aten.atleast_1d.Sequence)
def each_atleast_1d(g: Builder, tensors: list[Tensor]) -> list[Tensor]:
    return [atleast_1d(g, x) for x in tensors]


@lowers(aten.atleast_2d.Sequence)
def each_atleast_2d(g: Builder, tensors: list[Tensor]) -> list[Tensor]:
    return [atleast_2d(g, x) for x in tensors]


@lowers(aten.atleast_3d.Sequence)
def each_atleast_3d(g: Builder, tensors: list[Tensor]) -> list[Tensor]:
    return [atleast_3d(g, x) for x in tensors]


@lowers(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
def squeeze(g: Builder, x: Tensor, dims: int | list[int] | None = None) -> Tensor:
    """A graph has one rank, so a dynamic dim is kept, as torch.export keeps it, and the run fails if it is 1."""
    candidates = axes(dims, x.rank)
    ones = [dim for dim in candidates if same(x.shape[dim], 1)]
    for dim in candidates:
        if dim not in ones:
            x = g.guard(x, x.shape[dim] != 1, "squeeze was exported for a dim that is not 1")
    return g.squeeze(x, *ones)


@lowers(aten.expand.default, aten.broadcast_to.default)
def expand(g: Builder, x: Tensor, shape: list[Dim], implicit: bool = False) -> Tensor:
    return g.expand(x, shape)


@lowers(aten.expand_as.default)
def expand_as(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return g.expand(x, other.shape)


@lowers(aten.permute.default)
def permute(g: Builder, x: Tensor, order: list[int]) -> Tensor:
    return g.permute(x, order)


@lowers(aten.movedim.int, aten.movedim.intlist, aten.moveaxis.int, aten.moveaxis.intlist)
def movedim(g: Builder, x: Tensor, sources: int | list[int], destinations: int | list[int]) -> Tensor:
    sources, destinations = (
        [axis(dim, x.rank) for dim in (dims if isinstance(dims, list) else [dims])] for dims in (sources, destinations)
    )
    reject_if(any(len(set(dims)) < len(dims) for dims in (sources, destinations)), "a dim that is named twice")
    moved = dict(zip(destinations, sources, strict=True))
    others = (dim for dim in range(x.rank) if dim not in sources)
    return g.permute(x, [moved[dim] if dim in moved else next(others) for dim in range(x.rank)])


@lowers(aten.transpose.int, aten.swapaxes.default, aten.swapdims.default, aten.mT.default)
def transpose(g: Builder, x: Tensor, a: int = -2, b: int = -1) -> Tensor:
    return g.transpose(x, a, b) if x.rank else x


@lowers(aten.adjoint.default, aten.mH.default, aten.matrix_H.default)
def adjoint(g: Builder, x: Tensor) -> Tensor:
    return transpose(g, x).conj()


@lowers(aten.t.default)
def transpose_matrix(g: Builder, x: Tensor) -> Tensor:
    reject_if(x.rank > 2, "an input of more than two dims")
    return reverse_dims(g, x)


@lowers(aten.numpy_T.default)
def reverse_dims(g: Builder, x: Tensor) -> Tensor:
    return g.permute(x, reversed(range(x.rank)))


@lowers(aten.select.int)
def select(g: Builder, x: Tensor, dim: int, index: Dim) -> Tensor:
    return g.select(x, dim, index)


@lowers(aten.slice.Tensor)
def slice_(g: Builder, x: Tensor, dim: int, start: Dim | None, end: Dim | None, step: Dim) -> Tensor:
    return g.slice(x, dim, start, end, step)


@lowers(aten.narrow.default, aten.narrow.Tensor)
def narrow(g: Builder, x: Tensor, dim: int, start: Dim | Tensor, length: Dim) -> Tensor:
    if isinstance(start, Tensor):
        reject_if(start.rank > 0 or start.dtype not in INTEGERS, "a start that is not one integer")
        start = g.size_from(start)
    size = x.shape[axis(dim, x.rank)]
    first = g.pick(start < 0, start + size, start)
    reject_if(below(first, 0) or below(length, 0) or below(size, first + length), "a range that is not within the dim")
    return g.narrow(x, dim, first, length)
