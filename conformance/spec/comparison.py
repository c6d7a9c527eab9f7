"""Compares a model's outputs with PyTorch's, within a case's tolerances."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import torch

from atenforge.conformance.spec.entries import Tolerance
from atenforge.conformance.spec.samples import Sample
from atenforge.ops.core.dtypes import describe

# (rtol, atol). Integers and bools are exact. These are torch.testing.assert_close's, but for float64: there its 1e-7
# is above float32's rounding of 6e-8, so a result or a constant that went through float32 would pass.
DEFAULT_TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-12, 1e-12),
}


class MismatchError(AssertionError):
    def __init__(self, message: str, largest_error: float | None = None) -> None:
        super().__init__(message)
        self.largest_error = largest_error


@dataclasses.dataclass(frozen=True)
class Results:
    """What a `comparison` gets. It raises AssertionError, as `assert_close` here does."""

    sample: Sample
    actual: Sequence[torch.Tensor]
    expected: Sequence[torch.Tensor]
    tolerances: Sequence[Tolerance] = ()

    def assert_close(
        self,
        actual: torch.Tensor,
        expected: torch.Tensor,
        what: str = "the result",
        exact: torch.Tensor | None = None,
        slack: float = 0.0,
    ) -> None:
        """With the case's tolerance for the dtype of `expected`. An element also passes if it is nearer to the
        `exact` result than `expected` is, or within the tolerance and `slack` of it."""
        compare_types(actual, expected, what)
        if expected.dtype != torch.complex32 and torch.equal(actual, expected):
            return
        wide = torch.complex128 if expected.is_complex() else torch.float64
        got, want = actual.to(wide), expected.to(wide)
        if expected.dtype.to_real() in DEFAULT_TOLERANCES:
            rtol, atol = tolerance_of(expected, self.tolerances)
            good = torch.isclose(got, want, rtol, atol, equal_nan=True)
            if expected.is_complex():
                # Which part of a complex result is infinite and which NaN differs even between PyTorch's kernels.
                good |= ~got.isfinite() & ~want.isfinite()
            if exact is not None and exact.shape == want.shape:
                exact = exact.to(wide)
                nearer = torch.isclose(got, exact, rtol, atol + slack) | ((got - exact).abs() <= (want - exact).abs())
                good |= (nearer & got.isfinite()) | (actual == exact.to(actual.dtype))
        else:
            good = actual == expected
        if not good.all():
            errors = (got - want).abs().nan_to_num(math.inf, math.inf).masked_fill(good, -1).flatten()
            worst = int(errors.argmax())
            raise MismatchError(
                f"{what}: {int((~good).sum())} of {good.numel()} elements differ; the largest error is "
                f"{errors[worst]:.3g}, at flat index {worst}: {actual.flatten()[worst].item()} instead of "
                f"{expected.flatten()[worst].item()}{self._operands(worst, expected)}",
                float(errors[worst]),
            )

    def _operands(self, index: int, like: torch.Tensor) -> str:
        inputs = [x.flatten()[index].item() for x in self.sample.tensors if x.shape == like.shape]
        return f" (the inputs there: {', '.join(map(str, inputs))})" if inputs else ""


def tolerance_of(expected: torch.Tensor, entries: Sequence[Tolerance]) -> tuple[float, float]:
    """(rtol, atol)."""
    if expected.dtype.to_real() not in DEFAULT_TOLERANCES:
        return 0.0, 0.0
    rtol, atol = DEFAULT_TOLERANCES[expected.dtype.to_real()]
    for entry in entries:
        rtol, atol = (rtol if entry.rtol is None else entry.rtol), (atol if entry.atol is None else entry.atol)
        if entry.of_scale and expected.numel():
            wide = expected.to(torch.complex128 if expected.is_complex() else torch.float64)
            atol += entry.of_scale * float(wide.abs().nan_to_num(0, 0).max())
    return rtol, atol


def compare_types(actual: torch.Tensor, expected: torch.Tensor, what: str) -> None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise MismatchError(f"{what} is {describe(actual)} instead of {describe(expected)}")
