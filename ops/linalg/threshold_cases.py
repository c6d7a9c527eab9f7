"""Singular values at the cutoff, and pivots at zero or tied. The matrices are so simple that no step rounds."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops.linalg import cholesky, least_squares, lu


def _diagonals(lasts: torch.Tensor) -> torch.Tensor:
    """A batch of diag(1, last)."""
    return torch.stack([torch.ones_like(lasts), lasts], -1).diag_embed()


def _cutoffs(make: Make) -> Iterator[Sample]:
    yield sample(_diagonals(around(make.dtype, 0.25)), atol=0.25)
    yield sample(_diagonals(around(make.dtype, 0.25)) * 8, rtol=0.25)
    yield sample(_diagonals(around(make.dtype, 2 * torch.finfo(make.dtype).eps)))


def _vanishing_pivots(make: Make) -> Iterator[Sample]:
    yield sample(_diagonals(around(make.dtype, 0)))
    # Here the last pivot is what the corner has beyond 1.
    corners = around(make.dtype, 1)
    yield sample(torch.stack([torch.ones_like(corners)] * 3 + [corners], -1).view(-1, 2, 2))


def _tied_pivots(make: Make) -> Iterator[Sample]:
    rivals = around(make.dtype, -1, 1)
    ones = torch.ones_like(rivals)
    yield sample(torch.stack([ones, 2 * ones, rivals, 5 * ones], -1).view(-1, 2, 2))


def _same_order(given: Sample) -> Sample | None:
    """A larger matrix of repeated elements is singular, and rounding then decides."""
    return given if given.input.shape[-2:] == (2, 2) else None


CASES = [
    at_thresholds(
        "linalg.matrix_rank",
        lambda a, **cutoffs: [torch.linalg.matrix_rank(a, **cutoffs), torch.linalg.pinv(a, **cutoffs)],
        _cutoffs,
        least_squares.matrix_rank,
        least_squares.pinv,
        resize=_same_order,
    ),
    at_thresholds(
        "linalg.cholesky_ex",
        lambda a: [torch.linalg.cholesky_ex(a).info, torch.linalg.lu_factor_ex(a).info],
        _vanishing_pivots,
        cholesky.cholesky_ex,
        lu.lu_factor_ex,
        resize=_same_order,
    ).xfail(
        reason="a pivot that is one rounding of its float64 entry counts as zero",
        stage="mismatch",
        dtypes=[torch.float64],
        matcher=lambda given: given.input.all(),
    ),
    at_thresholds("linalg.lu_factor", torch.linalg.lu_factor, _tied_pivots, lu.lu_factor, resize=_same_order),
]
