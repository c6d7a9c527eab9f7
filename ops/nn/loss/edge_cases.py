"""Arguments that no OpInfo's default samples give."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch.nn import functional

from atenforge.conformance import Make, OpCase, Sample, sample
from atenforge.ops.nn.loss import likelihood


def _smoothed(make: Make) -> Iterator[Sample]:
    for target in (torch.tensor([0, 2, 1, 2]), make(4, 3, low=0, high=1)):
        ignored = {} if target.is_floating_point() else {"ignore_index": 1}
        yield sample(make(4, 3), target, label_smoothing=0.25, reduction="none", **ignored)
        yield sample(make(4, 3), target, make(3, low=0.5, high=2), label_smoothing=0.25, **ignored)


CASES = [
    OpCase(
        "cross_entropy.smoothed_options",
        likelihood.cross_entropy,
        samples=_smoothed,
        op=functional.cross_entropy,
        dtypes=[torch.float32],
    ).differentiated()
]
