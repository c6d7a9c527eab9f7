"""`prod` under autograd, which picks its formula by the kind of tensor.

For a plain tensor without zeros it divides the product by each element. For a traced one it multiplies the others. The
two differ where something is not finite, so a hook puts the first back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from atenforge.converters.frontends.eager.overrides.table import method, overrides
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.tensors import is_recorded
from atenforge.ops import aten


@method("prod")
@overrides(torch.prod)
def _prod(trace: Trace, input: torch.Tensor, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
    if not (trace.plan.takes_gradients and is_recorded(input)) or input.ndim == 0 or options.keys() - {"dtype"}:
        return NotImplemented
    x = input.to(options.get("dtype") or input.dtype)

    def as_in_eager(safe: Sequence[Any], given: Sequence[Any]) -> Any:
        if safe[0] is None:
            return None
        gradient = given[0] if dim is None or keepdim else given[0].unsqueeze(dim)
        has_zero = (x == 0).any()
        divisor = torch.where(has_zero, 1, x)
        product = aten.prod.default(divisor) if dim is None else aten.prod.dim_int(divisor, dim, True)
        return (torch.where(has_zero, safe[0], gradient * (product / divisor).conj()).reshape(safe[0].shape),)

    result = aten.prod.default(x) if dim is None else aten.prod.dim_int(x, dim, keepdim)
    result.grad_fn.register_hook(as_in_eager)
    return result
