"""`torch.fft`, and the three transforms that it is built on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import torch

from atenforge.ops import HALVES, Builder, Dim, Tensor, UnsupportedError, aten, axis, lowers, same
from atenforge.ops.core.arguments import below, reject_if
from atenforge.ops.fft import fourier

# One length or dim for the one-dimensional transforms, and a list for the others.
Lengths: TypeAlias = "Dim | list[Dim] | None"
Dims: TypeAlias = int | list[int] | None

# ATen's codes for what a result is divided by.
UNSCALED, BY_ROOT_N, BY_N = range(3)
_FORWARD = {None: UNSCALED, "backward": UNSCALED, "ortho": BY_ROOT_N, "forward": BY_N}
_BACKWARD = {norm: BY_N - code for norm, code in _FORWARD.items()}


@lowers(aten._fft_c2c.default)
def complex_to_complex(g: Builder, x: Tensor, dims: Sequence[int], scaling: int, forward: bool) -> Tensor:
    z = _inexact(x)
    for dim in reversed(dims):
        z = fourier.transform(g, z, dim, inverse=not forward)
    return _scaled(z if z.is_complex else g.complex(z, z.imag), [x.shape[dim] for dim in dims], scaling)


@lowers(aten._fft_r2c.default)
def real_to_complex(g: Builder, x: Tensor, dims: Sequence[int], scaling: int, onesided: bool) -> Tensor:
    z = fourier.transform(g, _inexact(x), dims[-1], onesided=onesided)
    return _scaled(complex_to_complex(g, z, dims[:-1], UNSCALED, True), [x.shape[dim] for dim in dims], scaling)


@lowers(aten._fft_c2r.default)
def complex_to_real(g: Builder, x: Tensor, dims: Sequence[int], scaling: int, length: Dim) -> Tensor:
    half = complex_to_complex(g, _resized(g, x, dims[-1], length // 2 + 1), dims[:-1], UNSCALED, False)
    signal = fourier.real_inverse(g, half, dims[-1], length)
    return _scaled(signal, [signal.shape[dim] for dim in dims], scaling)


@lowers(aten.fft_fft.default, aten.fft_fft2.default, aten.fft_fftn.default)
def fft(g: Builder, x: Tensor, lengths: Lengths, dims: Dims, norm: str | None) -> Tensor:
    return complex_to_complex(g, *_fitted(g, x, lengths, dims), _FORWARD[norm], True)


@lowers(aten.fft_ifft.default, aten.fft_ifft2.default, aten.fft_ifftn.default)
def ifft(g: Builder, x: Tensor, lengths: Lengths, dims: Dims, norm: str | None) -> Tensor:
    return complex_to_complex(g, *_fitted(g, x, lengths, dims), _BACKWARD[norm], False)


@lowers(aten.fft_rfft.default, aten.fft_rfft2.default, aten.fft_rfftn.default)
def rfft(g: Builder, x: Tensor, lengths: Lengths, dims: Dims, norm: str | None) -> Tensor:
    return real_to_complex(g, *_fitted(g, x, lengths, dims), _FORWARD[norm], True)


@lowers(aten.fft_ihfft.default, aten.fft_ihfft2.default, aten.fft_ihfftn.default)
def ihfft(g: Builder, x: Tensor, lengths: Lengths, dims: Dims, norm: str | None) -> Tensor:
    return real_to_complex(g, *_fitted(g, x, lengths, dims), _BACKWARD[norm], True).conj()


@lowers(aten.fft_irfft.default, aten.fft_irfft2.default, aten.fft_irfftn.default)
def irfft(g: Builder, x: Tensor, lengths: Lengths, dims: Dims, norm: str | None) -> Tensor:
    return _from_half_spectrum(g, x, lengths, dims, _BACKWARD[norm])


@lowers(aten.fft_hfft.default, aten.fft_hfft2.default, aten.fft_hfftn.default)
def hfft(g: Builder, x: Tensor, lengths: Lengths, dims: Dims, norm: str | None) -> Tensor:
    return _from_half_spectrum(g, x.conj(), lengths, dims, _FORWARD[norm])


@lowers(aten.fft_fftfreq.default)
def fftfreq(g: Builder, n: Dim, spacing: float, dtype: torch.dtype | None) -> Tensor:
    bins = g.arange(n)
    return _frequencies(g, g.where(bins * 2 < n, bins, bins - n), n, spacing, dtype)


@lowers(aten.fft_rfftfreq.default)
def rfftfreq(g: Builder, n: Dim, spacing: float, dtype: torch.dtype | None) -> Tensor:
    return _frequencies(g, g.arange(n // 2 + 1), n, spacing, dtype)


def _frequencies(g: Builder, bins: Tensor, n: Dim, spacing: float, dtype: torch.dtype | None) -> Tensor:
    dtype = dtype or torch.get_default_dtype()
    wide = g.precise(dtype).to_real()
    return (bins.to(wide) / g.tensor(n * spacing, wide)).to(dtype)


def _from_half_spectrum(g: Builder, x: Tensor, lengths: Lengths, dims: Dims, scaling: int) -> Tensor:
    *leading, (last, length) = _plan(x, lengths, dims)
    for dim, size in leading:
        x = _resized(g, x, dim, size)
    length = 2 * (x.shape[last] - 1) if length is None else length
    return complex_to_real(g, x, [*(dim for dim, _ in leading), last], scaling, length)


def _plan(x: Tensor, lengths: Lengths, dims: Dims) -> list[tuple[int, Dim | None]]:
    """Each dim to transform, with its length if the caller chose one."""
    chosen = lengths if lengths is None or isinstance(lengths, list) else [lengths]
    if dims is None:
        dims = list(range(0 if chosen is None else x.rank - len(chosen), x.rank))
    dims = [dims] if isinstance(dims, int) else dims
    pairs = zip(dims, [-1] * len(dims) if chosen is None else chosen, strict=True)
    plan = [(axis(dim, x.rank), None if same(length, -1) else length) for dim, length in pairs]
    reject_if(bool(plan) and x.rank == 0, "a Fourier transform along a dim of a 0-d tensor")
    reject_if(len(dict(plan)) < len(plan), "a dim that is listed twice")
    reject_if(any(length is not None and below(length, 1) for _, length in plan), "a transform of no points")
    return plan


def _fitted(g: Builder, x: Tensor, lengths: Lengths, dims: Dims) -> tuple[Tensor, list[int]]:
    plan = _plan(x, lengths, dims)
    for dim, length in plan:
        x = _resized(g, x, dim, length)
    return x, [dim for dim, _ in plan]


def _resized(g: Builder, x: Tensor, dim: int, length: Dim | None) -> Tensor:
    """Cut, or padded with zeros."""
    if length is None:
        return x
    padded = g.pad(x, {axis(dim, x.rank): (0, g.sizes.max(length - x.shape[dim], 0))})
    return g.narrow(padded, dim, 0, length)


def _inexact(x: Tensor) -> Tensor:
    if x.dtype in HALVES:
        raise UnsupportedError("Fourier transforms in half precision are not supported: cast to float32 first")
    return x.to(torch.get_default_dtype()) if x.is_integral else x


def _scaled(x: Tensor, lengths: Sequence[Dim], scaling: int) -> Tensor:
    n = math.prod(lengths)
    return x if scaling == UNSCALED else x / (n if scaling == BY_N else n**0.5)
