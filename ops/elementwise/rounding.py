"""Rounding, and the divisions that round."""

from __future__ import annotations

from collections.abc import Callable

from atenforge.ops import (
    PROMOTE,
    Builder,
    Scalar,
    Tensor,
    UnsupportedError,
    aten,
    is_integral,
    lowers,
    opmath,
    result_type,
    same,
)
from atenforge.ops.elementwise.arithmetic import div


@lowers(aten.floor.default)
def floor(g: Builder, x: Tensor) -> Tensor:
    return x if x.is_integral else g.op.Floor(x)


@lowers(aten.ceil.default)
def ceil(g: Builder, x: Tensor) -> Tensor:
    return x if x.is_integral else g.op.Ceil(x)


@lowers(aten.trunc.default)
def trunc(g: Builder, x: Tensor) -> Tensor:
    return x if x.is_integral else g.where(x > 0, floor(g, x), ceil(g, x))


@lowers(aten.round.default, aten.round.decimals, promotion=PROMOTE)
def round_(g: Builder, x: Tensor, decimals: int = 0) -> Tensor:
    if x.is_integral:
        return x
    if decimals == 0:
        return g.op.Round(x)
    scale = 10.0 ** abs(decimals)
    return g.op.Round(x * scale) / scale if decimals > 0 else g.op.Round(x / scale) * scale


@lowers(aten.floor_divide.default, aten.floor_divide.Scalar, promotion=PROMOTE)
def floor_divide(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x // y


def trunc_divide(g: Builder, x: Tensor, y: Tensor | Scalar) -> Tensor:
    dtype = result_type(x, y)
    if is_integral(dtype):
        return g.op.Div(x.to(dtype), g.tensor(y, dtype))
    wide = opmath(dtype)
    if not isinstance(y, Tensor) or same(y.numel, 1):
        return trunc(g, x.to(dtype).to(wide) / g.tensor(y, wide)).to(dtype)
    # Unless the divisor is a single number, PyTorch rounds the quotient to half precision before it truncates.
    quotient = x.to(dtype).to(wide) / y.to(dtype).to(wide)
    return trunc(g, quotient.to(dtype).to(wide)).to(dtype)


@lowers(aten.div.Tensor_mode, aten.div.Scalar_mode)
def div_with_mode(g: Builder, x: Tensor, y: Tensor, rounding_mode: str | None = None) -> Tensor:
    divisions: dict[str | None, Callable[..., Tensor]] = {None: div, "floor": floor_divide, "trunc": trunc_divide}
    if rounding_mode not in divisions:
        raise UnsupportedError(f"unknown rounding mode {rounding_mode!r}")
    return divisions[rounding_mode](g, x, y)


@lowers(aten.fmod.Tensor, aten.fmod.Scalar, promotion=PROMOTE)
def fmod(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return g.fmod(x, y)


@lowers(aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor, promotion=PROMOTE)
def remainder(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x % y


@lowers(aten.frac.default, promotion=PROMOTE)
def frac(g: Builder, x: Tensor) -> Tensor:
    return x - trunc(g, x)
