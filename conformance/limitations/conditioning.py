"""The limitations of a device without float64, where an ill-conditioned value is rounded at each step, as in PyTorch.

The two then differ by about as much as either does from the exact result.
"""

from __future__ import annotations

import re

import torch

from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample

_SINGLES = (torch.float32, torch.complex64)
# The roundings of its largest element by which a result may miss, if the condition number is less than that.
_FEW = 32
# Beyond this condition number, the bound would let nearly anything pass.
_WORST = 2e5


def _condition(inputs: list[torch.Tensor]) -> float | None:
    """The highest among the matrices that are not singular. None if there is no matrix."""
    matrices = [x.to(torch.complex128) for x in inputs if x.dim() >= 2 and x.numel() and x.isfinite().all()]
    return max((torch.linalg.cond(a).nan_to_num(0, 0).max().item() for a in matrices), default=None)


def _eliminates(failure: Failure) -> bool:
    """Whether the file divides in steps over matrices: in a loop, or in straight code that takes them apart."""
    takes_steps = failure.nodes("Loop") or min(len(failure.nodes(op)) for op in ("Div", "Slice", "Sub")) >= 2
    is_other_work = failure.nodes("DFT") or failure.nodes(dtypes=[torch.float64])
    return bool(takes_steps and failure.nodes("Div")) and not is_other_work


def _is_within_conditioning(failure: Failure) -> bool:
    condition = _condition([x for x in failure.inputs if x.dtype in _SINGLES])
    if condition is None or not _eliminates(failure):
        return False
    if invariant := re.search(r"is off by ([\d.]+) roundings", failure.message):  # Of a factorization.
        return float(invariant[1]) < _FEW
    if len(failure.actual) != len(failure.expected):
        return False
    share = min(max(condition, _FEW), _WORST) * torch.finfo(torch.float32).eps
    return bool(failure.actual) and all(
        _is_near(*pair, share) for pair in zip(failure.actual, failure.expected, strict=True)
    )


def _is_near(actual: torch.Tensor, expected: torch.Tensor, share: float) -> bool:
    if expected.is_complex() and not actual.is_complex():
        expected = torch.view_as_real(expected.resolve_conj())
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if expected.dtype not in _SINGLES or not expected.numel():
        return torch.equal(actual, expected)
    largest = expected.abs().nan_to_num(0, 0).max().item()
    return torch.allclose(actual, expected, rtol=0, atol=share * largest, equal_nan=True)


def _only_result(failure: Failure) -> tuple[torch.Tensor, torch.Tensor] | None:
    """The actual and the expected one, if there is one alone, of the right shape and in float32."""
    results = [*failure.actual, *failure.expected]
    if len(results) != 2 or {(x.dtype, x.shape) for x in results} != {(torch.float32, results[0].shape)}:
        return None
    return results[0], results[1]


def _cancels_in_a_recurrence(failure: Failure) -> bool:
    """A loop over a degree, whose inputs broadcast to its result, of which every result has half its digits."""
    pair = _only_result(failure)
    if not pair or not all(map(failure.nodes, ("Loop", "Sub"))) or failure.nodes("MatMul", "Gemm", "Exp"):
        return False
    sizes = [size for x in failure.inputs for size in zip(x.shape[::-1], pair[0].shape[::-1], strict=False)]
    if any(x.ndim > pair[0].ndim for x in failure.inputs) or any(own not in (1, size) for own, size in sizes):
        return False
    return torch.allclose(*pair, rtol=2**-12, atol=2**-12, equal_nan=True)


def _rounds_a_phase(failure: Failure) -> bool:
    """Waves of the size |x|^(-1/4) and the phase |x|^(3/2), for negative x: those of Airy's function."""
    pair = _only_result(failure)
    if not pair or not all(map(failure.nodes, ("Sin", "Cos", "Sqrt"))):
        return False
    if [x.shape for x in failure.inputs] != [pair[0].shape]:
        return False
    depth = (-failure.inputs[0].double()).clamp(min=1)
    drift = (2 * torch.finfo(torch.float32).eps * depth**1.5).clamp(max=2) * depth**-0.25
    is_close = torch.isclose(*pair, rtol=1.3e-6, atol=1e-5, equal_nan=True)
    return bool((is_close | ((pair[0] - pair[1]).abs() <= drift)).all())


def _graded_matrix() -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)
    left, right = torch.linalg.qr(torch.randn(2, 12, 12, generator=generator, dtype=torch.float64)).Q
    return (left * torch.logspace(0, -5, 12, dtype=torch.float64) @ right).float()


ILL_CONDITIONED = Limitation(
    reason="without float64, a matrix's condition number magnifies the rounding of each step",
    stage="mismatch",
    explains=_is_within_conditioning,
    # Of many matrices, since the error in one may happen to be less than PyTorch's.
    witness=Witness(torch.linalg.inv, sample(torch.stack([_graded_matrix().roll(k, 1) for k in range(12)]))),
)

# These two are for a device that has no CPU to fall back to.
CANCELLING_RECURRENCE = Limitation(
    reason="without float64, a polynomial's terms cancel near its roots and leave their rounding",
    stage="mismatch",
    explains=_cancels_in_a_recurrence,
    witness=Witness(
        torch.special.hermite_polynomial_he, sample(torch.linspace(4.05, 4.13, 200), torch.full([200], 8.0))
    ),
)
ROUNDED_PHASE = Limitation(
    reason="without float64, the phase of Airy's function is rounded, and it grows faster than the argument",
    stage="mismatch",
    explains=_rounds_a_phase,
    witness=Witness(torch.special.airy_ai, sample(-torch.logspace(3, 6, 50))),
)
