"""Matrices that are hard on an algorithm, and the means to keep resized samples meaningful."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

import torch

from atenforge.conformance import Make, Sample, sample


def _unitary(make: Make, height: int, width: int) -> torch.Tensor:
    return torch.linalg.qr(make(height, width, dtype=torch.promote_types(make.dtype, torch.float64))).Q


def graded(make: Make, height: int, width: int, condition: float) -> torch.Tensor:
    """Its singular values fall evenly, on a log scale, from 1 to 1 / condition."""
    inner = min(height, width)
    values = condition ** -torch.linspace(0, 1, inner, dtype=torch.float64)
    return (_unitary(make, height, inner) * values @ _unitary(make, width, inner).mH).to(make.dtype)


def of_rank(make: Make, height: int, width: int, rank: int) -> torch.Tensor:
    """Of small integers, so that no rounding raises its rank."""

    def whole(*shape: int) -> torch.Tensor:
        x = make(*shape, low=-4, high=4)
        return torch.complex(x.real.round(), x.imag.round()) if x.is_complex() else x.round()

    return whole(height, rank) @ whole(rank, width)


def _condition(make: Make) -> float:
    return 1e7 if make.dtype == torch.float64 else 1e5


def squares(make: Make) -> Iterator[Sample]:
    yield sample(make(2, 4, 4))


def invertible(make: Make) -> Iterator[Sample]:
    yield sample(graded(make, 64, 64, _condition(make)))
    yield sample(torch.stack([graded(make, 7, 7, _condition(make)), torch.eye(7, dtype=make.dtype).roll(1, 0)]))
    yield sample(torch.tensor([[1e-20, 1], [1, 1]], dtype=make.dtype))
    yield sample(make(6, 6) * torch.logspace(-12, 12, 6)[:, None])


def systems(make: Make) -> Iterator[Sample]:
    for matrix in invertible(make):
        yield sample(matrix.input, make(matrix.input.shape[-1], 3))
    yield sample(make(3, 4, 4), make(3, 4))
    yield sample(make(3, 1, 4, 4), make(2, 5, 4), left=False)


def positive_definite(make: Make) -> Iterator[Sample]:
    root = graded(make, 64, 64, _condition(make) ** 0.5)
    yield sample(root @ root.mH)
    # Only one triangle is read.
    for upper in (False, True):
        yield sample(make(2, 5, 5) + 60 * torch.eye(5), upper=upper)


def any_rank(make: Make) -> Iterator[Sample]:
    yield sample(graded(make, 64, 64, 1e14))
    yield sample(of_rank(make, 40, 24, 5))
    yield sample(torch.ones(33, 33, dtype=make.dtype))
    yield sample(torch.stack([of_rank(make, 4, 7, 2), make(4, 7), torch.zeros(4, 7), torch.eye(4, 7).flip(0)]))
    yield sample(_unitary(make, 9, 9).to(make.dtype))
    limits = torch.finfo(make.dtype)
    yield sample(torch.stack([make(5, 3) * (limits.max / 1e3), make(5, 3) * (limits.tiny * 1e3)]))


def hermitian(make: Make) -> Iterator[Sample]:
    for matrix in any_rank(make):
        size = min(matrix.input.shape[-2:])
        square = matrix.input[..., :size, :size]
        yield sample(square + square.mH)
    basis = _unitary(make, 12, 12)
    yield sample((basis * torch.tensor([-1, 0, 1]).repeat(4) @ basis.mH).to(make.dtype))
    yield sample(make(2, 5, 5), "U")


def clear_rank(make: Make) -> Iterator[Sample]:
    """No singular value is near a tolerance."""
    yield sample(of_rank(make, 64, 48, 9))
    yield sample(torch.stack([of_rank(make, 4, 7, 2), make(4, 7), torch.zeros(4, 7)]))
    spread = torch.stack([graded(make, 5, 4, 1e3), 100 * graded(make, 5, 4, 1e3)])
    yield sample(spread, atol=0.05)
    yield sample(spread, atol=0.5, rtol=0.005)
    yield sample(spread, rtol=torch.tensor([0.5, 0.005]))


def cutoffs(make: Make) -> Iterator[Sample]:
    spread = torch.stack([graded(make, 5, 4, 1e3), 100 * graded(make, 5, 4, 1e3)])
    yield sample(spread, 0.05)
    yield sample(spread, torch.tensor([0.5, 0.005]))


def deficient_systems(make: Make) -> Iterator[Sample]:
    yield sample(of_rank(make, 30, 12, 4), make(30, 2), driver="gelsd")
    yield sample(of_rank(make, 5, 9, 3), make(5), driver="gelss")
    yield sample(graded(make, 6, 4, 1e3), make(6, 3), 0.05, driver="gelsd")
    yield sample(make(2, 6, 3), make(2, 6), driver="gelsd")


def condition_orders(make: Make) -> Iterator[Sample]:
    for order in (2, -2, 1, -1, torch.inf, -torch.inf, "fro", "nuc"):
        yield sample(torch.stack([graded(make, 4, 4, 1e4), make(4, 4)]), order)
    yield sample(torch.ones(3, 3, dtype=make.dtype), 1)
    yield sample(make(2, 0, 0), 1)


def exponents(make: Make) -> Iterator[Sample]:
    skew = make(32, 32)
    yield sample(skew - skew.mH)
    yield sample(torch.stack([make(4, 4) * 1e-6, make(4, 4), torch.zeros(4, 4), make(4, 4).triu(1) * 100]))
    yield sample(torch.tensor([[-49, 24], [-64, 31]], dtype=make.dtype))


def separated_eigenvalues(make: Make) -> Iterator[Sample]:
    """Rounding moves none of them far."""
    yield sample(make(24, 24))
    cycle = torch.eye(6, dtype=make.dtype).roll(1, 0)
    yield sample(torch.stack([cycle, make(6, 6).triu(), torch.zeros(6, 6), torch.ones(6, 6), cycle @ cycle]))
    scales = torch.logspace(-9, 9, 5)
    yield sample(make(5, 5) * scales / scales[:, None])


def defective(make: Make) -> Iterator[Sample]:
    jordan = torch.ones(7, dtype=make.dtype).diag(1)
    basis = _unitary(make, 8, 8).to(make.dtype)
    yield sample(torch.stack([jordan, jordan.mT + torch.eye(8), basis @ jordan @ basis.mH]))


def indefinite(make: Make) -> Iterator[Sample]:
    """A small diagonal calls for blocks of two. Only the lower triangle is read."""
    for hermitian in (False, True):
        yield sample(make(3, 9, 9) * (1 - 0.9 * torch.eye(9)), hermitian=hermitian)
    yield sample(make(40, 40))
    yield sample(torch.eye(4, dtype=make.dtype).flip(0))


def indefinite_systems(make: Make) -> Iterator[Sample]:
    for matrix in indefinite(make):
        factors = torch.linalg.ldl_factor(matrix.input, **matrix.kwargs)
        yield sample(*factors, make(*matrix.input.shape[:-1], 2), **matrix.kwargs)
    # No factorization has a pivot above its own row, but PyTorch accepts one.
    yield sample(make(3, 3), torch.tensor([2, 2, 1], dtype=torch.int32), make(3, 2))


def unpacking_flags(make: Make) -> Iterator[Sample]:
    for data, pivots in ((True, False), (False, True)):
        yield sample(*torch.linalg.lu_factor(make(2, 4, 3)), data, pivots)


def vandermonde(make: Make) -> Iterator[Sample]:
    yield sample(make(4))
    yield sample(make(4), 3, True)
    yield sample(make(4), 0)


def dominant(position: int = 0) -> Callable[[Sample], Sample]:
    """Makes that tensor's diagonal outweigh the rest of its row: then it is far from singular."""

    def mend(resized: Sample) -> Sample:
        tensors = resized.tensors
        a = tensors[position]
        weights = 1 + a.abs().sum(-1, keepdim=True) + a.abs().sum((-2, -1), keepdim=True)
        tensors[position] = torch.where(torch.eye(*a.shape[-2:], dtype=torch.bool), weights, a)
        return resized.with_tensors(tensors)

    return mend


def redrawn(resized: Sample) -> Sample:
    """Resizing repeats values, which makes pivots tie and small matrices singular."""
    generator = torch.Generator().manual_seed(0)
    a = resized.input
    return dataclasses.replace(resized, input=torch.randn(a.shape, dtype=a.dtype, generator=generator))


def with_a_right_side(resized: Sample) -> Sample | None:
    """LAPACK's gelsd takes a right side of no columns for a fault of its caller, which PyTorch does not prevent."""
    a, b = resized.tensors[:2]
    return None if resized.kwargs.get("driver") == "gelsd" and a.numel() and not b.numel() else redrawn(resized)


def refactored(position: int, factor: Callable[..., tuple[torch.Tensor, ...]]) -> Callable[[Sample], Sample | None]:
    """Puts a true factorization and its pivots at that position and the next."""

    def mend(resized: Sample) -> Sample | None:
        tensors = resized.tensors
        options = {name: value for name, value in resized.kwargs.items() if name == "hermitian"}
        try:
            factors = factor(redrawn(Sample(tensors[position])).input, **options)
        except RuntimeError:
            return None
        if factors[1].shape != tensors[position + 1].shape:
            return None
        tensors[position : position + 2] = (x.contiguous() for x in factors)
        return resized.with_tensors(tensors)

    return mend


def of_both_layouts(a: torch.Tensor) -> list[torch.Tensor]:
    """For the gradient, these keep the factors of the matrix or those of its transpose, as its strides suit."""
    return [result for x in (a, a.mT) for result in (x.det(), x.slogdet()[1], torch.linalg.solve(x, a[..., :2].cos()))]
