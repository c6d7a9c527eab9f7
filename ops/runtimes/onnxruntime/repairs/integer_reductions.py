"""ONNX Runtime sums and multiplies integers in float64 and saturates. PyTorch is exact and wraps round."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.ops import Builder, Tensor, expands, known

_WIDE_INTEGERS = (torch.int32, torch.int64)


def _along_last_axis(g: Builder, x: Tensor, axes: Tensor) -> tuple[Tensor, list[int]]:
    assert axes.constant is not None
    over = axes.constant.tolist()
    kept = [i for i in range(x.rank) if i not in over]
    return g.flatten(g.permute(x, kept + over), len(kept)), over


@expands("ReduceSum", _WIDE_INTEGERS, repair=True)
def sum_by_cumsum(g: Builder, x: Tensor, axes: Tensor, keepdims: int = 1) -> Tensor:
    rows, over = _along_last_axis(g, x, axes)
    if not known(rows.shape[-1] > 0):
        rows = g.cat([rows, g.full([*rows.shape[:-1], 1], 0, x.dtype)], -1)
    total = g.select(g.cumsum(rows, -1), -1, -1)
    return g.unsqueeze(total, *over) if keepdims else total


@expands("ReduceProd", _WIDE_INTEGERS, repair=True)
def product_by_halving(g: Builder, x: Tensor, axes: Tensor, keepdims: int = 1) -> Tensor:
    def halve(_: Any, factors: Tensor) -> list[Tensor]:
        half = factors.shape[-1] // 2
        odd_one = g.narrow(factors, -1, 2 * half, factors.shape[-1] % 2)
        return [g.cat([g.narrow(factors, -1, 0, half) * g.narrow(factors, -1, half, half), odd_one], -1)]

    rows, over = _along_last_axis(g, x, axes)
    rows = g.cat([rows, g.full([*rows.shape[:-1], 1], 1, x.dtype)], -1)
    (last,) = g.loop(halve, [rows], while_=lambda factors: factors.shape[-1] > 1, reshaping=[0])
    product = g.reshape(last, rows.shape[:-1])
    return g.unsqueeze(product, *over) if keepdims else product
