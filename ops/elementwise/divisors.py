"""Greatest common divisors and least common multiples."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.ops import NO_OPMATH, Builder, Tensor, aten, lowers


@lowers(aten.gcd.default, promotion=NO_OPMATH)
def gcd(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Euclid's algorithm, until every pair has finished."""

    def step(_: Any, a: Tensor, b: Tensor) -> list[Tensor]:
        done = a == 0
        return [g.fmod(b, g.where(done, 1, a)), g.where(done, b, a)]

    return g.loop(step, g.broadcast(abs(x), abs(y)), while_=lambda a, _: g.any(a != 0))[1]


@lowers(aten.lcm.default, promotion=NO_OPMATH)
def lcm(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    # As in C, narrow integers wrap round only after the sign is dropped.
    wide = torch.promote_types(x.dtype, torch.int32)
    divisor = gcd(g, x, y).to(wide)
    return abs(g.op.Div(x.to(wide), g.where(divisor == 0, 1, divisor)) * y.to(wide)).to(x.dtype)
