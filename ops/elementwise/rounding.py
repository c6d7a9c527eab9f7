"""Rounding, and the divisions that round."""

from __future__ import annotations

from collections.abc import Callable

from atenforge.ops import (
    NO_OPMATH,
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
from atenforge.ops.elementwise.numerics import literal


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
    if not x.is_integral or not x.dtype.is_signed or literal(y) not in (None, -1):
        return x // y
    # Dividing the least integer by -1 overflows, which traps and kills the runtime's process.
    return g.where(y == -1, -x, x // g.where(y == -1, 1, y))


def trunc_divide(g: Builder, x: Tensor | Scalar, y: Tensor | Scalar) -> Tensor:
    dtype = result_type(x, y)
    dividend = g.tensor(x, dtype).to(opmath(dtype))
    if is_integral(dtype):
        return g.op.Div(dividend, g.tensor(y, dtype))
    if not isinstance(y, Tensor) or same(y.numel, 1):
        return trunc(g, dividend / g.tensor(y, dividend.dtype)).to(dtype)
    # Unless the divisor is a single number, PyTorch rounds the quotient to half precision before it truncates.
    quotient = dividend / y.to(dtype).to(dividend.dtype)
    return trunc(g, quotient.to(dtype).to(dividend.dtype)).to(dtype)


@lowers(aten.div.Tensor_mode, aten.div.Scalar_mode)
def div_with_mode(g: Builder, x: Tensor, y: Tensor, rounding_mode: str | None = None) -> Tensor:
    divisions: dict[str | None, Callable[..., Tensor]] = {None: div, "floor": floor_divide, "trunc": trunc_divide}
    if rounding_mode not in divisions:
        raise UnsupportedError(f"unknown rounding mode {rounding_mode!r}")
    return divisions[rounding_mode](g, x, y)


@lowers(aten.fmod.Tensor, aten.fmod.Scalar, promotion=NO_OPMATH)
def fmod(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    # The sign of the divisor makes no difference, and an integer -1 could trap.
    return g.fmod(x, abs(y) if x.is_integral else y)


@lowers(aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor, promotion=NO_OPMATH)
def remainder(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x % y


@lowers(aten.frac.default, promotion=PROMOTE)
def frac(g: Builder, x: Tensor) -> Tensor:
    return x - trunc(g, x)
