"""Logical and bitwise operators."""

from __future__ import annotations

import torch

from atenforge.ops import NO_OPMATH, Builder, Tensor, aten, lowers


@lowers(aten.logical_not.default)
def logical_not(g: Builder, x: Tensor) -> Tensor:
    return ~x.to(torch.bool)


@lowers(aten.logical_and.default)
def logical_and(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x.to(torch.bool) & y.to(torch.bool)


@lowers(aten.logical_or.default)
def logical_or(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x.to(torch.bool) | y.to(torch.bool)


@lowers(aten.logical_xor.default)
def logical_xor(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x.to(torch.bool) ^ y.to(torch.bool)


@lowers(aten.bitwise_not.default)
def bitwise_not(g: Builder, x: Tensor) -> Tensor:
    return ~x


@lowers(
    aten.bitwise_and.Tensor,
    aten.bitwise_and.Scalar,
    aten.bitwise_and.Scalar_Tensor,
    aten.__and__.Tensor,
    aten.__and__.Scalar,
    promotion=NO_OPMATH,
)
def bitwise_and(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x & y


@lowers(
    aten.bitwise_or.Tensor,
    aten.bitwise_or.Scalar,
    aten.bitwise_or.Scalar_Tensor,
    aten.__or__.Tensor,
    aten.__or__.Scalar,
    promotion=NO_OPMATH,
)
def bitwise_or(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x | y


@lowers(
    aten.bitwise_xor.Tensor,
    aten.bitwise_xor.Scalar,
    aten.bitwise_xor.Scalar_Tensor,
    aten.__xor__.Tensor,
    aten.__xor__.Scalar,
    promotion=NO_OPMATH,
)
def bitwise_xor(g: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x ^ y


@lowers(
    aten.bitwise_left_shift.Tensor,
    aten.bitwise_left_shift.Tensor_Scalar,
    aten.bitwise_left_shift.Scalar_Tensor,
    aten.__lshift__.Tensor,
    aten.__lshift__.Scalar,
    promotion=NO_OPMATH,
)
def left_shift(g: Builder, x: Tensor, count: Tensor) -> Tensor:
    return _logical_shift(g, x, count, "LEFT")


@lowers(
    aten.bitwise_right_shift.Tensor,
    aten.bitwise_right_shift.Tensor_Scalar,
    aten.bitwise_right_shift.Scalar_Tensor,
    aten.__rshift__.Tensor,
    aten.__rshift__.Scalar,
    promotion=NO_OPMATH,
)
def right_shift(g: Builder, x: Tensor, count: Tensor) -> Tensor:
    # Shifting the complement of a negative number brings in the ones of an arithmetic shift.
    flip = -(x < 0).to(x.dtype)
    return _logical_shift(g, x ^ flip, count, "RIGHT") ^ flip


def _logical_shift(g: Builder, x: Tensor, count: Tensor, direction: str) -> Tensor:
    """BitShift takes only unsigned integers, and leaves a count out of range undefined. PyTorch shifts all bits out."""
    unsigned = torch.uint64 if x.dtype == torch.int64 else torch.uint32
    bounded = g.clamp(count, 0, 8 * x.dtype.itemsize - 1)
    shifted = g.op.BitShift(x.to(unsigned), bounded.to(unsigned), direction=direction).to(x.dtype)
    return g.where(count == bounded, shifted, 0)
