"""The backport of DFT, as a product with the matrix of roots of unity."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from atenforge.ops.core.backports.table import before
from atenforge.ops.core.errors import UnsupportedError
from atenforge.ops.core.tensor import Like, Tensor

if TYPE_CHECKING:
    from atenforge.ops.core.builder import Builder

# The matrix for this length takes 256 MB in float64.
_LONGEST = 4096


@before(17, "DFT")
def transform(g: Builder, outs: Sequence[Like], signal: Tensor, axis: int = 1, onesided: int = 0) -> Tensor:
    n = signal.shape[axis]
    too_long = f"a Fourier transform of over {_LONGEST} points needs opset 17"
    if isinstance(n, int) and n > _LONGEST:
        raise UnsupportedError(too_long)
    steps = g.arange(g.size_from(g.guard(g.tensor(n), n <= _LONGEST, too_long), low=0))
    angles = steps.to(torch.float64) * (-math.tau / g.tensor(n, torch.float64))
    roots = g.complex(g.op.Cos(angles).to(signal.dtype), g.op.Sin(angles).to(signal.dtype))
    bins = n // 2 + 1 if onesided else n
    matrix = g.take(roots, 0, g.unsqueeze(g.reshape(steps, [n]), 1) * g.arange(bins) % n)
    x = g.unpack(signal) if signal.shape[-1] == 2 else g.squeeze(signal, -1)
    return g.pack(g.movedim(g.movedim(x, axis, -1) @ matrix, -1, axis))
