"""Builder layer: ops that move elements. They take any dtype, negative dims and runtime sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import torch

from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.numbers import Scalar
from atenforge.ops.core.sizes import Dim, Sym, axes, axis, bounds, broadcast_shapes, same, same_shape
from atenforge.ops.core.tensor import Like, Tensor
from atenforge.ops.core.values import Values

_END = 2**63 - 1


class Movement(Values):
    def reshape(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """One size may be -1."""
        shape = list(shape)
        if inferred := [i for i, size in enumerate(shape) if same(size, -1)]:
            shape[inferred[0]] = x.numel // -math.prod(shape)
        if same_shape(x.shape, shape):
            return x
        if x.parts:
            return self.complex(*(self.reshape(part, shape) for part in x.parts))
        if x.node and x.node.op == "Reshape" and (source := x.node.inputs[0]) is not None:
            return self.reshape(source, shape)
        if not shape and x.is_static:  # Tools take a Reshape to no axes for one that changes nothing.
            return self.squeeze(x, *range(x.rank))
        out = Like(x.dtype, shape)
        symbolic = [i for i, size in enumerate(shape) if isinstance(size, Sym)]
        if any(same(size, 0) for size in shape):
            return self.op.Reshape(x, shape, allowzero=1, out=out)
        # A constant shape spares the runtime all size arithmetic: -1 infers a size, and 0 copies the input's.
        copied = all(i < x.rank and shape[i] is x.shape[i] for i in symbolic)
        if copied or len(symbolic) == 1:
            blank = -1 if len(symbolic) == 1 else 0
            return self.op.Reshape(x, [blank if isinstance(size, Sym) else size for size in shape], out=out)
        return self.op.Reshape(x, shape, allowzero=1, out=out)

    def flatten(self, x: Tensor, start: int = 0, end: int = -1) -> Tensor:
        start, stop = axis(start, x.rank), axis(end, x.rank) + 1
        return self.reshape(x, [*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]])

    def unflatten(self, x: Tensor, dim: int, sizes: Sequence[Dim]) -> Tensor:
        dim = axis(dim, x.rank)
        sizes = [x.shape[dim] // -math.prod(sizes) if same(size, -1) else size for size in sizes]
        return self.reshape(x, [*x.shape[:dim], *sizes, *x.shape[dim + 1 :]])

    def unsqueeze(self, x: Tensor, *dims: int) -> Tensor:
        """`dims` are positions in the result."""
        added = axes(dims, x.rank + len(dims))
        shape = list(x.shape)
        for position in added:
            shape.insert(position, 1)
        return self.op.Unsqueeze(x, added, out=Like(x.dtype, shape)) if added else x

    def squeeze(self, x: Tensor, *dims: int) -> Tensor:
        """Drops `dims`, which must have size 1."""
        dropped = axes(dims, x.rank)
        shape = [size for i, size in enumerate(x.shape) if i not in dropped]
        return self.op.Squeeze(x, dropped, out=Like(x.dtype, shape)) if dropped else x

    def permute(self, x: Tensor, order: Iterable[int]) -> Tensor:
        order = [axis(dim, x.rank) for dim in order]
        if order == sorted(order):
            return x
        if x.is_empty:  # ONNX Runtime 1.20 crashes when it moves a Transpose onto an empty constant.
            return self.reshape(x, [x.shape[i] for i in order])
        if x.node and x.node.op == "Transpose" and (source := x.node.inputs[0]) is not None:
            return self.permute(source, [x.node.attributes["perm"][i] for i in order])
        return self.op.Transpose(x, perm=order, out=Like(x.dtype, [x.shape[i] for i in order]))

    def transpose(self, x: Tensor, a: int = -2, b: int = -1) -> Tensor:
        a, b = axis(a, x.rank), axis(b, x.rank)
        return self.permute(x, [b if i == a else a if i == b else i for i in range(x.rank)])

    def movedim(self, x: Tensor, source: int, destination: int) -> Tensor:
        order = [i for i in range(x.rank) if i != axis(source, x.rank)]
        order.insert(axis(destination, x.rank), axis(source, x.rank))
        return self.permute(x, order)

    def expand(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """Broadcasts `x` to `shape`, where -1 keeps a size."""
        own = [1] * (len(shape) - x.rank) + list(x.shape)
        shape = [have if same(want, -1) else want for have, want in zip(own, shape, strict=True)]
        if same_shape(x.shape, shape):
            return x
        # ONNX Runtime's optimizer drops an Expand that only takes sizes from 1 to 0.
        for dim in range(-x.rank, 0):
            if same(own[dim], 1) and same(shape[dim], 0):
                return self.expand(self.narrow(x, dim, 0, 0), shape)
        growth = [1 if same(have, want) else want for have, want in zip(own, shape, strict=True)]
        return self.op.Expand(x, growth, out=Like(x.dtype, shape))

    def broadcast_shape(self, *shapes: Sequence[Dim]) -> list[Dim]:
        return broadcast_shapes(*shapes)

    def broadcast(self, *tensors: Tensor) -> list[Tensor]:
        shape = self.broadcast_shape(*(x.shape for x in tensors))
        return [self.expand(x, shape) for x in tensors]

    def slice(self, x: Tensor, dim: int, start: Dim | None = None, end: Dim | None = None, step: Dim = 1) -> Tensor:
        """`x[start:end:step]` along `dim`, with Python's clamping and a positive step."""
        dim = axis(dim, x.rank)
        size = x.shape[dim]
        start = 0 if start is None else start
        end = _END if end is None else end
        first, last = self._clamp_index(start, size), self._clamp_index(end, size)
        length = (self.sizes.max(last - first, 0) + step - 1) // step
        if same(length, size) and same(step, 1):
            return x
        steps = [] if same(step, 1) else [[step]]
        return self.op.Slice(x, [start], [end], [dim], *steps, out=_resized(x, dim, length))

    def narrow(self, x: Tensor, dim: int, start: Dim, length: Dim) -> Tensor:
        """A slice that the caller knows to lie within `x`, so its length stays exact. `start` is not negative."""
        dim = axis(dim, x.rank)
        if same(length, x.shape[dim]):
            return x
        return self.op.Slice(x, [start], [start + length], [dim], out=_resized(x, dim, length))

    def select(self, x: Tensor, dim: int, index: Dim) -> Tensor:
        return self.take(x, dim, self.tensor(index, torch.int64))

    def flip(self, x: Tensor, *dims: int) -> Tensor:
        flipped = [dim for dim in axes(dims, x.rank) if not same(x.shape[dim], 1)]
        if not flipped or x.is_empty:
            return x
        back = [-1] * len(flipped)
        return self.op.Slice(x, back, [-_END] * len(flipped), flipped, back, out=Like(x.dtype, x.shape))

    def split(self, x: Tensor, dim: int, sizes: Sequence[Dim]) -> list[Tensor]:
        dim = axis(dim, x.rank)
        if len(sizes) == 1:
            return [x]
        return list(self.op.Split(x, sizes, axis=dim, out=[_resized(x, dim, size) for size in sizes]))

    def cat(self, tensors: Sequence[Tensor], dim: int) -> Tensor:
        dim = axis(dim, tensors[0].rank)
        tensors = [x for x in tensors if not same(x.shape[dim], 0)] or tensors[:1]
        if len(tensors) == 1:
            return tensors[0]
        shape = [
            min(sizes, key=lambda size: isinstance(size, Sym))
            for sizes in zip(*(x.shape for x in tensors), strict=True)
        ]
        shape[dim] = sum(x.shape[dim] for x in tensors)
        return self.op.Concat(*tensors, axis=dim, out=Like(tensors[0].dtype, shape))

    def stack(self, tensors: Sequence[Tensor], dim: int) -> Tensor:
        return self.cat([self.unsqueeze(x, dim) for x in tensors], dim)

    def pad(self, x: Tensor, widths: dict[int, tuple[Dim, Dim]], value: Scalar | Tensor = 0) -> Tensor:
        """Adds `(before, after)` elements of `value` along each dim. No width is negative."""
        before: list[Dim] = [0] * x.rank
        after: list[Dim] = [0] * x.rank
        for dim, width in widths.items():
            before[dim], after[dim] = width
        if all(same(width, 0) for width in before + after):
            return x
        shape = [size + a + b for size, a, b in zip(x.shape, before, after, strict=True)]
        return self.op.Pad(x, before + after, self.tensor(value, x.dtype), out=Like(x.dtype, shape))

    def take(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        """Whole slices along `dim`, which the shape of `index` replaces. Negative indices count from the end."""
        dim = axis(dim, x.rank)
        shape = [*x.shape[:dim], *index.shape, *x.shape[dim + 1 :]]
        return self.op.Gather(x, index, axis=dim, out=Like(x.dtype, shape))

    def gather(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        """`torch.gather`, for a rank of one or more."""
        return self.op.GatherElements(x, index, axis=axis(dim, x.rank), out=Like(x.dtype, index.shape))

    def scatter(self, x: Tensor, dim: int, index: Tensor, updates: Tensor, reduction: str | None = None) -> Tensor:
        """`updates` has the shape of `index`. `reduction` is ONNX's: "add", "mul", "max" or "min"."""
        if index.is_empty:
            return x
        return self.op.ScatterElements(x, index, updates, axis=axis(dim, x.rank), reduction=reduction)

    def positions(self, x: Tensor, dim: int) -> Tensor:
        """Each element's index along `dim`, shaped to broadcast against `x`."""
        dim = axis(dim, x.rank)
        return self.unsqueeze(self.arange(x.shape[dim]), *(i for i in range(x.rank) if i != dim))

    def pack(self, z: Tensor) -> Tensor:
        """A complex tensor as it crosses the graph's boundary: real, with a last axis of two."""
        if z.packed is not None:
            return z.packed
        return self.stack([z.real, z.imag], -1)

    def unpack(self, packed: Tensor) -> Tensor:
        if packed.rank == 0 or packed.shape[-1] != 2:
            raise UnsupportedError("a complex view needs a last axis of two")
        z = self.complex(self.select(packed, -1, 0), self.select(packed, -1, 1))
        z.packed = packed
        return z

    def _clamp_index(self, index: Dim, size: Dim) -> Dim:
        low, high = bounds(index)
        if low >= _END // 2 or high <= -_END // 2:
            return size if low > 0 else 0
        if low >= 0:
            return self.sizes.min(index, size)
        if high < 0:
            return self.sizes.max(index + size, 0)
        # Only the run can tell from which end it counts.
        is_negative = self.sizes.min(self.sizes.max(-index, 0), 1)
        return self.sizes.min(self.sizes.max(index + size * is_negative, 0), size)


def _resized(x: Tensor, dim: int, size: Dim) -> Like:
    return Like(x.dtype, [*x.shape[:dim], size, *x.shape[dim + 1 :]])
