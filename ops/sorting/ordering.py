"""Sorting, on ONNX's TopK. It keeps equal elements in their order, but gives NaN no place; PyTorch puts NaN on top."""

from __future__ import annotations

import math

import torch

from atenforge.ops import HALVES, Builder, Dim, Like, Tensor, aten, axis, lowers, same
from atenforge.ops.core.arguments import below, reject_if


def _top(g: Builder, keys: Tensor, k: Dim, dim: int, largest: bool) -> list[Tensor]:
    shape = [*keys.shape[:dim], k, *keys.shape[dim + 1 :]]
    if same(k, 0):  # The specification asks for a positive k.
        return [g.full(shape, 0, keys.dtype), g.full(shape, 0, torch.int64)]
    return list(
        g.op.TopK(keys, [k], axis=dim, largest=largest, out=[Like(keys.dtype, shape), Like(torch.int64, shape)])
    )


def _float_order(g: Builder, x: Tensor, k: Dim, dim: int, largest: bool) -> Tensor:
    wide = torch.float32 if x.dtype in HALVES else g.precise(x.dtype)
    if wide != x.dtype:
        # A wider dtype has room for infinity among its finite numbers, which frees its own to stand for NaN.
        keys = g.where(g.isnan(x), math.inf, g.minimum(x.to(wide), torch.finfo(wide).max))
        return _top(g, keys, k, dim, largest)[1]
    nans = g.isnan(x)
    by_value = _top(g, g.where(nans, math.inf, x), x.shape[dim], dim, largest)[1]
    flags = nans.to(x.dtype) if x.dtype == torch.float32 else nans  # A device may sort nothing but floats.
    return g.gather(by_value, dim, _top(g, g.gather(flags, dim, by_value), k, dim, largest)[1])


@lowers(aten.topk.default)
def topk(g: Builder, x: Tensor, k: Dim, dim: int, largest: bool, ordered: bool = True) -> list[Tensor]:
    """The results come in order even where they need not."""
    reject_if(below(k, 0) or below(g.count(x, dim), k), "a `k` beyond the size of the dim")
    if x.rank == 0:
        return [x, g.tensor(0)]
    dim = axis(dim, x.rank)
    if x.is_empty:
        nothing = g.slice(x, dim, 0, k)
        return [nothing, nothing.to(torch.int64)]
    if x.is_integral:
        return _top(g, x, k, dim, largest)
    indices = _float_order(g, x, k, dim, largest)
    return [g.gather(x, dim, indices), indices]


@lowers(aten.sort.default, aten.sort.stable)
def sort(g: Builder, x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> list[Tensor]:
    """Always stable."""
    return topk(g, x, g.count(x, dim), dim, descending)


@lowers(aten.argsort.default, aten.argsort.stable)
def argsort(g: Builder, x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Tensor:
    return sort(g, x, dim, descending)[1]


@lowers(aten.msort.default)
def msort(g: Builder, x: Tensor) -> Tensor:
    return sort(g, x, 0)[0]
