"""Dropout of elements and of whole channels. In eval mode each is the identity, and adds no node."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Dim, Scalar, Tensor, aten, lowers, opmath, same
from atenforge.ops.random.source import uniform

# SELU's limit towards -inf, which alpha dropout puts in place of a dropped value.
_SATURATION = -1.7580993408473766


def _kept(g: Builder, shape: Sequence[Dim], p: float) -> Tensor:
    return uniform(g, shape, torch.float32) >= p


def _channels(x: Tensor) -> list[Dim]:
    return [*x.shape[:2], *[1] * (x.rank - 2)]


def _zeroed(x: Tensor, kept: Tensor, p: float) -> Tensor:
    """A product, as in PyTorch, so that a dropped NaN stays."""
    wide = opmath(x.dtype)
    return (x.to(wide) * (kept.to(wide) * (0 if same(p, 1) else 1 / (1 - p)))).to(x.dtype)


def _saturated(x: Tensor, kept: Tensor, p: float) -> Tensor:
    """Rescaled to keep a mean of 0 and a variance of 1 (Klambauer et al. 2017)."""
    if same(p, 1):
        return x * 0
    wide = opmath(x.dtype)
    scale = ((1 - p) * (1 + p * _SATURATION**2)) ** -0.5
    mixed = x.to(wide) * kept.to(wide) + (~kept).to(wide) * _SATURATION
    return ((mixed - p * _SATURATION) * scale).to(x.dtype)


def _is_idle(p: float, train: bool) -> bool:
    return not train or same(p, 0)


@lowers(aten.dropout.default)
def dropout(g: Builder, x: Tensor, p: float, train: bool) -> Tensor:
    return x if _is_idle(p, train) else _zeroed(x, _kept(g, x.shape, p), p)


@lowers(aten.feature_dropout.default)
def feature_dropout(g: Builder, x: Tensor, p: float, train: bool) -> Tensor:
    return x if _is_idle(p, train) else _zeroed(x, _kept(g, _channels(x), p), p)


@lowers(aten.alpha_dropout.default)
def alpha_dropout(g: Builder, x: Tensor, p: float, train: bool) -> Tensor:
    return x if _is_idle(p, train) else _saturated(x, _kept(g, x.shape, p), p)


@lowers(aten.feature_alpha_dropout.default)
def feature_alpha_dropout(g: Builder, x: Tensor, p: float, train: bool) -> Tensor:
    return x if _is_idle(p, train) else _saturated(x, _kept(g, _channels(x), p), p)


@lowers(aten.native_dropout.default)
def dropout_with_mask(g: Builder, x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if _is_idle(p, train is not False):
        return x, g.full(x.shape, True, torch.bool)
    kept = _kept(g, x.shape, p)
    return _zeroed(x, kept, p), kept


@lowers(aten.native_dropout_backward.default)
def dropout_backward(g: Builder, gradient: Tensor, mask: Tensor, scale: Scalar) -> Tensor:
    dtype = torch.promote_types(gradient.dtype, mask.dtype)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return (gradient.to(opmath(dtype)) * mask.to(opmath(dtype)) * scale).to(dtype)
