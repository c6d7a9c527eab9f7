"""Sizes, for definitions that also get the wrappers of `torch.func`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.values.scalars import as_scalar
from atenforge.ops import known


def shape_of(x: torch.Tensor) -> list[Any]:
    return [*map(as_scalar, x.shape)]


def is_static(*tensors: torch.Tensor) -> bool:
    """With the axes that `vmap` hides."""
    return all(type(size) is int for x in tensors for size in shape_of(internals.unwrapped(x)))


def is_same_shape(a: Sequence[Any], b: Sequence[Any]) -> bool:
    """For certain."""
    return len(a) == len(b) and all(known(x == y) for x, y in zip(a, b, strict=True))


def common_shape(*shapes: Sequence[Any]) -> list[Any]:
    rank = max(map(len, shapes))
    padded = ([1] * (rank - len(shape)) + list(shape) for shape in shapes)
    return [functools.reduce(_common_size, sizes) for sizes in zip(*padded, strict=True)]


def _common_size(a: Any, b: Any) -> Any:
    if known(a == 1) or known(b == 1):
        return b if known(a == 1) else a
    if type(a) is int or type(b) is int:
        return a if type(a) is int else b
    return a.trace.size(a.trace.g.sizes.broadcast(a.value, b.value))


def broadcast(*tensors: torch.Tensor) -> list[torch.Tensor]:
    shape = common_shape(*map(shape_of, tensors))
    return [x if is_same_shape(shape_of(x), shape) else x.expand(shape) for x in tensors]
