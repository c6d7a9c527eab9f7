"""Ops that make several tensors of one. A graph has a fixed number of them, whatever the sizes at run time."""

from __future__ import annotations

import itertools

from atenforge.ops import Builder, Dim, OpenList, Tensor, aten, lowers, same

_OTHER_COUNT = "at these sizes the split has another number of pieces than it was exported with"


@lowers(aten.split_with_sizes.default, aten.split.sizes, aten.unsafe_split_with_sizes.default)
def split_with_sizes(g: Builder, x: Tensor, sizes: list[Dim], dim: int) -> list[Tensor]:
    return g.split(x, dim, sizes)


def _split_in(g: Builder, x: Tensor, dim: int, size: Dim, count: Dim) -> OpenList:
    """`count` pieces of `size`, of which the last may be shorter."""

    def take(pieces: int) -> list[Tensor]:
        last = x.shape[dim] - (pieces - 1) * size
        return g.split(g.guard(x, count == pieces, _OTHER_COUNT), dim, [*[size] * (pieces - 1), last])

    return OpenList(count, take)


def _ceil_div(g: Builder, total: Dim, size: Dim) -> Dim:
    """Zero if both are."""
    if not same(size, 0) and same(total % size, 0):
        return total // size
    return (total + g.sizes.max(size, 1) - 1) // g.sizes.max(size, 1)


@lowers(aten.split.Tensor, aten.unsafe_split.Tensor)
def split(g: Builder, x: Tensor, size: Dim, dim: int) -> OpenList:
    return _split_in(g, x, dim, size, g.sizes.max(_ceil_div(g, x.shape[dim], size), 1))


@lowers(aten.chunk.default, aten.unsafe_chunk.default)
def chunk(g: Builder, x: Tensor, chunks: int, dim: int) -> list[Tensor] | OpenList:
    total = x.shape[dim]
    size = _ceil_div(g, total, chunks)
    if same(size * chunks, total):
        return g.split(x, dim, [size] * chunks)
    return _split_in(g, x, dim, size, g.pick(total == 0, chunks, _ceil_div(g, total, size)))


@lowers(aten.unbind.int)
def unbind(g: Builder, x: Tensor, dim: int) -> list[Tensor]:
    return [g.select(x, dim, index) for index in range(x.shape[dim])]


@lowers(aten.tensor_split.sections, aten.tensor_split.indices, aten.tensor_split.tensor_indices_or_sections)
def tensor_split(g: Builder, x: Tensor, at: Dim | list[Dim] | Tensor, dim: int) -> list[Tensor] | OpenList:
    """`at` is a number of sections, or the indices at which they meet."""
    if isinstance(at, Tensor):
        at = [g.size_from(index) for index in unbind(g, at, 0)] if at.rank else g.size_from(at, low=1)
    if isinstance(at, list):
        return [g.slice(x, dim, start, end) for start, end in itertools.pairwise([None, *at, None])]

    def take(count: int) -> list[Tensor]:
        # The first size % count sections are one longer than the others.
        sizes = [(x.shape[dim] + count - 1 - i) // count for i in range(count)]
        return g.split(g.guard(x, at == count, _OTHER_COUNT), dim, sizes)

    return OpenList(at, take)


@lowers(aten.hsplit.int, aten.hsplit.array)
def hsplit(g: Builder, x: Tensor, at: Dim | list[Dim]) -> list[Tensor] | OpenList:
    return tensor_split(g, x, at, int(x.rank > 1))


@lowers(aten.vsplit.int, aten.vsplit.array)
def vsplit(g: Builder, x: Tensor, at: Dim | list[Dim]) -> list[Tensor] | OpenList:
    return tensor_split(g, x, at, 0)


@lowers(aten.dsplit.int, aten.dsplit.array)
def dsplit(g: Builder, x: Tensor, at: Dim | list[Dim]) -> list[Tensor] | OpenList:
    return tensor_split(g, x, at, 2)
