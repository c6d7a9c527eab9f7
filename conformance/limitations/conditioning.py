"""The limitation that every device without float64 shares: its linear algebra rounds at each step, as PyTorch's does.

The two then differ by about as much as either does from the exact result.
"""

from __future__ import annotations

import torch

from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample

_SINGLES = (torch.float32, torch.complex64)
# The roundings of its largest element by which a result may miss, if the condition number is less than that.
_FEW = 32
# Beyond this condition number, the bound would let nearly anything pass.
_WORST = 2e5


def _condition(inputs: list[torch.Tensor]) -> float:
    """The highest among the matrices."""
    matrices = [x.to(torch.complex128) for x in inputs if x.dim() >= 2 and x.numel() and x.isfinite().all()]
    return max((torch.linalg.cond(a).nan_to_num(0, 0).max().item() for a in matrices), default=0)


def _eliminates(failure: Failure) -> bool:
    """Whether the file divides in steps over matrices: in a loop, or in straight code that takes them apart."""
    takes_steps = failure.nodes("Loop") or min(len(failure.nodes(op)) for op in ("Div", "Slice", "Sub")) >= 2
    return bool(takes_steps and failure.nodes("Div")) and not failure.nodes(dtypes=[torch.float64])


def _is_within_conditioning(failure: Failure) -> bool:
    condition = _condition([x for x in failure.inputs if x.dtype in _SINGLES])
    if not condition or not _eliminates(failure) or len(failure.actual) != len(failure.expected):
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
