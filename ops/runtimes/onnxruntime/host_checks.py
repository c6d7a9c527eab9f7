"""Run-time checks for a provider whose Gather takes any index, as a GPU's does.

Whichever provider has a Reshape, the CPU reads its shape and counts the elements. So the node that fails is a Reshape
of one zero to a length of 1 or 2, and the checked tensor is then picked out by that zero. The tensor itself can't be
what is reshaped: the optimizer merges a Reshape into its neighbours.
"""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.core.provenance import leaves_device
from atenforge.ops.runtimes.substitutes.narrowing import as_int32


def guard_on_host(g: Builder, x: Tensor, holds: Tensor, label: str) -> Tensor:
    """A `Target.guard`."""
    # Neither the zero nor the Reshape's length is known beforehand, or the optimizer would see through them.
    index = g.where(holds, g.vector([0]), g.vector([1]))
    inputs = [_on_device(g, index), index + 1]
    (zeros,) = g.append("Reshape", inputs, {}, [Like(inputs[0].dtype, [None])], label=label)
    (zero,) = g.append("Gather", [zeros, g.tensor(0)], {}, [Like(zeros.dtype, [])])
    carrier = _on_device(g, x)
    # Appended, since the builder would fold it if it is empty.
    (checked,) = g.append("Gather", [g.unsqueeze(carrier, 0), zero], {}, [Like(carrier.dtype, x.shape)])
    return checked.to(x.dtype)


def _on_device(g: Builder, x: Tensor) -> Tensor:
    """In int32, if it fits and the device can't move int64."""
    if x.dtype != torch.int64 or not leaves_device(g.target, "Gather", [x, g.tensor(0)], {}, [Like(x.dtype, x.shape)]):
        return x
    narrowed = as_int32(g, x)
    return x if narrowed is None else narrowed
