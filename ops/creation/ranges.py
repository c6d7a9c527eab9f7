"""Arithmetic and geometric progressions."""

from __future__ import annotations

import math

import torch

from atenforge.ops import (
    Builder,
    Dim,
    Number,
    Scalar,
    Sym,
    Tensor,
    UnsupportedError,
    aten,
    is_integral,
    known,
    lowers,
    opmath,
    result_type,
    same,
)
from atenforge.ops.core import torch_behaviour


@lowers(aten.arange.default)
def arange_to(g: Builder, end: Scalar, dtype: torch.dtype | None) -> Tensor:
    return arange(g, 0, end, dtype=dtype)


@lowers(aten._dim_arange.default)
def dim_arange(g: Builder, x: Tensor, dim: int) -> Tensor:
    return g.arange(x.shape[dim])


@lowers(aten.arange.start, aten.arange.start_step)
def arange(g: Builder, start: Scalar, end: Scalar, step: Scalar = 1, *, dtype: torch.dtype | None) -> Tensor:
    dtype = dtype or result_type(0, start, end, step)
    if isinstance(start, int | Sym) and isinstance(end, int | Sym) and isinstance(step, int | Sym):
        count = (end - start + step - 1) // step if known(step > 0) else -((start - end) // step)
        return (g.arange(count) * step + start).to(dtype)
    if dtype == torch.int64 and torch_behaviour.truncates_arange_bounds():
        return arange(g, *(g.size_from(g.tensor(x)) for x in (start, end, step)), dtype=dtype)
    count = _ceil(g, (end - start) / step)  # type: ignore[arg-type]
    return _progression(g, start, step, count, dtype)


@lowers(aten.range.step)
def inclusive_range(g: Builder, start: Scalar, end: Scalar, step: Scalar, dtype: torch.dtype | None) -> Tensor:
    dtype = dtype or torch.get_default_dtype()
    first, last, stride = (
        g.tensor(x, torch.int64 if is_integral(dtype) else torch.float64) for x in (start, end, step)
    )
    return _progression(g, start, step, g.size_from(g.op.Div(last - first, stride) + 1, low=0), dtype)


def _progression(g: Builder, start: Scalar, step: Scalar, count: Dim, dtype: torch.dtype) -> Tensor:
    """For a result of integers, PyTorch truncates the start and the step rather than each element."""
    # A range that heads for zero cancels on the way, and would leave float32's error in the start bare.
    grows = same(start, 0) or (isinstance(start, int | float) and isinstance(step, int | float) and start * step > 0)
    exact = torch.int64 if is_integral(dtype) else g.precise(dtype).to_real() if grows else torch.float64
    return (g.arange(count, exact) * g.tensor(step, exact) + g.tensor(start, exact)).to(dtype)


def _ceil(g: Builder, value: float | Number) -> Dim:
    return g.size_from(g.op.Ceil(value.value)) if isinstance(value, Number) else math.ceil(value)


@lowers(aten.linspace.default, aten.linspace.Tensor_Tensor, aten.linspace.Tensor_Scalar, aten.linspace.Scalar_Tensor)
def linspace(g: Builder, start: Scalar | Tensor, end: Scalar | Tensor, steps: Dim, dtype: torch.dtype | None) -> Tensor:
    dtype = dtype or _spaced_dtype(start, end)
    compute = torch.float64 if is_integral(dtype) else dtype
    compute = compute if torch_behaviour.rounds_each_linspace_step() else opmath(compute)
    return _evenly_spaced(g, g.tensor(start, dtype).to(compute), g.tensor(end, dtype).to(compute), steps).to(dtype)


@lowers(aten.logspace.default, aten.logspace.Tensor_Tensor, aten.logspace.Tensor_Scalar, aten.logspace.Scalar_Tensor)
def logspace(
    g: Builder, start: Scalar | Tensor, end: Scalar | Tensor, steps: Dim, base: float, dtype: torch.dtype | None
) -> Tensor:
    dtype = dtype or _spaced_dtype(start, end)
    compute = torch.complex128 if dtype.is_complex else torch.float64
    # The ends are rounded to the result's dtype first, unless there is only the one.
    first, last = (g.tensor(x, compute if same(steps, 1) else dtype).to(compute) for x in (start, end))
    exponents = _evenly_spaced(g, first, last, steps)
    if not dtype.is_complex:
        return (base**exponents).to(dtype)
    if base <= 0:
        raise UnsupportedError("a complex logspace needs a positive base")
    modulus, angle = base**exponents.real, exponents.imag * math.log(base)
    return g.complex(modulus * g.op.Cos(angle), modulus * g.op.Sin(angle)).to(dtype)


def _spaced_dtype(*ends: Scalar | Tensor) -> torch.dtype:
    """The ends count as Python scalars, even if they are tensors."""
    return result_type(1j if result_type(*ends).is_complex else 1.0)


def _evenly_spaced(g: Builder, start: Tensor, end: Tensor, steps: Dim) -> Tensor:
    """Each half counts from its own end, so that both ends are exact."""
    if same(steps, 1):
        return g.unsqueeze(start, 0)
    dtype, real = start.dtype, start.real.dtype

    def rounded(x: Tensor, to: torch.dtype = dtype) -> Tensor:
        """Every intermediate is rounded, even in half precision."""
        return x.to(to).to(opmath(to))

    start, end = rounded(start), rounded(end)
    step = rounded(rounded(end - start) / rounded(g.tensor(g.sizes.max(steps - 1, 1)), real))
    half = g.sizes.max(steps // 2, g.sizes.min(steps, 1))
    rising = start + rounded(step * rounded(g.arange(half), real))
    falling = end - rounded(step * rounded(steps - half - 1 - g.arange(steps - half), real))
    return g.cat([rising, falling], 0).to(dtype)
