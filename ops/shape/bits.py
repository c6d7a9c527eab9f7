"""`Tensor.view(dtype)`. These opsets have no bit cast, so the bits are computed, as on a little-endian machine."""

from __future__ import annotations

import dataclasses
import math

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Tensor, UnsupportedError, aten, lowers

_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_READABLE = (*FLOATS, *INTEGERS, torch.uint16, torch.uint32, torch.uint64, torch.bool)


@lowers(aten.view.dtype)
def view_dtype(g: Builder, x: Tensor, dtype: torch.dtype) -> Tensor:
    if x.dtype == dtype:
        return x
    if x.is_complex or dtype.is_complex:
        return _view_complex(g, x, dtype)
    if dtype not in _READABLE:
        raise UnsupportedError(f"tensors of {dtype} are not supported")
    bits = _encode(g, x) if x.is_floating else x.to(_SIGNED[x.dtype.itemsize])
    bits = _regrouped(g, bits, _SIGNED[dtype.itemsize])
    return _decode(g, bits, dtype) if dtype.is_floating_point else bits.to(dtype)


def _view_complex(g: Builder, x: Tensor, dtype: torch.dtype) -> Tensor:
    """A complex number is two floats side by side."""
    row = x if x.rank else g.unsqueeze(x, 0)
    result = view_dtype(g, g.flatten(g.pack(row), -2) if x.is_complex else row, dtype.to_real())
    result = g.unpack(g.unflatten(result, -1, [-1, 2])) if dtype.is_complex else result
    return result if x.rank else g.squeeze(result, 0)


def _regrouped(g: Builder, bits: Tensor, dtype: torch.dtype) -> Tensor:
    """The same bytes in signed integers of another width, which changes the size of the last dim."""
    old, new = bits.dtype.itemsize, dtype.itemsize
    if old == new:
        return bits
    base, count = 256 ** min(old, new), max(old, new) // min(old, new)
    if new < old:
        return g.flatten(g.stack([bits.to(torch.int64) // base**i for i in range(count)], -1).to(dtype), -2)
    digits = g.unflatten(bits.to(torch.int64), -1, [-1, count])
    total = g.select(digits, -1, -1)  # Only the highest digit keeps its sign.
    for i in reversed(range(count - 1)):
        total = total * base + g.select(digits, -1, i) % base
    return total.to(dtype)


@dataclasses.dataclass(frozen=True)
class _Format:
    """IEEE 754's layout: a sign bit, a biased exponent, and a fraction whose leading 1 is implied."""

    exponent_bits: int
    fraction_bits: int

    @staticmethod
    def of(dtype: torch.dtype) -> _Format:
        fraction_bits = round(-math.log2(torch.finfo(dtype).eps))
        return _Format(8 * dtype.itemsize - 1 - fraction_bits, fraction_bits)

    @property
    def leading_one(self) -> int:
        return 1 << self.fraction_bits

    @property
    def top_exponent(self) -> int:
        """That of infinities and NaN."""
        return (1 << self.exponent_bits) - 1

    @property
    def sign(self) -> int:
        """What the sign bit adds to a signed integer."""
        return -1 << (self.exponent_bits + self.fraction_bits)

    def power(self, g: Builder, exponent: Tensor, dtype: torch.dtype) -> Tensor:
        """What the leading 1 is worth at each biased exponent, from a table so that it is exact."""
        powers = [math.ldexp(1, max(e, 1) - self.top_exponent // 2) for e in range(self.top_exponent)]
        return g.take(g.tensor([*powers, math.inf], dtype), 0, exponent)


def _decode(g: Builder, bits: Tensor, dtype: torch.dtype) -> Tensor:
    form, wide = _Format.of(dtype), g.widest(dtype)
    unsigned = bits.to(torch.int64) & ~form.sign
    exponent, fraction = g.op.Div(unsigned, form.leading_one), unsigned & (form.leading_one - 1)
    significand = (fraction + g.minimum(exponent, 1) * form.leading_one).to(wide) / form.leading_one
    magnitude = significand * form.power(g, exponent, wide)
    magnitude = g.where(unsigned > form.top_exponent * form.leading_one, math.nan, magnitude)
    return (magnitude * (1 - 2 * (bits < 0).to(wide))).to(dtype)


def _encode(g: Builder, x: Tensor) -> Tensor:
    form = _Format.of(x.dtype)
    wide = g.guard(x.to(g.widest(x.dtype)), ~g.any(g.isnan(x)), "the bits of a NaN can't be read in ONNX")
    magnitude = abs(wide)
    # The nearest power of two is either the leading 1's or the next.
    nearest = g.op.Round(g.log(magnitude) / math.log(2)) + form.top_exponent // 2
    exponent = g.clamp(nearest, 2, form.top_exponent).to(torch.int64)
    exponent = exponent - (magnitude < form.power(g, exponent, wide.dtype)).to(torch.int64)
    # Not a quotient: a runtime may multiply by the reciprocal, which is subnormal for the highest exponent.
    doubled = magnitude * form.power(g, form.top_exponent - exponent, wide.dtype)
    scaled = g.where(g.isinf(magnitude), 1, doubled / 2)
    # A leading 1 carries into the exponent's bits. Subnormal numbers have none, and so end with an exponent of 0.
    unsigned = (exponent - 1) * form.leading_one + (scaled * form.leading_one).to(torch.int64)
    return (unsigned + g.signbit(wide).to(torch.int64) * form.sign).to(_SIGNED[x.dtype.itemsize])
