"""Lists whose length only the run can tell: those that a loop appends to, and the pieces of a dynamic axis."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.converters.engine.control.values import describe, scalar_kind
from atenforge.converters.engine.variables import Variable
from atenforge.ops import Builder, Dim, Like, Tensor, UnsupportedError, axis, same


class Run(abc.ABC):
    """Stands in a list for consecutive items, whose number only the run can tell."""

    @property
    @abc.abstractmethod
    def length(self) -> Dim: ...

    @abc.abstractmethod
    def item(self, index: Dim) -> Any: ...

    @abc.abstractmethod
    def packed(self) -> Packed: ...

    def sources(self) -> list[Variable]:
        """The tensors that its items are views of."""
        return []


@dataclasses.dataclass(eq=False)
class Packed(Run):
    """Tensors of one dtype and rank, or scalars, end to end in `flat`. Each has a row of `table`: numel, shape."""

    flat: Tensor
    table: Tensor
    shape: Sequence[Dim | None]  # The sizes that all of them have.
    of_scalars: bool

    @classmethod
    def of_rows(cls, rows: Tensor, *, of_scalars: bool) -> Packed:
        g, (count, *shape) = rows.g, rows.shape
        table = g.expand(g.vector([math.prod(shape), *shape]), [count, rows.rank])
        return cls(g.flatten(rows), table, shape, of_scalars)

    @classmethod
    def of_one(cls, x: Tensor, *, of_scalars: bool) -> Packed:
        return cls.of_rows(x.g.unsqueeze(x, 0), of_scalars=of_scalars)

    @property
    def length(self) -> Dim:
        return self.table.shape[0]

    def packed(self) -> Packed:
        return self

    def item(self, index: Dim) -> Any:
        g = self.flat.g
        if all(size is not None for size in self.shape):
            x = g.select(self.stacked(), 0, index)
        else:
            shape, counts = self._shape_of(index), g.select(self.table, 1, 0)
            start = g.size_from(g.select(g.op.CumSum(counts, 0, exclusive=1), 0, index), low=0)
            x = g.reshape(g.narrow(self.flat, 0, start, math.prod(shape)), shape)
        return g.item(x) if self.of_scalars else Variable(x)

    def stacked(self) -> Tensor:
        return self.flat.g.reshape(self.flat, [self.length, *self._shape_of(0)])

    def concatenated(self, dim: int) -> Tensor:
        g, dim = self.flat.g, axis(dim, len(self.shape))
        if self.shape[dim] is not None:
            return g.flatten(g.movedim(self.stacked(), 0, dim), dim, dim + 1)
        shape = self._shape_of(0)
        total = g.op.ReduceSum(g.select(self.table, 1, dim + 1), [0], keepdims=0, out=Like(torch.int64, ()))
        shape[dim] = g.size_from(total, low=0)
        if dim == 0:
            return g.reshape(self.flat, shape)
        (joined,) = g.loop(
            lambda i, so_far: [g.cat([so_far, self.item(i + 1).read()], dim)],
            [self.item(0).read()],
            count=self.length - 1,
            reshaping=[0],
        )
        return g.reshape(joined, shape)

    def _shape_of(self, index: Dim) -> list[Dim]:
        g = self.flat.g
        return [
            g.size_from(g.select(g.select(self.table, 0, index), 0, i + 1), low=0) if size is None else size
            for i, size in enumerate(self.shape)
        ]


@dataclasses.dataclass(eq=False)
class Pieces(Run):
    """The results of `unbind`, `split` or `chunk`. Each is taken when it is asked for, and is a view as in PyTorch."""

    source: Variable
    count: Dim
    piece: Callable[[Dim], Variable]
    shape: Sequence[Dim | None]

    @property
    def length(self) -> Dim:
        return self.count

    def item(self, index: Dim) -> Variable:
        return self.piece(self.source.read().g.pick(index < 0, index + self.count, index))

    def sources(self) -> list[Variable]:
        return [self.source]

    def packed(self) -> Packed:
        x = self.source.read()  # Here, so that it is not taken again inside the loop.
        g = x.g

        def step(i: Dim, flat: Tensor) -> list[Tensor]:
            piece = self.piece(i).read()
            return [g.cat([flat, g.flatten(piece)], 0), g.vector([piece.numel, *piece.shape])]

        flat, table = g.loop(step, [g.full([0], 0, x.dtype)], count=self.count, reshaping=[0])
        return Packed(flat, g.reshape(table, [self.count, len(self.shape) + 1]), self.shape, of_scalars=False)


def has_run(items: Sequence[Any]) -> bool:
    return any(isinstance(item, Run) for item in items)


def length(items: Sequence[Any]) -> Dim:
    return sum(item.length if isinstance(item, Run) else 1 for item in items)


def as_packed(g: Builder, item: Any) -> Packed:
    if isinstance(item, Run):
        return item.packed()
    if isinstance(item, Variable):
        return Packed.of_one(item.read(), of_scalars=False)
    if scalar_kind(item) is None:
        raise UnsupportedError(f"a list of {describe(item)} needs a fixed length and fixed indices")
    return Packed.of_one(g.tensor(item), of_scalars=True)


def join(g: Builder, parts: Sequence[Packed]) -> Packed:
    flat, table = g.cat([part.flat for part in parts], 0), g.cat([part.table for part in parts], 0)
    return Packed(flat, table, common_shape(parts), parts[0].of_scalars)


def pack(g: Builder, items: Sequence[Any]) -> Packed:
    if not items:
        raise UnsupportedError("the list is empty")
    parts = [as_packed(g, item) for item in items]
    common_shape(parts)
    return join(g, parts)


def common_shape(parts: Sequence[Packed]) -> list[Dim | None]:
    if len({(part.flat.dtype, len(part.shape), part.of_scalars) for part in parts}) > 1:
        raise UnsupportedError("a list whose length or index is known only at run time mixes dtypes or ranks")
    return [
        sizes[0] if all(same(size, sizes[0]) for size in sizes) else None
        for sizes in zip(*(part.shape for part in parts), strict=True)
    ]
