"""The kernels find a variance as E[x^2] - E[x]^2, which loses its digits when the mean is far from zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor, axis
from atenforge.ops.runtimes.webgpu.tables import repairs


@repairs("LayerNormalization", [torch.float32])
def centred_first(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, *parameters: Tensor | None, **attributes: Any
) -> Sequence[Tensor]:
    mean = g.reduce("ReduceMean", x, range(axis(attributes.get("axis", -1), x.rank), x.rank), keepdim=True)
    results = list(g.emit(op, [x - mean, *parameters], attributes, outs))
    if len(results) > 1:
        results[1] = results[1] + mean
    return results


@repairs("InstanceNormalization", [torch.float32])
def written_out(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5
) -> Tensor:
    """This kernel also keeps the first epsilon that it is given in a process, and uses that for all nodes."""
    dims = range(2, x.rank)
    centred = x - g.reduce("ReduceMean", x, dims, keepdim=True)
    variance = g.reduce("ReduceMean", centred * centred, dims, keepdim=True)
    scale, bias = (g.unsqueeze(value, *range(1, x.rank - 1)) for value in (scale, bias))
    return centred * (scale / g.sqrt(variance + epsilon)) + bias
