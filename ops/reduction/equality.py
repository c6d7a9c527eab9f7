"""Comparisons of whole tensors, which give a Python bool."""

from __future__ import annotations

from atenforge.ops import NO_OPMATH, Builder, Scalar, Tensor, aten, known, lowers, same_shape
from atenforge.ops.elementwise.comparisons import isclose


@lowers(aten.equal.default, promotion=NO_OPMATH)
def equal(g: Builder, a: Tensor, b: Tensor) -> Scalar:
    if a.rank != b.rank or any(known(m != n) for m, n in zip(a.shape, b.shape, strict=True)):
        return False
    if same_shape(a.shape, b.shape):
        return g.item(g.all(a == b))
    common = g.sizes.min(a.numel, b.numel)
    left, right = (g.narrow(g.flatten(x), 0, 0, common) for x in (a, b))
    return g.item(g.all(g.vector(a.shape) == g.vector(b.shape)) & g.all(left == right))


@lowers(aten.allclose.default)
def allclose(g: Builder, a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool) -> Scalar:
    return g.item(g.all(isclose(g, a, b, rtol, atol, equal_nan)))
