"""Window functions. They are computed in the most precise float, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

from atenforge.ops import Builder, Dim, Tensor, aten, lowers
from atenforge.ops.special import bessel


@lowers(
    aten.hamming_window.default,
    aten.hamming_window.periodic,
    aten.hamming_window.periodic_alpha,
    aten.hamming_window.periodic_alpha_beta,
)
def hamming(
    g: Builder, n: Dim, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *, dtype: torch.dtype | None
) -> Tensor:
    return _window(g, n, periodic, dtype, lambda t: alpha + g.op.Cos(t * math.pi) * beta)


@lowers(aten.hann_window.default, aten.hann_window.periodic)
def hann(g: Builder, n: Dim, periodic: bool = True, *, dtype: torch.dtype | None) -> Tensor:
    return hamming(g, n, periodic, 0.5, 0.5, dtype=dtype)


@lowers(aten.blackman_window.default, aten.blackman_window.periodic)
def blackman(g: Builder, n: Dim, periodic: bool = True, *, dtype: torch.dtype | None) -> Tensor:
    return _window(g, n, periodic, dtype, lambda t: 0.42 + g.op.Cos(t * math.pi) * 0.5 + g.op.Cos(t * math.tau) * 0.08)


@lowers(aten.bartlett_window.default, aten.bartlett_window.periodic)
def bartlett(g: Builder, n: Dim, periodic: bool = True, *, dtype: torch.dtype | None) -> Tensor:
    return _window(g, n, periodic, dtype, lambda t: 1 - abs(t))


@lowers(aten.kaiser_window.default, aten.kaiser_window.periodic, aten.kaiser_window.beta)
def kaiser(g: Builder, n: Dim, periodic: bool = True, beta: float = 12.0, *, dtype: torch.dtype | None) -> Tensor:
    peak = bessel.i0(g, g.tensor(beta, g.precise(dtype or torch.get_default_dtype())))
    return _window(g, n, periodic, dtype, lambda t: bessel.i0(g, g.sqrt((1 - t) * (1 + t)) * beta) / peak)


def _window(
    g: Builder, n: Dim, periodic: bool, dtype: torch.dtype | None, profile: Callable[[Tensor], Tensor]
) -> Tensor:
    """Samples `profile` from -1 to 1, which a periodic window stops one step short of. A lone sample is 1."""
    dtype = dtype or torch.get_default_dtype()
    steps = g.sizes.max(n if periodic else n - 1, 1)
    values = profile(g.arange(n, g.precise(dtype)) * 2 / steps - 1)
    return g.where(n == 1, 1, values).to(dtype)
