"""How a run fails on OpenVINO, whose Gather answers an index out of bounds with zeros."""

from __future__ import annotations

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Like, Tensor


def guard(g: Builder, x: Tensor, holds: Tensor, label: str) -> Tensor:
    """ScatterND does test its indices, and has a fixed shape, so a graph with a check in it stays static.

    `x` is multiplied by the 1 that it writes. A Gather from an axis of one would be dropped, and the check with it.
    """
    index = g.where(holds, g.tensor([[0]]), g.tensor([[1]]))
    (written,) = g.append("ScatterND", [g.tensor([0]), index, g.tensor([1])], {}, [Like(torch.int64, [1])], label=label)
    one, like = g.squeeze(written, 0), Like(x.dtype, x.shape)
    if x.dtype == torch.bool:
        return g.append("And", [x, one.to(torch.bool)], {}, [like])[0]
    if x.dtype in FLOATS or (x.dtype in INTEGERS and x.dtype.itemsize >= 4):
        return g.append("Mul", [x, one.to(x.dtype)], {}, [like])[0]
    return g.append("Gather", [g.stack([x, x], 0), one], {}, [like])[0]
