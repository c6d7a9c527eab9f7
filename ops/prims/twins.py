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

ATEN_TWINS = {
    "prims::abs": "aten::abs",
    "prims::acos": "aten::acos",
    "prims::acosh": "aten::acosh",
    "prims::add": "aten::add.Tensor",
    "prims::as_strided": "aten::as_strided",
    "prims::as_strided_scatter": "aten::as_strided_scatter",
    "prims::asin": "aten::asin",
    "prims::asinh": "aten::asinh",
    "prims::atan": "aten::atan",
    "prims::atan2": "aten::atan2",
    "prims::atanh": "aten::atanh",
    "prims::bessel_i0": "aten::i0",
    "prims::bessel_i0e": "aten::special_i0e",
    "prims::bessel_i1": "aten::special_i1",
    "prims::bessel_i1e": "aten::special_i1e",
    "prims::bessel_j0": "aten::special_bessel_j0",
    "prims::bessel_j1": "aten::special_bessel_j1",
    "prims::bitwise_and": "aten::bitwise_and.Tensor",
    "prims::bitwise_not": "aten::bitwise_not",
    "prims::bitwise_or": "aten::bitwise_or.Tensor",
    "prims::bitwise_xor": "aten::bitwise_xor.Tensor",
    "prims::cat": "aten::cat",
    "prims::ceil": "aten::ceil",
    "prims::clone": "aten::clone",
    "prims::conj": "aten::_conj",
    "prims::conj_physical": "aten::conj_physical",
    "prims::convert_element_type": "aten::to.dtype",
    "prims::copy_to": "aten::copy",
    "prims::cos": "aten::cos",
    "prims::cosh": "aten::cosh",
    "prims::device_put": "aten::clone",
    "prims::digamma": "aten::digamma",
    "prims::eq": "aten::eq.Tensor",
    "prims::erf": "aten::erf",
    "prims::erf_inv": "aten::erfinv",
    "prims::erfc": "aten::erfc",
    "prims::erfcx": "aten::special_erfcx",
    "prims::exp": "aten::exp",
    "prims::exp2": "aten::exp2",
    "prims::expm1": "aten::expm1",
    "prims::fill": "aten::fill.Scalar",
    "prims::floor": "aten::floor",
    "prims::fmax": "aten::fmax",
    "prims::fmin": "aten::fmin",
    "prims::fmod": "aten::fmod.Tensor",
    "prims::frexp": "aten::frexp.Tensor",
    "prims::full": "aten::full",
    "prims::full_like": "aten::full_like",
    "prims::gcd": "aten::gcd",
    "prims::ge": "aten::ge.Tensor",
    "prims::gt": "aten::gt.Tensor",
    "prims::hypot": "aten::hypot",
    "prims::igamma": "aten::igamma",
    "prims::igammac": "aten::igammac",
    "prims::imag": "aten::imag",
    "prims::isfinite": "aten::isfinite",
    "prims::item": "aten::item",
    "prims::le": "aten::le.Tensor",
    "prims::lgamma": "aten::lgamma",
    "prims::log": "aten::log",
    "prims::log10": "aten::log10",
    "prims::log1p": "aten::log1p",
    "prims::log2": "aten::log2",
    "prims::lt": "aten::lt.Tensor",
    "prims::maximum": "aten::maximum",
    "prims::minimum": "aten::minimum",
    "prims::mul": "aten::mul.Tensor",
    "prims::ndtri": "aten::special_ndtri",
    "prims::ne": "aten::ne.Tensor",
    "prims::neg": "aten::neg",
    "prims::nextafter": "aten::nextafter",
    "prims::pow": "aten::pow.Tensor_Tensor",
    "prims::real": "aten::real",
    "prims::reciprocal": "aten::reciprocal",
    "prims::remainder": "aten::remainder.Tensor",
    "prims::reshape": "aten::reshape",
    "prims::resize": "aten::resize",
    "prims::rev": "aten::flip",
    "prims::round": "aten::round",
    "prims::rsqrt": "aten::rsqrt",
    "prims::scalar_tensor": "aten::scalar_tensor",
    "prims::shift_left": "aten::bitwise_left_shift.Tensor",
    "prims::shift_right_arithmetic": "aten::bitwise_right_shift.Tensor",
    "prims::sign": "aten::sign",
    "prims::signbit": "aten::signbit",
    "prims::sin": "aten::sin",
    "prims::sinh": "aten::sinh",
    "prims::spherical_bessel_j0": "aten::special_spherical_bessel_j0",
    "prims::sqrt": "aten::sqrt",
    "prims::squeeze": "aten::squeeze.dims",
    "prims::sub": "aten::sub.Tensor",
    "prims::tan": "aten::tan",
    "prims::tanh": "aten::tanh",
    "prims::transpose": "aten::permute",
    "prims::trunc": "aten::trunc",
    "prims::view_of": "aten::alias",
    "prims::view_of_dtype": "aten::view.dtype",
    "prims::where": "aten::where.self",
    "prims::zeta": "aten::special_zeta",
}


def _as_twin(twin: str, g: Builder, *args: Any, **kwargs: Any) -> Any:
    return lowering_of(twin)(g, *args, **kwargs)


for _prim, _twin in ATEN_TWINS.items():
    lowers(_prim)(functools.wraps(_as_twin)(functools.partial(_as_twin, _twin)))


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
