"""Kernels that older versions of ONNX Runtime get wrong for some values."""

from __future__ import annotations

import math
from typing import Any

import torch

from atenforge.ops import FLOATS, Builder, Like, Tensor, expands, opmath

_IN_FLOAT32 = (torch.float16, torch.bfloat16, torch.float32)


@expands("Sqrt", _IN_FLOAT32, repair=True, fixed_in=(1, 21))
def sqrt_in_float64(g: Builder, x: Tensor) -> Tensor:
    """It gives NaN for infinity, and 0 for subnormal numbers."""
    return g.op.Sqrt(x.to(torch.float64)).to(x.dtype)


@expands("Exp", [torch.float64], repair=True, fixed_in=(1, 21))
def exp_down_to_zero(g: Builder, x: Tensor) -> Tensor:
    """It stops at the smallest normal number, which the square of exp(x / 2) gets past."""
    low = x < math.log(torch.finfo(x.dtype).tiny)
    root = g.op.Exp(g.where(low, x / 2, x))
    return g.where(low, root * root, root)


@expands("Erf", _IN_FLOAT32, repair=True, fixed_in=(1, 27))
def erf_of_nan(g: Builder, x: Tensor) -> Tensor:
    return g.where(g.isnan(x), x, g.op.Erf(x))


@expands("PRelu", _IN_FLOAT32, repair=True, fixed_in=(1, 27))
def prelu_by_choice(g: Builder, x: Tensor, slopes: Tensor) -> Tensor:
    """It multiplies the unused side by 0, which makes NaN of infinity."""
    return g.where(x > 0, x, x * slopes)


@expands("LayerNormalization", _IN_FLOAT32, repair=True, fixed_in=(1, 27))
def centred_layer_norm(g: Builder, x: Tensor, *parameters: Tensor, axis: int, **attributes: Any) -> Tensor:
    """It takes the variance as E[x^2] - E[x]^2, which cancels unless the mean is near 0."""
    wide, *widened = (tensor.to(torch.float32) for tensor in (x, *parameters))
    centred = wide - g.reduce("ReduceMean", wide, range(axis % x.rank, x.rank), keepdim=True)
    (y,) = g.append(
        "LayerNormalization", [centred, *widened], {"axis": axis, **attributes}, [Like(wide.dtype, x.shape)]
    )
    return y.to(x.dtype)


@expands("Log", FLOATS, repair=True, fixed_in=(1, 21))
def log_of_subnormals(g: Builder, x: Tensor) -> Tensor:
    """It takes them for the smallest normal number."""
    wide = x.to(opmath(x.dtype))
    low = wide < torch.finfo(wide.dtype).tiny
    (lifted,) = g.append("Log", [g.where(low, wide * 2.0**64, wide)], {}, [Like(wide.dtype, x.shape)])
    return g.where(low, lifted - 64 * math.log(2), lifted).to(x.dtype)


@expands("Mod", [torch.int32, torch.int64], repair=True, fixed_in=(1, 32))
def mod_without_minus_one(g: Builder, a: Tensor, b: Tensor, **attributes: Any) -> Tensor:
    """The least integer over -1 traps, and ends the process. Over 1 the remainder is the same."""
    return g.op.Mod(a, g.where(b == -1, 1, b), **attributes)
