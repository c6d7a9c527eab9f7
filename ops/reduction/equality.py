"""Comparisons of whole tensors, which give a Python bool."""

from __future__ import annotations

import torch

from atenforge.ops import NO_OPMATH, Builder, Scalar, Tensor, aten, known, lowers, same_shape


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
    close = a == b
    if equal_nan:
        close |= g.isnan(a) & g.isnan(b)
    if a.is_integral:
        a, b = a.to(torch.get_default_dtype()), b.to(torch.get_default_dtype())
    error = abs(a - b)
    return g.item(g.all(close | (g.isfinite(error) & (error <= atol + abs(b * rtol)))))
