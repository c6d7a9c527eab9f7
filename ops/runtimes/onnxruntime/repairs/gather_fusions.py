"""GatherToSliceFusion turns `x[arange(n)]` into `x[:n]`, which differs unless `n` lies between 0 and the size."""

from __future__ import annotations

import torch

from atenforge.ops import FLOATS, INTEGERS, Builder, Tensor, expands, known
from atenforge.ops.runtimes.onnxruntime.repairs.patterns import barrier, number, operands, producer


@expands("Gather", [*FLOATS, *INTEGERS, torch.bool], repair=True)
def gather_by_range(g: Builder, x: Tensor, index: Tensor, axis: int = 0) -> Tensor | None:
    """A slice would clamp an index that is out of bounds, where PyTorch raises an error."""
    if index.rank != 1 or (counting := producer(index, "Range")) is None:
        return None
    start, end, step = operands(counting)
    (count,) = index.shape
    from_zero_to_count = number(start) == 0 and number(step) == 1 and end is g.tensor(count)
    if from_zero_to_count and known(count <= x.shape[axis]):
        return None
    return g.take(x, axis, barrier(g, index))
