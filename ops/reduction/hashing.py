"""`torch.hash_tensor`: the exclusive or of the elements' 64-bit patterns."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from atenforge.ops import Builder, Tensor, UnsupportedError, axes, lowers
from atenforge.ops.reduction.scans import scan_by_doubling

_FRACTION = 2**52
_BIAS = 1023


def _float64_bits(g: Builder, x: Tensor) -> Tensor:
    """IEEE 754's encoding, worked out in exact arithmetic because ONNX can't reinterpret bits."""
    x = g.guard(x, ~g.any(g.isnan(x)), "hash_tensor can't read the bits of a NaN")
    infinite = g.isinf(x)
    size = g.where(infinite, 1, abs(x))
    # The nearest power of two is the exponent's, or the next one up.
    nearest = g.clamp(g.op.Round(g.log(size) / math.log(2)), 1 - _BIAS, _BIAS)
    exponent = g.maximum(nearest - (size < 2.0**nearest).to(x.dtype), 1 - _BIAS)
    # The leading bit of a normal number carries into the exponent's field.
    significand = (size / 2.0**exponent * float(_FRACTION)).to(torch.int64)
    bits = (exponent.to(torch.int64) + (_BIAS - 1)) * _FRACTION + significand
    return g.where(infinite, (2 * _BIAS + 1) * _FRACTION, bits) ^ (g.signbit(x).to(torch.int64) * -(2**63))


@lowers("aten::hash_tensor")
def hash_tensor(g: Builder, x: Tensor, dims: Sequence[int], *, keepdim: bool, mode: int) -> Tensor:
    if mode != 0:
        raise UnsupportedError(f"hash mode {mode} is not known")
    bits = x.to(torch.int64) if x.is_integral else _float64_bits(g, x.to(torch.float64))
    over = axes(dims or None, x.rank)
    kept = [i for i in range(x.rank) if i not in over]
    rows = g.reshape(g.permute(bits, kept + over), [*(x.shape[i] for i in kept), g.count(x, over)])
    (running,) = scan_by_doubling(g, lambda a, b: [a ^ b], [g.pad(rows, {-1: (1, 0)})], -1)
    return g.unsqueeze(g.select(running, -1, -1), *over * keepdim).to(torch.uint64)
