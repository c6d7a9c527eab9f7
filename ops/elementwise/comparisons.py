"""Comparisons, and the tests that classify a number."""

from __future__ import annotations

import math

import torch

from atenforge.ops import NO_OPMATH, Builder, Tensor, aten, lowers, opmath, same
from atenforge.ops.core.arguments import below, reject_if


@lowers(aten.eq.Tensor, aten.eq.Scalar, promotion=NO_OPMATH)
def eq(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x == y


@lowers(aten.ne.Tensor, aten.ne.Scalar, promotion=NO_OPMATH)
def ne(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x != y


@lowers(aten.lt.Tensor, aten.lt.Scalar, promotion=NO_OPMATH)
def lt(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x < y


@lowers(aten.le.Tensor, aten.le.Scalar, promotion=NO_OPMATH)
def le(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x <= y


@lowers(aten.gt.Tensor, aten.gt.Scalar, promotion=NO_OPMATH)
def gt(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x > y


@lowers(aten.ge.Tensor, aten.ge.Scalar, promotion=NO_OPMATH)
def ge(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x >= y


@lowers(aten.isnan.default)
def isnan(g: Builder, x: Tensor) -> Tensor:
    return g.isnan(x)


@lowers(aten.isinf.default)
def isinf(g: Builder, x: Tensor) -> Tensor:
    return g.isinf(x)


@lowers(aten.isfinite.default)
def isfinite(g: Builder, x: Tensor) -> Tensor:
    return g.isfinite(x)


@lowers(aten.isposinf.default)
def isposinf(g: Builder, x: Tensor) -> Tensor:
    return g.full(x.shape, False, torch.bool) if x.is_integral else x == math.inf


@lowers(aten.isneginf.default)
def isneginf(g: Builder, x: Tensor) -> Tensor:
    return g.full(x.shape, False, torch.bool) if x.is_integral else x == -math.inf


@lowers(aten.isreal.default)
def isreal(g: Builder, x: Tensor) -> Tensor:
    return x.imag == 0 if x.is_complex else g.full(x.shape, True, torch.bool)


@lowers(aten.isclose.default)
def isclose(
    g: Builder, x: Tensor, y: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    reject_if(below(rtol, 0) or below(atol, 0), "a negative tolerance")
    reject_if(x.dtype != y.dtype, "a test for closeness between two dtypes")
    equal = (x == y) | (g.isnan(x) & g.isnan(y)) if equal_nan else x == y
    if same(rtol, 0) and same(atol, 0):
        return equal
    if x.is_integral:
        x, y = x.to(torch.get_default_dtype()), y.to(torch.get_default_dtype())
    error = abs(x - y)
    allowed = abs((y.to(opmath(y.dtype)) * rtol).to(y.dtype)) + atol
    return equal | (g.isfinite(error) & (error <= allowed))
