"""Largest and smallest elements, their indices, and the logical reductions. NaN beats every number."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from atenforge.ops import Builder, Tensor, aten, lowers
from atenforge.ops.reduction.arguments import require_candidates


@lowers(aten.amax.default, aten.max.default)
def amax(g: Builder, x: Tensor, dims: Sequence[int] = (), keepdim: bool = False) -> Tensor:
    require_candidates(x, dims or None)
    return g.amax(x, dims or None, keepdim)


@lowers(aten.amin.default, aten.min.default)
def amin(g: Builder, x: Tensor, dims: Sequence[int] = (), keepdim: bool = False) -> Tensor:
    require_candidates(x, dims or None)
    return g.amin(x, dims or None, keepdim)


@lowers(aten.aminmax.default)
def aminmax(g: Builder, x: Tensor, *, dim: int | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    require_candidates(x, dim)
    return g.amin(x, dim, keepdim), g.amax(x, dim, keepdim)


@lowers(aten.max.dim)
def max_with_index(g: Builder, x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    require_candidates(x, dim)
    return g.amax(x, dim, keepdim), g.argmax(x, dim, keepdim)


@lowers(aten.min.dim)
def min_with_index(g: Builder, x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    require_candidates(x, dim)
    return g.amin(x, dim, keepdim), g.argmin(x, dim, keepdim)


def _index_of(find: Callable[..., Tensor], g: Builder, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    require_candidates(x, dim)
    if dim is not None:
        return find(x, dim, keepdim)
    return g.reshape(find(g.flatten(x), 0), [1] * x.rank * keepdim)


@lowers(aten.argmax.default)
def argmax(g: Builder, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    return _index_of(g.argmax, g, x, dim, keepdim)


@lowers(aten.argmin.default)
def argmin(g: Builder, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    return _index_of(g.argmin, g, x, dim, keepdim)


def _truth_dtype(x: Tensor) -> torch.dtype:
    return torch.uint8 if x.dtype == torch.uint8 else torch.bool


@lowers(aten.any.default, aten.any.dim, aten.any.dims, aten._is_any_true.default)
def any_(g: Builder, x: Tensor, dims: int | Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    return g.any(x, dims, keepdim).to(_truth_dtype(x))


@lowers(aten.all.default, aten.all.dim, aten.all.dims, aten._is_all_true.default)
def all_(g: Builder, x: Tensor, dims: int | Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    return g.all(x, dims, keepdim).to(_truth_dtype(x))
