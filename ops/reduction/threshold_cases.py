"""Each reduction whose result jumps, at the jump and one step to either side."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops import FLOATS
from atenforge.ops.reduction import equality, extremes, moments, norms, scans, sums


def _barely_close(make: Make) -> Iterator[Sample]:
    """An error of 6 is allowed, of which 2 is absolute."""
    for x in around(make.dtype, 22):
        yield sample(x.repeat(2), torch.full([2], 16, dtype=make.dtype), rtol=0.25, atol=2.0)


def _norms_at_the_limit(make: Make) -> Iterator[Sample]:
    """A row over the limit is divided by its norm plus 1e-7, which shows only if that norm is small."""
    limit = 2.0**-23
    yield sample(around(make.dtype, limit)[:, None], 1, 0, limit)


def _no_freedom_left(make: Make) -> Iterator[Sample]:
    yield from (sample(make(4), correction=correction) for correction in (3.5, 4, 4.5))


def _zeros(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, 0.0, -0.0)[:, None])


def _near_ties(make: Make) -> Iterator[Sample]:
    below, at, above = around(make.dtype, 1).tolist()
    yield sample(torch.tensor([at, at, below, above, below, above, at], dtype=make.dtype))


CASES = [
    at_thresholds("allclose", torch.allclose, _barely_close, equality.allclose, dtypes=FLOATS),
    at_thresholds("renorm", lambda *args: torch.renorm(*args) * 2**23, _norms_at_the_limit, norms.renorm),
    at_thresholds("var", torch.var, _no_freedom_left, moments.var),
    at_thresholds(
        "count_nonzero",
        lambda x: [x.count_nonzero(1), x.any(1), x.all(1), torch.linalg.vector_norm(x, 0, 1)],
        _zeros,
        sums.count_nonzero,
        extremes.any_,
        extremes.all_,
        norms.vector_norm,
    ),
    at_thresholds(
        "argmax",
        lambda x: [x.argmax(), x.argmin(), *x.cummax(0), *x.cummin(0)],
        _near_ties,
        extremes.argmax,
        extremes.argmin,
        scans.cummax,
        scans.cummin,
        exact=True,
    ),
]
