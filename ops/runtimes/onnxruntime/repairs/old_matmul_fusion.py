"""Keeps an older ONNX Runtime's optimizer from fusing a product into a kernel that it lacks."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Tensor, expands


@expands("MatMul", [torch.float64], repair=True, fixed_in=(1, 26))
def without_fused_matmul(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """A Transpose or a scale next to it would become a FusedMatMul, which has no float64 kernel."""

    def copied(x: Tensor) -> Tensor:
        return g.select(g.unsqueeze(x, 0), 0, 0)

    return copied(copied(a) @ copied(b))
