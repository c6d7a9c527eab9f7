"""Jacobi's method: plane rotations, swept over all pairs of rows until none is left to make.

Round r of a sweep pairs row i with row (r - i) mod n. The pairs of a round are disjoint, so they all turn at once,
and the order is equivalent to the cyclic one, which converges (Luk and Park 1989).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch

from atenforge.ops import Builder, Dim, Tensor
from atenforge.ops.linalg.matrices import adjoint, diagonal, grid, identity, repeat, squared

# Convergence is quadratic, and takes about ten sweeps.
_MOST_SWEEPS = 100
_TOLERANCE = {torch.float32: 2.0**-22, torch.float64: 2.0**-48}
# In a matrix scaled to about 1, the diagonal entry below which relative accuracy is no longer sought.
_FLOOR = {torch.float32: 2.0**-40, torch.float64: 2.0**-200}


class Rotation(NamedTuple):
    """Row i becomes cos[i] times itself plus sin[i] times row partner[i]."""

    partner: Tensor
    cos: Tensor
    sin: Tensor
    turning: Tensor

    def __call__(self, a: Tensor) -> Tensor:
        return self.cos * a + self.sin * a.g.take(a, -2, self.partner)


class Rotated(NamedTuple):
    matrix: Tensor
    rotations: Tensor  # Their product J, if it was asked for.
    failed: Tensor  # For each matrix, whether it has not converged.


def _rotation(g: Builder, partner: Tensor, own: Tensor, coupling: Tensor) -> Rotation:
    """The smaller rotation that diagonalizes each Hermitian block [[own, coupling], [coupling*, partner's own]]."""
    i, j = grid(own)[0], g.unsqueeze(partner, 1)
    other = g.take(own, -2, partner)
    # Both rows of a pair must see the very same number, or their two halves make no rotation.
    coupling = g.where(i < j, coupling, g.take(coupling, -2, partner).conj())
    strength = squared(coupling)
    tolerance, floor = _TOLERANCE[own.dtype], _FLOOR[own.dtype]
    turning = (i != j) & (strength > tolerance**2 * (g.maximum(abs(own), floor) * g.maximum(abs(other), floor)))
    half_gap = (own - other) * 0.5
    radius = g.sqrt(half_gap * half_gap + strength)
    leads = (half_gap > 0) | ((half_gap == 0) & (i < j))
    # The smaller root of the tangent's quadratic (Golub and Van Loan, Matrix Computations, 8.5.2).
    tan = g.where(turning, coupling / (half_gap + g.where(leads, radius, -radius)), 0)
    secant = g.sqrt(1 + squared(tan))
    return Rotation(partner, 1 / secant, tan / secant, turning)


def _iterate(
    g: Builder,
    a: Tensor,
    turn: Callable[[Tensor, Tensor], tuple[Tensor, Rotation]],
    vectors: bool,
    unsettled: Callable[[Tensor], Tensor] | None = None,
) -> Rotated:
    """`turn(a, partner)` makes one round's rotations. `unsettled(a)` tells the rows that need another sweep."""
    size = a.shape[-2]
    at_rest = g.full([*a.shape[:-1], 1], False, torch.bool)

    def play_round(r: Dim, a: Tensor, product: Tensor, moved: Tensor) -> list[Tensor]:
        a, rotation = turn(a, (size + r - g.arange(size)) % size)
        return [a, rotation(product) if vectors else product, moved | rotation.turning]

    def sweep(_: Dim, a: Tensor, product: Tensor, moved: Tensor) -> list[Tensor]:
        a, product, moved = repeat(g, size, play_round, a, product, at_rest)
        return [a, product, moved & unsettled(a) if unsettled else moved]

    product, moved = identity(a, size, size if vectors else 1), at_rest
    if not a.is_empty:
        state = [a, product, unsettled(a) if unsettled else ~at_rest]
        a, product, moved = g.loop(sweep, state, count=_MOST_SWEEPS, while_=lambda *state: g.any(state[-1]))
    return Rotated(a, product, g.any(moved, (-2, -1)))


def orthogonalize_rows(g: Builder, a: Tensor, *, vectors: bool, cosine: float) -> Rotated:
    """J A, whose rows are orthogonal (Hestenes 1958). It stops once no angle between two has more than this cosine."""

    def unsettled(a: Tensor) -> Tensor:
        """One product, which costs far less than a sweep that finds nothing to do."""
        gram = a @ adjoint(a)
        i, j = grid(gram)
        own = g.maximum(diagonal(gram.real), _FLOOR[gram.real.dtype])
        oblique = squared(gram) > max(cosine, _TOLERANCE[own.dtype]) ** 2 * g.unsqueeze(own, -1) * g.unsqueeze(own, -2)
        return g.any(oblique & (i != j), -1, keepdim=True)

    def turn(a: Tensor, partner: Tensor) -> tuple[Tensor, Rotation]:
        coupling = g.sum(a * g.take(a, -2, partner).conj(), -1, keepdim=True)
        rotation = _rotation(g, partner, g.sum(squared(a), -1, keepdim=True), coupling)
        return rotation(a), rotation

    rotated = _iterate(g, a, turn, vectors or _drifts(a), unsettled)
    if not _drifts(a):
        return rotated
    rows, product, failed = rotated
    rows /= g.sqrt(g.sum(squared(product), -1, keepdim=True))
    return Rotated(rows, _unitary(product) if vectors else g.narrow(product, -1, 0, 1), failed)


def diagonalize(g: Builder, a: Tensor, *, vectors: bool) -> Rotated:
    """J A Jᴴ, which is diagonal, for a Hermitian A."""
    _, j = grid(a)

    def turn(a: Tensor, partner: Tensor) -> tuple[Tensor, Rotation]:
        across = g.unsqueeze(partner, 1)
        coupling = g.gather(a, -1, g.expand(across, [*a.shape[:-1], 1]))
        rotation = _rotation(g, partner, g.unsqueeze(diagonal(a.real), -1), coupling)
        return g.where(rotation.turning & (j == across), 0, rotation(adjoint(rotation(a)))), rotation

    rotated = _iterate(g, a, turn, vectors or _drifts(a))
    if not _drifts(a):
        return rotated
    product = _unitary(rotated.rotations)
    return Rotated(product @ a @ adjoint(product), product, rotated.failed)


def _drifts(a: Tensor) -> bool:
    """Whether hundreds of rotations, each only nearly unitary, add up to an error that shows in the result."""
    return a.real.dtype == torch.float32 and not a.is_empty


def _unitary(j: Tensor) -> Tensor:
    """The unitary matrix next to a nearly unitary one, by a step of Newton and Schulz's iteration."""
    excess = j @ adjoint(j) - identity(j, *j.shape[-2:])
    return j - excess @ j * 0.5
