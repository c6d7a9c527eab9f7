from __future__ import annotations

import functools

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, INTEGERS, aten
from atenforge.ops.nn.pad import padding, samples

_NUMBERS = (*FLOATS, *INTEGERS, torch.complex64)

CASES = [
    OpCase("constant_pad_nd", padding.constant),
    OpCase("nn.functional.pad", padding.pad, resize=samples.if_defined),
    *(
        OpCase(
            f"{mode}_pad{rank}d",
            lowering,
            samples=functools.partial(samples.overlapping_crops, rank=rank),
            op=getattr(aten, f"{mode}_pad{rank}d").default,
            dtypes=_NUMBERS,
        ).differentiated()
        for mode, lowering in (("reflection", padding.reflect), ("replication", padding.replicate))
        for rank in (1, 2, 3)
    ),
    OpCase(
        "_pad_circular",
        padding.circular,
        samples=functools.partial(samples.widths, rank=2),
        op=aten._pad_circular.default,
    ),
    OpCase("_pad_enum", padding.pad, samples=samples.numbered_modes, op=aten._pad_enum.default, dtypes=_NUMBERS),
]
