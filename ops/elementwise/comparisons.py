"""Comparisons, and the tests that classify a number."""

from __future__ import annotations

from atenforge.ops import NO_OPMATH, Builder, Tensor, aten, lowers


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
