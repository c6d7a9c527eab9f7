"""Exponentials and logarithms."""

from __future__ import annotations

import torch

from atenforge.ops import COMPLEX, INT_TO_FLOAT, Builder, Tensor, aten, expands, lowers


@lowers(aten.exp.default, promotion=INT_TO_FLOAT)
def exp(g: Builder, x: Tensor) -> Tensor:
    return g.exp(x)


@lowers(aten.log.default, promotion=INT_TO_FLOAT)
def log(g: Builder, x: Tensor) -> Tensor:
    return g.log(x)


@lowers(aten.sigmoid.default, promotion=INT_TO_FLOAT)
def sigmoid(g: Builder, x: Tensor) -> Tensor:
    return g.op.Sigmoid(x)


@expands("Sigmoid", COMPLEX)
@expands("Sigmoid", [torch.float64], repair=True)
def sigmoid_by_exp(g: Builder, x: Tensor) -> Tensor:
    """The runtime's float64 kernel takes 1 - sigmoid(-x), which leaves no correct digit below -37."""
    return 1 / (1 + g.exp(-x))
