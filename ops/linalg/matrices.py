"""What the algorithms share. A matrix is the last two dims of a tensor, and a vector keeps a dim of size one.

Each algorithm is a `Loop` whose step updates whole matrices, so the graph does not grow with them. They compute in
float64, which leaves a float32 result with the error of its last rounding. On a device without it they compute in
float32, as PyTorch does. But those that iterate until they converge leave such a device anyway, and take the widest.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch

from atenforge.ops import Builder, Dim, Like, Tensor, same
from atenforge.ops.shape import diagonals

MATRIX = (-2, -1)


def wide(x: Tensor) -> Tensor:
    return x.to(x.g.precise(x.dtype))


def widest(x: Tensor) -> Tensor:
    return x.to(x.g.widest(x.dtype))


def epsilon(x: Tensor) -> float:
    return torch.finfo(x.dtype).eps


def rounded(x: Tensor, like: Tensor) -> Tensor:
    """`x` in the precision of `like`. It stays real or complex."""
    real = like.dtype.to_real()
    return x.to(real.to_complex() if x.is_complex else real)


def cancellation_level(a: Tensor) -> float:
    """A pivot this much smaller than the terms that it is the sum of is the rounding error of an exact zero.

    A narrower dtype can't tell such a pivot from one a thousand times larger, which leaves room for a safe margin.
    Float32 arithmetic has no digit to spare, so there only a zero is one, as in PyTorch.
    """
    working = a.g.precise(a.dtype)
    if working.to_real() == torch.float32:
        return 0
    return torch.finfo(working).eps * (1 if a.dtype == working else 1024)


def repeat(g: Builder, count: Dim, step: Callable[..., Sequence[Tensor]], *state: Tensor) -> list[Tensor]:
    """`state = step(k, *state)` for each k below `count`."""
    if same(count, 0) or all(x.is_empty for x in state):
        return list(state)
    return g.loop(step, state, count=count)


def row(a: Tensor, k: Dim) -> Tensor:
    return a.g.take(a, -2, a.g.vector([k]))


def column(a: Tensor, k: Dim) -> Tensor:
    return a.g.take(a, -1, a.g.vector([k]))


def grid(a: Tensor) -> tuple[Tensor, Tensor]:
    """Each element's row and column."""
    return a.g.unsqueeze(a.g.arange(a.shape[-2]), 1), a.g.arange(a.shape[-1])


def corner(a: Tensor, height: Dim, width: Dim) -> Tensor:
    return a.g.narrow(a.g.narrow(a, -2, 0, height), -1, 0, width)


def adjoint(a: Tensor) -> Tensor:
    return a.g.transpose(a).conj()


def diagonal(a: Tensor) -> Tensor:
    return diagonals.diagonal(a.g, a, 0, -2, -1)


def identity(like: Tensor, height: Dim, width: Dim) -> Tensor:
    """One for each matrix of `like`, in its dtype."""
    g = like.g
    ones = g.unsqueeze(g.arange(height), 1) == g.arange(width)
    return g.expand(ones.to(like.dtype), [*like.shape[:-2], height, width])


def lower_triangle(a: Tensor) -> Tensor:
    i, j = grid(a)
    return a.g.where(i < j, 0, a)


def upper_triangle(a: Tensor) -> Tensor:
    i, j = grid(a)
    return a.g.where(i > j, 0, a)


def hermitian_from_lower(a: Tensor) -> Tensor:
    i, j = grid(a)
    return a.g.where(i > j, a, a.g.where(i < j, adjoint(a), a.real.to(a.dtype)))


def take_rows(a: Tensor, order: Tensor) -> Tensor:
    """Row i of each result is row `order[..., i]` of its matrix."""
    g = a.g
    if a.is_empty:
        return a
    if a.rank == 2:
        return g.take(a, 0, order)
    # Gather copies whole rows, several times as fast as GatherElements picks their elements.
    *batch, height, _ = a.shape
    starts = g.reshape(g.arange(math.prod(batch)) * height, [*batch, 1])
    return g.take(g.flatten(a, 0, -2), 0, g.expand(starts + order, a.shape[:-1]))


def ranked(values: Tensor, *, descending: bool) -> tuple[Tensor, Tensor]:
    """The values in order along the last dim, and where each was."""
    if values.is_empty:  # ONNX wants at least one value taken.
        return values, values.g.full(values.shape, 0, torch.int64)
    out = [Like(values.dtype, values.shape), Like(torch.int64, values.shape)]
    values, order = values.g.op.TopK(values, [values.shape[-1]], axis=-1, largest=descending, out=out)
    return values, order


def exchange(positions: Tensor, p: Tensor | Dim, q: Tensor | Dim) -> Tensor:
    """`positions`, with p and q in each other's places."""
    g = positions.g
    return g.where(positions == p, q, g.where(positions == q, p, positions))


def batched_with(b: Tensor, a: Tensor) -> Tensor:
    """`b`, with the batch dims that it and `a` broadcast to."""
    return b.g.expand(b, [*b.g.broadcast_shape(b.shape[:-2], a.shape[:-2]), *b.shape[-2:]])


def taxicab(x: Tensor) -> Tensor:
    """|re| + |im|, by which LAPACK chooses pivots."""
    return abs(x.real) + abs(x.imag) if x.is_complex else abs(x)


def squared(x: Tensor) -> Tensor:
    """|x|²."""
    return x.real * x.real + x.imag * x.imag if x.is_complex else x * x


def phase(x: Tensor) -> Tensor:
    """x / |x|, and 1 for 0."""
    return x.g.where(x == 0, 1, x / abs(x))


def largest(x: Tensor, *dims: int) -> Tensor:
    """The maximum of magnitudes, which is 0 if there are none. The dims are kept."""
    return x.g.maximum(x.g.amax(x, dims, keepdim=True), 0)


def binary_scale(x: Tensor, *dims: int) -> Tensor:
    """A power of two near the largest magnitude. Dividing by it is exact, and keeps squares within range."""
    g = x.g
    exponent = g.op.Floor(g.log(g.reduce("ReduceMax", taxicab(x), dims, keepdim=True)) / math.log(2))
    least = round(math.log2(torch.finfo(x.dtype).tiny))
    # Division flushes to zero on a GPU if the divisor's reciprocal is subnormal.
    greatest = 1 - least if exponent.dtype == torch.float64 else -least
    return 2.0 ** g.where(exponent > least, g.minimum(exponent, greatest), least)


def length(x: Tensor, dim: int) -> Tensor:
    """The Euclidean norm, safe from overflow and underflow. The dim is kept."""
    scale = binary_scale(x, dim)
    return x.g.sqrt(x.g.sum(squared(x / scale), dim, keepdim=True)) * scale


def first_failure(failed: Tensor) -> Tensor:
    """LAPACK's `info`: where the first True is along the last dim, counting from 1, or else 0."""
    g = failed.g
    sound = g.sum((g.cumsum(failed.to(torch.int32), -1) == 0).to(torch.int32), -1)
    return g.where(sound == failed.shape[-1], 0, sound + 1)


def nan_where(failed: Tensor, x: Tensor) -> Tensor:
    """`x`, with nothing but NaN for each matrix that has failed. A graph can't raise for them as PyTorch does."""
    g = x.g
    failed = g.unsqueeze(failed, *range(failed.rank, x.rank))
    return g.where(failed, complex(math.nan, math.nan) if x.is_complex else math.nan, x)


def absent(g: Builder, dtype: torch.dtype) -> Tensor:
    """What PyTorch returns for an output that was not asked for."""
    return g.constant(torch.empty(0, dtype=dtype, device="cpu"))
