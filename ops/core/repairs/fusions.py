"""Keeps ONNX Runtime's optimizer from fusing nodes into a kernel that is worse, or missing."""

from __future__ import annotations

from typing import Any

import torch

from atenforge.ops import Builder, Tensor, expands


@expands("LayerNormalization", [torch.float16, torch.float32], repair=True)
def without_skip_fusion(g: Builder, x: Tensor, *parameters: Tensor, **attributes: Any) -> None:
    """On the CPU, SkipLayerNormalization takes three times as long as the Add and the normalization that it replaces,
    and before 1.30 it loses the variance beside a large mean. A Sum is the same addition, but is not fused."""
    if x.node and x.node.op == "Add" and x.rank == 3 and not g.target.cuda:
        x.node.op = "Sum"


@expands("MatMul", [torch.float64], repair=True, fixed_in=(1, 26))
def without_fused_matmul(g: Builder, a: Tensor, b: Tensor) -> Tensor:
    """A Transpose or a scale next to it would become a FusedMatMul, which has no float64 kernel."""

    def copied(x: Tensor) -> Tensor:
        return g.select(g.unsqueeze(x, 0), 0, 0)

    return copied(copied(a) @ copied(b))
