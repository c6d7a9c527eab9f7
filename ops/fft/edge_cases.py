"""Spacings that float32 does not hold."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, OpCase, Sample, sample


def _spacings(make: Make) -> Iterator[Sample]:
    yield sample(7, 1e-3 / 3, dtype=make.dtype)


CASES = [
    OpCase(f"{name}.fine_spacing", f"aten::fft_{name}", samples=_spacings, op=op, dtypes=[torch.float64])
    for name, op in (("fftfreq", torch.fft.fftfreq), ("rfftfreq", torch.fft.rfftfreq))
]
