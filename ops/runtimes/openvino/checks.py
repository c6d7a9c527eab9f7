"""How a run fails on OpenVINO, whose Gather answers an index out of bounds with zeros."""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Like, Tensor


def guard(g: Builder, x: Tensor, holds: Tensor, label: str) -> Tensor:
    """ScatterND does test its indices, and has a fixed shape, so a graph with a check in it stays static."""
    zero = g.tensor([0])
    index = g.where(holds, g.tensor([[0]]), g.tensor([[1]]))
    (checked,) = g.append("ScatterND", [zero, index, zero], {}, [Like(torch.int64, [1])], label=label)
    return g.append("Gather", [g.unsqueeze(x, 0), g.squeeze(checked, 0)], {}, [Like(x.dtype, x.shape)])[0]
