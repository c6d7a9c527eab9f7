"""Rows whose norm is the cap, or one step from it."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops import aten
from atenforge.ops.nn.embedding import lookup

# A capped row is divided by its norm plus 1e-7, so only a norm about that small makes it jump.
_CAP = 2.0**-20


def _rows(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, _CAP)[:, None], torch.arange(3))


def _capped(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    return aten.embedding_renorm.default(table, indices, _CAP, 1.0) / _CAP


CASES = [at_thresholds("embedding_renorm", _capped, _rows, lookup.renorm)]
