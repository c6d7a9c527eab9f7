"""The kernels find a variance as E[x^2] - E[x]^2, which loses its digits when the mean is far from zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.ops import Builder, Like, Tensor, axis
from atenforge.ops.runtimes.webgpu.tables import repairs


@repairs("InstanceNormalization LayerNormalization", [torch.float32])
def centred_first(
    g: Builder, op: str, outs: Sequence[Like], x: Tensor, *parameters: Tensor | None, **attributes: Any
) -> Sequence[Tensor]:
    first = axis(attributes.get("axis", -1), x.rank) if op == "LayerNormalization" else 2
    mean = g.reduce("ReduceMean", x, range(first, x.rank), keepdim=True)
    results = list(g.emit(op, [x - mean, *parameters], attributes, outs))
    if len(results) > 1:
        results[1] = results[1] + mean
    return results
