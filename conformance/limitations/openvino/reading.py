"""What the rules about wrong values ask of a failure."""

from __future__ import annotations

from collections.abc import Callable

import torch

from atenforge.conformance.limitations.rules import Failure
from atenforge.conformance.spec.comparison import DEFAULT_TOLERANCES

# Given the actual and the expected result: the elements that may differ.
Excuse = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def differs_only(failure: Failure, excused: Excuse) -> bool:
    """Whether each result has the right type, and each element is close to PyTorch's or is excused.

    One at least must need the excuse, or the sample has failed for another cause.
    """
    if not failure.actual or len(failure.actual) != len(failure.expected):
        return False
    needs_excuse = False
    for actual, expected in zip(failure.actual, failure.expected, strict=True):
        want = torch.view_as_real(expected.resolve_conj()) if expected.is_complex() else expected
        if (actual.dtype, actual.shape) != (want.dtype, want.shape):
            return False
        if not (is_close(actual, want) | excused(actual, want)).all():
            return False
        needs_excuse |= not is_close(actual, want).all()
    return needs_excuse


def is_close(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    if expected.dtype not in DEFAULT_TOLERANCES:
        return actual == expected
    return torch.isclose(actual.double(), expected.double(), *DEFAULT_TOLERANCES[expected.dtype], equal_nan=True)


def within_roundings(count: float, dtype: torch.dtype) -> Excuse:
    """Of the largest finite element of the result."""

    def excused(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
        if not (expected.is_floating_point() and expected.numel()):
            return torch.tensor(False)
        largest = expected.double().abs().nan_to_num(0, 0).max()
        return (actual.double() - expected.double()).abs() <= count * torch.finfo(dtype).eps * largest

    return excused


def spread(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Values for a witness."""
    return (torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=dtype) * 5).to(dtype)
