"""Ops that pair each element of one tensor with each of another."""

from __future__ import annotations

import math

import torch

from atenforge.ops import Builder, Like, Tensor, aten, lowers


@lowers(aten.broadcast_tensors.default)
def broadcast_tensors(g: Builder, tensors: list[Tensor]) -> list[Tensor]:
    return g.broadcast(*tensors) if tensors else []


@lowers(aten.meshgrid.default, aten.meshgrid.indexing)
def meshgrid(g: Builder, tensors: list[Tensor], indexing: str = "ij") -> list[Tensor]:
    dims = list(range(len(tensors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [tensors[dim].numel for dim in dims]
    lines = (g.unsqueeze(g.flatten(x), *range(1, len(dims) - dim)) for x, dim in zip(tensors, dims, strict=True))
    return [g.expand(line, shape) for line in lines]


@lowers(aten.cartesian_prod.default)
def cartesian_prod(g: Builder, tensors: list[Tensor]) -> Tensor:
    return g.flatten(g.stack(meshgrid(g, tensors), -1), 0, -2) if len(tensors) > 1 else tensors[0]


@lowers(aten.combinations.default)
def combinations(g: Builder, x: Tensor, r: int, with_replacement: bool) -> Tensor:
    """Extends the tuples of indices one place at a time, which keeps them in lexical order."""
    if r == 0:
        return g.full([0], 0, x.dtype)
    (n,) = x.shape
    tuples = g.unsqueeze(g.arange(n), 1)
    for length in range(2, r + 1):
        follows = g.arange(n) >= g.slice(tuples, 1, -1) + int(not with_replacement)
        count = math.comb(n + (length - 1) * with_replacement, length) if isinstance(n, int) else None
        pairs = g.op.NonZero(follows, out=Like(torch.int64, [2, count]))
        tuples = g.cat([g.take(tuples, 0, g.select(pairs, 0, 0)), g.unsqueeze(g.select(pairs, 0, 1), 1)], 1)
    return g.take(x, 0, tuples)
