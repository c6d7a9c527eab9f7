"""Why samples fail on ONNX Runtime's WebGPU provider.

WGSL lets a device flush subnormal numbers, and bounds the error of its functions only loosely or only in some range
(its specification, "Floating Point Evaluation"). What the provider itself gets wrong is repaired, in
`ops/runtimes/webgpu/repairs/`, but for two things whose repair would slow down every model.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch
from torch.nn import functional

from atenforge.conformance.limitations.conditioning import ILL_CONDITIONED
from atenforge.conformance.limitations.rules import Failure, Limitation, Witness
from atenforge.conformance.spec.samples import sample

_SINGLE = torch.finfo(torch.float32)
_ON_DEVICE = (torch.float16, torch.bfloat16, torch.float32, torch.complex64)
_INDEXING = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")
_SUMMING = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_ROUNDINGS = 8
# The software driver reduces an angle rightly up to here. WGSL promises no more than pi.
_LARGEST_ANGLE = 1e6


def _real(x: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def _pairs(failure: Failure) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """What the device gave and what it should have. A complex result has its axis of two in the file."""
    for actual, expected in zip(failure.actual, failure.expected, strict=True):
        is_packed = expected.is_complex() and not actual.is_complex()
        yield torch.view_as_complex(actual.contiguous()) if is_packed else actual, expected


def _are_comparable(failure: Failure) -> bool:
    has_all = 0 < len(failure.actual) == len(failure.expected)
    return has_all and all((a.dtype, a.shape) == (b.dtype, b.shape) for a, b in _pairs(failure))


def _differing(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """By more than the loosest tolerance that a case has for a result of that dtype."""
    if not (expected.is_floating_point() or expected.is_complex()):
        return actual != expected
    tolerance = max(1e-4, 2 * torch.finfo(expected.dtype).eps)
    return ~torch.isclose(actual, expected, rtol=tolerance, atol=1e-5, equal_nan=True)


def _where_any(
    failure: Failure, has_trait: Callable[[torch.Tensor], torch.Tensor], result: torch.Tensor
) -> torch.Tensor:
    """The elements of a result that read an input's element with the trait: by broadcasting, or along last axes."""
    marked = torch.zeros(result.shape, dtype=torch.bool)
    for x in (x for x in failure.inputs if x.dtype in _ON_DEVICE):
        found = has_trait(_real(x)).any(-1) if x.is_complex() else has_trait(x)
        while found.ndim > result.ndim:
            found = found.any(-1)
        sizes = zip(found.shape[::-1], result.shape[::-1], strict=False)
        if all(own in (1, size) for own, size in sizes):
            marked |= found
    return marked


def _differs_only_under(failure: Failure, has_trait: Callable[[torch.Tensor], torch.Tensor]) -> bool:
    if not _are_comparable(failure):
        return False
    wrong = [(_differing(a, b), _where_any(failure, has_trait, b)) for a, b in _pairs(failure)]
    is_met = any(differs.any() for differs, _ in wrong)
    return is_met and not any((differs & ~marked).any() for differs, marked in wrong)


def _is_subnormal(x: torch.Tensor) -> torch.Tensor:
    return (x != 0) & (x.double().abs() < _SINGLE.tiny)


def _meets_subnormals(failure: Failure) -> bool:
    return _differs_only_under(failure, _is_subnormal) or _counts_subnormals_elsewhere(failure)


def _counts_subnormals_elsewhere(failure: Failure) -> bool:
    """Whole counts have the right total, and no more items have moved between them than are subnormal."""
    count = sum(int(_is_subnormal(x).sum()) for x in failure.inputs if x.dtype in (torch.bfloat16, torch.float32))
    if not count or not _are_comparable(failure) or any(x.is_complex() for x in failure.expected):
        return False
    errors = [actual.double() - expected.double() for actual, expected in _pairs(failure)]
    return all(torch.equal(x, x.round()) and x.sum() == 0 and x.abs().sum() <= 2 * count for x in errors)


def _meets_large_angles(failure: Failure) -> bool:
    has_angles = failure.nodes("Sin", "Cos", "Tan", dtypes=[torch.float32])
    return bool(has_angles) and _differs_only_under(failure, lambda x: x.isfinite() & (x.abs() > _LARGEST_ANGLE))


def _casts_what_no_integer_holds(failure: Failure) -> bool:
    if not failure.nodes("Cast") or not all(x.dtype in (torch.int32, torch.int64) for x in failure.expected):
        return False
    limit = min((torch.iinfo(x.dtype).max for x in failure.expected), default=0)
    return _differs_only_under(failure, lambda x: ~(x.double().abs() < limit))


def _is_as_rough_as_exp(failure: Failure) -> bool:
    """WGSL allows exp(x) 3 + 2 |x| units in the last place, and defines pow, sinh and cosh by it."""
    if not failure.nodes("Exp", "Pow", "Sinh", "Cosh", dtypes=[torch.float32]) or not _are_comparable(failure):
        return False
    for actual, expected in _pairs(failure):
        if expected.dtype not in (torch.float32, torch.complex64):
            if _differing(actual, expected).any():
                return False
            continue
        size = expected.abs().double()
        allowed = 1e-5 + (1.3e-6 + (3 + 2 * size.log().abs()) * _SINGLE.eps) * size
        is_same = torch.isclose(actual, expected, rtol=0, atol=0, equal_nan=True)
        if not (is_same | (((actual - expected).abs() <= allowed) & size.isfinite())).all():
            return False
    return True


def _is_off_where_terms_cancel(failure: Failure) -> bool:
    """Every element is within a few roundings of the largest, which only a far smaller one can fail by."""
    if not failure.nodes(*_SUMMING, dtypes=[torch.float32]) or not _are_comparable(failure):
        return False
    for actual, expected in _pairs(failure):
        is_single = expected.dtype in (torch.float32, torch.complex64) and expected.numel() > 0
        slack = _ROUNDINGS * _SINGLE.eps * expected.abs().nan_to_num(0, 0).max().item() if is_single else 0
        if not torch.allclose(actual, expected, rtol=0, atol=slack, equal_nan=True):
            return False
    return True


def _answers_a_wrong_index(failure: Failure) -> bool:
    is_about_index = failure.says(r"the lowering alone answers.*index.* out of (bounds|range)")
    has_indices = any(x.dtype in (torch.int32, torch.int64) for x in failure.inputs)
    return is_about_index and has_indices and bool(failure.nodes(*_INDEXING))


def _slides_over_nothing(failure: Failure) -> bool:
    is_kernel = failure.says(r"running (Conv|ConvTranspose|MaxPool|AveragePool) node[^\n]*Invalid dispatch group size")
    return is_kernel and failure.has_empty_input


LIMITATIONS = [
    Limitation(
        reason="the device reads a subnormal float32 or bfloat16 as zero",
        stage="mismatch",
        explains=_meets_subnormals,
        witness=Witness(torch.log, sample(torch.tensor([1e-40, 1.0]))),
    ),
    Limitation(
        reason="the device's sine and cosine have no correct digit for an angle of many millions",
        stage="mismatch",
        explains=_meets_large_angles,
        witness=Witness(torch.sin, sample(torch.tensor([1e20, 3e25, 1.0]))),
    ),
    Limitation(
        reason="a float that an integer dtype can't hold is saturated, where PyTorch on x86 gives the lowest integer",
        stage="mismatch",
        explains=_casts_what_no_integer_holds,
        witness=Witness(torch.Tensor.long, sample(torch.tensor([torch.inf, 1e30, 1.0]))),
    ),
    Limitation(
        reason="the device's exp and pow lose a unit in the last place for each unit of the result's logarithm",
        stage="mismatch",
        explains=_is_as_rough_as_exp,
        witness=Witness(torch.exp, sample(torch.linspace(40, 88, 500))),
    ),
    ILL_CONDITIONED,
    Limitation(
        reason="the device adds a product's terms in another order than PyTorch, which shows where they cancel",
        stage="mismatch",
        explains=_is_off_where_terms_cancel,
        witness=Witness(torch.mm, sample(*torch.randn(2, 32, 32, generator=torch.Generator().manual_seed(0)) * 100)),
    ),
    Limitation(
        reason="an index from a tensor that is out of bounds does not fail the run on the device",
        stage="mismatch",
        explains=_answers_a_wrong_index,
        witness=Witness(torch.index_select, sample(torch.ones(3), 0, torch.tensor([5])), "errors"),
    ),
    Limitation(
        reason="the provider's convolutions and pools fail on a batch that is empty at run time",
        stage="run",
        explains=_slides_over_nothing,
        witness=Witness(functional.conv1d, sample(torch.ones(2, 3, 6), torch.ones(4, 3, 2)), "dynamic"),
    ),
]
