"""Samples for the overloads and the corners that no OpInfo reaches."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from atenforge.conformance import Make, Sample, sample

_EQUATIONS: dict[str, list[tuple[int, ...]]] = {
    "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "bqhd,bkhd->bhkq": [(2, 4, 3, 5), (2, 6, 3, 5)],
    "bhwc,hkc->bhwk": [(2, 3, 4, 5), (3, 6, 5)],
    "bsd,dhk->bshk": [(2, 3, 4), (4, 5, 6)],
    "abcd,cde->eba": [(2, 3, 4, 5), (4, 5, 6)],
    "...ij,...jk": [(2, 1, 3, 4), (5, 4, 6)],
    "i...j,j...->...i": [(2, 3, 4, 5), (5, 4)],
    "...i->i": [(2, 3, 4)],
    "bA, Aa": [(2, 3), (3, 4)],
    "iii->i": [(3, 3, 3)],
    "ii": [(3, 3)],
    "ijij,jk->ki": [(2, 3, 2, 3), (3, 4)],
    "ij,jk->ik": [(2, 1), (3, 4)],
    "ij,kj->ik": [(2, 0), (4, 0)],
    "i,i,i->": [(3,), (1,), (3,)],
    ",i->i": [(), (3,)],
    "bn,anm,bm->ba": [(2, 5), (3, 5, 4), (2, 4)],
    "ab,bc,cd,de->ea": [(2, 3), (3, 4), (4, 5), (5, 2)],
}


def equations(make: Make) -> Iterator[Sample]:
    for equation, shapes in _EQUATIONS.items():
        yield sample(equation, [make(*shape, low=-2, high=2) for shape in shapes])
    chain = [make(*shape, low=-2, high=2) for shape in [(2, 3), (3, 4), (4, 5), (5, 2)]]
    yield sample("ab,bc,cd,de->ae", chain, path=[1, 2, 0, 2, 0, 1])


def trilinear(make: Make) -> Iterator[Sample]:
    x, weight, y = (make(*shape, low=-2, high=2) for shape in [(2, 3), (5, 3, 4), (2, 4)])
    yield sample(x, weight, y, [1, 3], [0], [1, 2], [2, 3])


def int8_matrices(make: Make) -> Iterator[Sample]:
    yield sample(make(17, 8, low=-128, high=127), make(8, 16, low=-128, high=127))


def transposed_operands(make: Make) -> Iterator[Sample]:
    """The shapes are those before each matrix is transposed."""
    for a, b in [((4, 3), (4,)), ((4,), (3, 4)), ((2, 4, 3), (4,)), ((4, 3), (2, 5, 4)), ((0, 3), (0,))]:
        yield sample(make(*a, low=-2, high=2), make(*b, low=-2, high=2))


def unread_addend(make: Make) -> Iterator[Sample]:
    yield sample(torch.full([2, 4], math.nan, dtype=make.dtype), make(2, 3), make(3, 4), beta=0)
    yield sample(make(4), make(2, 0), make(0, 4), beta=2)


def groups(make: Make) -> Iterator[Sample]:
    """PyTorch wants each row to fill whole blocks of 16 bytes."""

    def matrices(*shape: int) -> torch.Tensor:
        return make(*shape, low=-1, high=1)

    def ends(*values: int) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.int32)

    yield sample(matrices(7, 8), matrices(3, 8, 16), ends(2, 2, 7))
    yield sample(matrices(7, 8), matrices(3, 8, 16), ends(0, 7, 7))
    yield sample(matrices(3, 5, 8), matrices(8, 24), ends(8, 8, 24))
    yield sample(matrices(5, 24), matrices(24, 8), ends(8, 8, 16))
    yield sample(matrices(3, 5, 8), matrices(3, 8, 16))
