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
