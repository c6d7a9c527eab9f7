"""torch's ModuleInfos of this family."""

from __future__ import annotations

from atenforge.conformance.spec.modules import module_case
from atenforge.ops.nn.pool import adaptive

_PLAIN_OUTPUT = "the op takes its output size as plain ints, and None or a ratio makes that follow the input"
_POOLS = {
    "AdaptiveAvgPool": "adaptive_avg_pool",
    "AdaptiveMaxPool": "adaptive_max_pool",
    "AvgPool": "avg_pool",
    "LPPool": "avg_pool",
    "MaxPool": "max_pool",
}

CASES = [
    *(
        module_case(f"{kind}{rank}d", f"aten::{op}{rank}d", fixed_dims=_PLAIN_OUTPUT if "AdaptiveMax" in kind else None)
        for kind, op in _POOLS.items()
        for rank in (1, 2, 3)
    ),
    *(
        module_case(f"FractionalMaxPool{rank}d", adaptive.fractional_max_pool, fixed_dims=_PLAIN_OUTPUT)
        for rank in (2, 3)
    ),
]
