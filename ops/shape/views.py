"""Ops that keep the elements, and change how they are arranged."""

from __future__ import annotations

from atenforge.ops import Builder, Dim, Tensor, aten, axes, axis, lowers, same


@lowers(aten.view.default, aten.reshape.default, aten._unsafe_view.default)
def reshape(g: Builder, x: Tensor, shape: list[Dim]) -> Tensor:
    return g.reshape(x, shape)


@lowers(aten.view_as.default, aten.reshape_as.default)
def reshape_as(g: Builder, x: Tensor, other: Tensor) -> Tensor:
    return g.reshape(x, other.shape)


@lowers(aten.flatten.using_ints)
def flatten(g: Builder, x: Tensor, start: int, end: int) -> Tensor:
    return g.flatten(x, start, end)


@lowers(aten.unflatten.int)
def unflatten(g: Builder, x: Tensor, dim: int, sizes: list[Dim]) -> Tensor:
    return g.unflatten(x, dim, sizes)


@lowers(aten.unsqueeze.default)
def unsqueeze(g: Builder, x: Tensor, dim: int) -> Tensor:
    return g.unsqueeze(x, dim)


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


@lowers(aten.transpose.int)
def transpose(g: Builder, x: Tensor, a: int, b: int) -> Tensor:
    return g.transpose(x, a, b)


@lowers(aten.t.default, aten.numpy_T.default)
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
    start = g.size_from(start) if isinstance(start, Tensor) else start
    return g.narrow(x, dim, g.pick(start < 0, start + x.shape[axis(dim, x.rank)], start), length)
