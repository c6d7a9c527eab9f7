"""Making complex tensors, and taking them apart."""

from __future__ import annotations

import math

from atenforge.ops import INT_TO_FLOAT, Builder, Tensor, aten, lowers
from atenforge.ops.core import torch_behaviour
from atenforge.ops.core.arguments import reject_if
from atenforge.ops.elementwise.trigonometry import atan2


def _require_parts(a: Tensor, b: Tensor) -> None:
    reject_if(not a.is_floating or a.dtype != b.dtype, f"a complex tensor made of {a.dtype} and {b.dtype}")


@lowers(aten.complex.default)
def complex_(g: Builder, real: Tensor, imag: Tensor) -> Tensor:
    _require_parts(real, imag)
    return g.complex(*g.broadcast(real, imag))


@lowers(aten.polar.default)
def polar(g: Builder, size: Tensor, angle: Tensor) -> Tensor:
    _require_parts(size, angle)
    return g.complex(size * g.op.Cos(angle), size * g.op.Sin(angle))


@lowers(aten.real.default)
def real(g: Builder, z: Tensor) -> Tensor:
    return z.real


@lowers(aten.imag.default)
def imag(g: Builder, z: Tensor) -> Tensor:
    return z.imag


@lowers(aten.angle.default, promotion=INT_TO_FLOAT)
def angle(g: Builder, z: Tensor) -> Tensor:
    if z.is_complex:
        return atan2(g, z.imag, z.real)
    negative = (z < 0) | (1 / z < 0) if torch_behaviour.gives_negative_zero_an_angle() else z < 0
    return g.where(g.isnan(z), z, negative.to(z.dtype) * math.pi)


@lowers(aten.conj.default, aten._conj.default, aten.conj_physical.default, aten._conj_physical.default)
def conj(g: Builder, z: Tensor) -> Tensor:
    return z.conj()


@lowers(aten.view_as_real.default)
def view_as_real(g: Builder, z: Tensor) -> Tensor:
    return g.pack(z)


@lowers(aten.view_as_complex.default)
def view_as_complex(g: Builder, x: Tensor) -> Tensor:
    # The last dim can only be 2, even if it was declared dynamic.
    return g.unpack(g.reshape(x, [*x.shape[:-1], 2]))
