"""Samples of dropout."""

from __future__ import annotations

from collections.abc import Iterator

from atenforge.conformance import Make, Sample, sample


def inactive(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 3, 4), 0.5, False)
    yield sample(make(2, 3, 4), 0.0, True)
