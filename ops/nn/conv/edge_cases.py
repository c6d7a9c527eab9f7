"""Sizes that the OpInfos' few default samples miss."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch.nn import functional

from atenforge.conformance import Make, OpCase, Sample, sample
from atenforge.ops.nn.conv import convolution


def _blocks_of_channels(make: Make) -> Iterator[Sample]:
    """As wide as a convolution that runs as an image."""
    yield sample(make(1, 16, 5), make(16, 1, 3), stride=2, output_padding=1, groups=16)


def _remainders(make: Make) -> Iterator[Sample]:
    """The stride leaves one or two elements over, which the gradient must still cover."""
    for length in (8, 9):
        yield sample(make(1, 1, length), make(2, 1, 5), stride=3, padding=2)


CASES = [
    OpCase(
        "conv_transpose1d.depthwise",
        convolution.conv_transpose,
        samples=_blocks_of_channels,
        op=functional.conv_transpose1d,
        dtypes=[torch.float32],
    ),
    OpCase(
        "conv1d.remainders", "aten::conv1d", samples=_remainders, op=functional.conv1d, dtypes=[torch.float32]
    ).differentiated(),
]
