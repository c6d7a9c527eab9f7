from __future__ import annotations

import functools

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, aten
from atenforge.ops.nn.pool import adaptive, maximum, samples

_RANKS = (1, 2, 3)
_HALF_SUMS = "PyTorch rounds the partial sums to half precision"

CASES = [
    *(OpCase(f"nn.functional.max_pool{rank}d") for rank in _RANKS),
    *(OpCase(f"nn.functional.avg_pool{rank}d") for rank in _RANKS),
    OpCase("nn.functional.adaptive_avg_pool1d"),
    OpCase("nn.functional.adaptive_avg_pool2d"),
    OpCase("nn.functional.adaptive_avg_pool3d").judged_in_float64(reason=_HALF_SUMS),
    *(OpCase(f"nn.functional.adaptive_max_pool{rank}d") for rank in _RANKS),
    *(
        OpCase(
            f"fractional_max_pool{rank}d",
            adaptive.fractional_max_pool,
            samples=functools.partial(samples.fractions, rank=rank),
            op=getattr(aten, f"fractional_max_pool{rank}d").default,
            dtypes=FLOATS,
        )
        for rank in (2, 3)
    ),
    OpCase("_adaptive_avg_pool2d", opinfo="nn.functional.adaptive_avg_pool2d", op=aten._adaptive_avg_pool2d.default),
    OpCase(
        "_adaptive_avg_pool3d", opinfo="nn.functional.adaptive_avg_pool3d", op=aten._adaptive_avg_pool3d.default
    ).judged_in_float64(reason=_HALF_SUMS),
    *(OpCase(f"nn.functional.max_unpool{rank}d", maximum.max_unpool) for rank in _RANKS),
]
