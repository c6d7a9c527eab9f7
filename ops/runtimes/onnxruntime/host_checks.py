"""Run-time checks for a provider whose Gather takes any index, as a GPU's does.

Whichever provider has a Reshape, the CPU reads its shape and counts the elements. So the node that fails is a Reshape
of one zero to a length of 1 or 2, and the checked tensor is then picked out by that zero. The tensor itself can't be
what is reshaped: the optimizer merges a Reshape into its neighbours.
"""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Like, Tensor
from atenforge.ops.core.provenance import Provenance, leaves_device, provenance
from atenforge.ops.runtimes.substitutes.narrowing import as_int32


def guard_on_host(g: Builder, x: Tensor, holds: Tensor, label: str) -> Tensor:
    """A `Target.guard`."""
    is_on_data = provenance(holds) is Provenance.DATA
    length = g.where(holds, g.vector([1]), g.vector([2]))
    dtype = torch.int32 if is_on_data else torch.int64
    (zeros,) = g.append("Reshape", [g.tensor([0], dtype), length], {}, [Like(dtype, [1])], label=label)
    zero = g.select(zeros, 0, 0)
    carrier = x
    if x.dtype == torch.int64 and leaves_device(g.target, "Gather", [x, zero], {}, [Like(x.dtype, x.shape)]):
        narrowed = as_int32(g, x)
        carrier = x if narrowed is None else narrowed
    # Appended, since the builder would fold it if it is empty.
    (checked,) = g.append("Gather", [g.unsqueeze(carrier, 0), zero], {}, [Like(carrier.dtype, x.shape)])
    return checked.to(x.dtype)
