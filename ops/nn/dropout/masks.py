"""Dropout, which is the identity in eval mode."""

from __future__ import annotations

from atenforge.ops import Builder, Tensor, UnsupportedError, aten, lowers, same


@lowers(aten.dropout.default, aten.feature_dropout.default)
def dropout(g: Builder, x: Tensor, p: float, train: bool) -> Tensor:
    if train and not same(p, 0):
        raise UnsupportedError("dropout in training mode is not supported: call model.eval()")
    return x
