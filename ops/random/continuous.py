"""Distributions over the real numbers."""

from __future__ import annotations

import math

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Scalar, Tensor, aten, lowers, opmath, same
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.random import source
from atenforge.ops.random.parameters import require_positive


@lowers(aten.rand.default, aten.rand.generator)
def rand(g: Builder, shape: list[Dim], dtype: torch.dtype | None) -> Tensor:
    return source.uniform(g, shape, dtype or torch.get_default_dtype())


@lowers(aten.rand_like.default, "aten::rand_like.generator")
def rand_like(g: Builder, x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return source.uniform(g, x.shape, dtype or x.dtype)


@lowers(aten.uniform.default)
def uniform(g: Builder, x: Tensor, low: Scalar, high: Scalar) -> Tensor:
    reject_if(below(high, low), "a range that ends before it starts")
    if x.parts:
        return g.complex(*(uniform(g, part, low, high) for part in x.parts))
    wide = opmath(x.dtype)
    start, end = (g.tensor(bound, x.dtype).to(wide) for bound in (low, high))
    draw = (source.uniform(g, x.shape, wide) * (end - start) + start).to(x.dtype).to(wide)
    # What rounds up to the excluded end goes to the start, which rounding gave only half its share.
    return g.where(draw >= end, start, draw).to(x.dtype)


@lowers(aten.randn.default, aten.randn.generator)
def randn(g: Builder, shape: list[Dim], dtype: torch.dtype | None) -> Tensor:
    return source.standard_normal(g, shape, dtype or torch.get_default_dtype())


@lowers(aten.randn_like.default, "aten::randn_like.generator")
def randn_like(g: Builder, x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return source.standard_normal(g, x.shape, dtype or x.dtype)


@lowers(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor, promotion=PROMOTE)
def normal(g: Builder, mean: Tensor, std: Tensor) -> Tensor:
    return source.standard_normal(g, g.broadcast_shape(mean.shape, std.shape), mean.dtype) * std + mean


@lowers(aten.normal.float_float)
def normal_of_shape(g: Builder, mean: Scalar, std: Scalar, shape: list[Dim], dtype: torch.dtype | None) -> Tensor:
    reject_if(below(std, 0), "a negative `std`")
    dtype = dtype or torch.get_default_dtype()
    draw = source.standard_normal(g, shape, opmath(dtype))
    draw = draw if same(std, 1) else draw * std
    # PyTorch gives both parts of a complex number the mean.
    return (g.complex(draw.real + mean, draw.imag + mean) if draw.is_complex else draw + mean).to(dtype)


@lowers(aten.normal_functional.default)
def normal_like(g: Builder, x: Tensor, mean: Scalar, std: Scalar) -> Tensor:
    return normal_of_shape(g, mean, std, list(x.shape), x.dtype)


@lowers(aten.log_normal.default)
def log_normal(g: Builder, x: Tensor, mean: Scalar, std: Scalar) -> Tensor:
    require_positive(std, "std")
    return g.exp(normal_of_shape(g, mean, std, list(x.shape), opmath(x.dtype))).to(x.dtype)


@lowers(aten.exponential.default)
def exponential(g: Builder, x: Tensor, rate: Scalar) -> Tensor:
    require_positive(rate, "lambd")
    return (source.standard_exponential(g, x.shape) / rate).to(x.dtype)


@lowers(aten.cauchy.default)
def cauchy(g: Builder, x: Tensor, median: Scalar, sigma: Scalar) -> Tensor:
    require_positive(sigma, "sigma")
    angle = source.open_uniform(g, x.shape) * math.pi
    return (g.op.Sin(angle - math.pi / 2) / g.op.Sin(angle) * sigma + median).to(x.dtype)
