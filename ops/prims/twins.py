"""The prims that are an ATen op under another name, or with one argument fixed."""

from __future__ import annotations

import functools
from typing import Any

import torch

from atenforge.ops import Builder, Dim, Tensor, lowers
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.elementwise import arithmetic, rounding
from atenforge.ops.fft import transforms
from atenforge.ops.linalg import spectra

prims = torch.ops.prims

_ALIKE = """abs acos acosh asin asinh atan atan2 atanh bitwise_not ceil conj_physical cos cosh digamma erf erfc exp exp2
    expm1 floor fmax fmin gcd hypot igamma igammac imag isfinite lgamma log log10 log1p log2 maximum minimum neg
    nextafter real reciprocal round rsqrt sign signbit sin sinh sqrt tan tanh trunc as_strided as_strided_scatter cat
    clone item reshape resize scalar_tensor full full_like"""
_TENSOR_OVERLOADS = "add bitwise_and bitwise_or bitwise_xor eq fmod frexp ge gt le lt mul ne remainder sub"

# By the prim's name.
ATEN_TWINS = {
    **{name: name for name in _ALIKE.split()},
    **{name: f"{name}.Tensor" for name in _TENSOR_OVERLOADS.split()},
    **{name: f"special_{name}" for name in "bessel_j0 bessel_j1 erfcx ndtri spherical_bessel_j0 zeta".split()},
    **{f"bessel_{name}": f"special_{name}" for name in ("i0e", "i1", "i1e")},
    "bessel_i0": "i0",
    "conj": "_conj",
    "convert_element_type": "to.dtype",
    "copy_to": "copy",
    "device_put": "clone",
    "erf_inv": "erfinv",
    "fill": "fill.Scalar",
    "pow": "pow.Tensor_Tensor",
    "rev": "flip",
    "shift_left": "bitwise_left_shift.Tensor",
    "shift_right_arithmetic": "bitwise_right_shift.Tensor",
    "squeeze": "squeeze.dims",
    "transpose": "permute",
    "view_of": "alias",
    "view_of_dtype": "view.dtype",
    "where": "where.self",
}


def _as_twin(twin: str, g: Builder, *args: Any, **kwargs: Any) -> Any:
    return lowering_of(f"aten::{twin}")(g, *args, **kwargs)


for _prim, _twin in ATEN_TWINS.items():
    lowers(f"prims::{_prim}")(functools.wraps(_as_twin)(functools.partial(_as_twin, _twin)))


@lowers(prims.div.default)
def div(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return rounding.div_with_mode(g, x, y, "trunc") if g.tensor(x).is_integral else arithmetic.div(g, x, y)


@lowers(prims.cbrt.default)
def cbrt(g: Builder, x: Tensor) -> Tensor:
    wide = x.to(torch.float64)
    return (g.op.Sign(wide) * abs(wide) ** (1 / 3)).to(x.dtype)


@lowers(prims.fft_r2c.default)
def fft_r2c(g: Builder, x: Tensor, *, dim: list[int], onesided: bool) -> Tensor:
    return transforms.real_to_complex(g, x, dim, 0, onesided)


@lowers(prims.fft_c2c.default)
def fft_c2c(g: Builder, x: Tensor, *, dim: list[int], forward: bool) -> Tensor:
    return transforms.complex_to_complex(g, x, dim, 0, forward)


@lowers(prims.fft_c2r.default)
def fft_c2r(g: Builder, x: Tensor, *, dim: list[int], last_dim_size: Dim) -> Tensor:
    return transforms.complex_to_real(g, x, dim, 0, last_dim_size)


@lowers(prims.svd.default)
def svd(g: Builder, x: Tensor, *, full_matrices: bool) -> Any:
    return spectra.svd(g, x, full_matrices)
