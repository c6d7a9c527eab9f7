"""What the special functions share: wide arithmetic, long series, and a way to list cases."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import torch

from atenforge.ops import Builder, Tensor
from atenforge.ops.elementwise import numerics

Function = TypeVar("Function", bound=Callable[..., Tensor])

_LONGEST_UNROLLED = 9


def precisely(body: Function) -> Function:
    """Runs `body` on its tensors in the most precise float, and rounds the result to their dtype."""

    @functools.wraps(body)
    def widened(g: Builder, *args: Any) -> Tensor:
        dtype = next(x.dtype for x in args if isinstance(x, Tensor))
        return body(g, *(x.to(g.precise(dtype)) if isinstance(x, Tensor) else x for x in args)).to(dtype)

    return cast(Function, widened)


def is_single(x: Tensor) -> bool:
    """Whether the arithmetic is float32's, where series are shorter and give way to each other elsewhere."""
    return x.dtype == torch.float32


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """c[0] + c[1] x + c[2] x^2 + ... A long one is a loop, which keeps the graph small and quick to load."""
    if len(coefficients) <= _LONGEST_UNROLLED:
        return numerics.polynomial(x, coefficients)
    g = x.g
    table = g.tensor(coefficients[-2::-1], x.dtype)
    start = g.full(x.shape, coefficients[-1], x.dtype)
    return g.loop(lambda i, total: [total * x + g.select(table, 0, i)], [start], count=len(coefficients) - 1)[0]


def piecewise(g: Builder, *cases: tuple[Tensor, Tensor | float], otherwise: Tensor) -> Tensor:
    """The value of the first case whose condition holds."""
    for condition, value in reversed(cases):
        otherwise = g.where(condition, value, otherwise)
    return otherwise
