"""Products of float8 or int8 matrices that come with their scales, and the reading of float8 values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor, UnsupportedError, aten, expands, lowers
from atenforge.ops.core.dtypes import FLOAT8S, TORCH_TYPES
from atenforge.ops.quantization.levels import Grid, centred, dequantize


@expands("Cast", FLOAT8S)
def _from_float8(g: Builder, x: Tensor, *, to: int, **_: Any) -> Tensor:
    """No table of kernels lists these dtypes. Every runtime that has them casts them to float32, which holds them."""
    g.require_dtype(x.dtype)
    widened: Sequence[Tensor] = g.append("Cast", [x], {"to": 1}, [Like(torch.float32, x.shape)])
    return widened[0].to(TORCH_TYPES[to])


@lowers(aten._scaled_mm.default)
def scaled_mm(
    g: Builder,
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None,
    scale_result: Tensor | None,
    out_dtype: torch.dtype | None,
    use_fast_accum: bool,
) -> Tensor:
    if scale_result is not None:
        raise UnsupportedError("PyTorch's kernels differ on what scale_result does: scale the result yourself")
    product = (a.to(torch.float32) * scale_a.to(torch.float32)) @ (b.to(torch.float32) * scale_b.to(torch.float32))
    return (product if bias is None else product + bias.to(torch.float32)).to(out_dtype or a.dtype)


@lowers(aten._weight_int8pack_mm.default)
def int8_weight_mm(g: Builder, x: Tensor, levels: Tensor, scales: Tensor) -> Tensor:
    weight = dequantize(g, levels, Grid(scales, centred(scales), 0))
    return (x.to(torch.float32) @ g.transpose(weight)).to(x.dtype)
