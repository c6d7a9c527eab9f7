"""The eigenvalues and eigenvectors of a Hermitian matrix, by way of a real tridiagonal one.

Householder reflections reduce the matrix (Golub and Van Loan, Matrix Computations, 8.3.1). Cuppen's divide and conquer
(8.4.4) then cuts it into blocks of one row, and joins neighbours until one block is left. All the joins of a level
happen at once. Each is an eigenproblem D + z zᵀ with a diagonal D, whose eigenvalues are the roots of the secular
equation 1 + Σ zᵢ² / (dᵢ - λ) = 0, one after each pole dᵢ.

LAPACK deflates poles that are equal or have no weight, which makes each join a different size. Here they are moved
apart, and given a weight, by an amount far below rounding error. That works because a root is held as its offset from
the nearer pole, so every dᵢ - λ is accurate however small it is. The vectors are orthogonal because they come from
the z for which the computed roots are exact (Gu and Eisenstat 1994).
"""

from __future__ import annotations

import torch

from atenforge.ops import Builder, Dim, Tensor
from atenforge.ops.linalg import qr
from atenforge.ops.linalg.blocks import first, full_length, peel, rest, with_shape
from atenforge.ops.linalg.matrices import MATRIX, adjoint, corner, grid, ranked, take_rows

# The least distance between two poles, and the least magnitude of an entry of z.
_NUDGE = 2.0**-160
# What is smaller than this comes from nudging, and is set back to zero.
_TRACE = 2.0**-130
# No root is nearer to a pole: about the least weight over the largest sum of the other terms.
_LEAST_OFFSET = _NUDGE**3 * 2.0**-20
# Each halves the logarithm of the ratio of an offset's bounds, from below 2⁹ to the rounding of a float64.
_BISECTIONS = 62


def diagonalize(g: Builder, a: Tensor) -> tuple[Tensor, Tensor]:
    """Ascending Λ, and V, in A = V Λ Vᴴ. A is finite, scaled to about 1, and has two rows or more."""
    diagonal, couplings, reflections = _reduce(g, a)
    values, vectors = _divide_and_conquer(g, diagonal, couplings)
    vectors = vectors.to(a.dtype)
    return values, g.cat([first(vectors, -2), reflections.times(rest(vectors, -2))], -2)


def _reduce(g: Builder, a: Tensor) -> tuple[Tensor, Tensor, qr.QR]:
    """The diagonal and subdiagonal of Qᴴ A Q, and the reflections of Q, which leave the first row alone."""
    steps = a.shape[-1] - 1

    def annihilate(_: Dim, block: Tensor) -> list[Tensor]:
        leading, trailing = first(block, -1), rest(block, -2, -1)
        v, tau, beta = qr.reflector(g, rest(leading, -2))
        # Hᴴ A H = A - v wᴴ - w vᴴ, with p = τ A v and w = p - τ* (vᴴ p) v / 2.
        p = trailing @ v * tau
        w = p - v * (adjoint(v) @ p * tau.conj() * 0.5)
        trailing -= g.cat([v, w], -1) @ adjoint(g.cat([w, v], -1))
        numbers = (g.squeeze(x, -1) for x in (first(leading.real, -2), beta, tau))
        return [trailing, full_length(g, v, -2, steps), *numbers]

    last, vs, diagonal, couplings, taus = peel(g, steps, annihilate, a)
    diagonal = g.cat([diagonal, last.real], -2)
    return g.squeeze(diagonal, -1), g.squeeze(couplings, -1), qr.QR(g.transpose(vs), g.squeeze(taus, -1))


def _next_power_of_two(g: Builder, size: Dim) -> tuple[Dim, Dim]:
    """Its exponent, and itself."""
    if isinstance(size, int):
        return (size - 1).bit_length(), 1 << (size - 1).bit_length()
    powers = g.tensor([2**exponent for exponent in range(32)])
    exponent = g.sum((powers < size).to(torch.int64))
    return g.size_from(exponent, low=0), g.size_from(g.take(powers, 0, exponent), low=1)


def _divide_and_conquer(g: Builder, diagonal: Tensor, couplings: Tensor) -> tuple[Tensor, Tensor]:
    *batch, size = diagonal.shape
    levels, padded = _next_power_of_two(g, size)
    # The rows that fill up to a power of two are uncoupled, and lie above every eigenvalue, so they end up last.
    diagonal = g.pad(diagonal, {-1: (0, padded - size)}, 4 * size)
    couplings = g.pad(couplings, {-1: (0, padded - size + 1)})
    # A cut takes its coupling's magnitude off the diagonal on both sides, which leaves a difference of rank one.
    leaves = diagonal - abs(couplings) - g.take(abs(couplings), -1, g.arange(padded) - 1)

    def join_level(_: Dim, vectors: Tensor, values: Tensor) -> list[Tensor]:
        """Row i of `vectors` holds only the columns of its own block, so each level doubles their number."""
        half = vectors.shape[-1]
        pairs = padded // (2 * half)
        cuts = g.take(couplings, -1, g.unsqueeze(g.arange(pairs) * (2 * half) + (half - 1), 1))
        values, vectors = _join(
            g, g.reshape(values, [*batch, pairs, 2 * half]), g.reshape(vectors, [*batch, pairs, 2, half, half]), cuts
        )
        return [g.reshape(vectors, [*batch, padded, 2 * half]), g.reshape(values, [*batch, padded])]

    ones = g.full([*batch, padded, 1], 1, torch.float64)
    vectors, values = g.loop(join_level, [ones, leaves], count=levels, reshaping=[0])
    return g.narrow(values, -1, 0, size), corner(with_shape(vectors, [*batch, padded, padded]), size, size)


def _join(g: Builder, values: Tensor, vectors: Tensor, cuts: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues [..., 2 m] and vectors [..., 2, m, 2 m] of two blocks, whose own vectors are [..., 2, m, m]."""
    # z is made of the two rows of eigenvectors that meet at the cut: one block's last, and the other's first.
    above, below = g.select(g.select(vectors, -2, -1), -2, 0), g.select(g.select(vectors, -2, 0), -2, 1)
    z = with_shape(g.cat([above, below * g.op.Sign(cuts)], -1), values.shape) * g.sqrt(abs(cuts))
    poles, order = ranked(values, descending=False)
    roots, basis = _rank_one_update(g, poles, g.gather(z, -1, order))
    # The inverse of `order`, which puts the rows back as they were before the poles were sorted.
    places = g.scatter(order, -1, order, g.expand(g.positions(order, -1), order.shape))
    basis = g.unflatten(take_rows(basis, places), -2, [2, vectors.shape[-1]])
    return _without_traces(roots), vectors @ _without_traces(basis)


def _without_traces(x: Tensor) -> Tensor:
    return x * (abs(x) > _TRACE).to(x.dtype)


def _rank_one_update(g: Builder, poles: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and vectors of D + z zᵀ, for ascending poles. Inside, rows are roots and columns poles."""
    weights = g.unsqueeze(g.maximum(z * z, _NUDGE**2), -2)
    differences = g.unsqueeze(poles, -2) - g.unsqueeze(poles, -1)
    root, pole = grid(differences)
    differences += (pole - root).to(torch.float64) * _NUDGE
    origins, offsets = _roots(g, differences, weights)
    gaps = take_rows(differences, origins) - offsets
    # zᵢ² = Π (λⱼ - dᵢ) / Π (dⱼ - dᵢ), with each root over the pole next to it that keeps the ratio below 1.
    last = poles.shape[-1] - 1
    following = g.take(differences, -2, g.minimum(pole + 1, last))
    divisors = g.where(root == last, -1, g.where(root < pole, differences, following))
    exact_z = g.sqrt(g.reduce("ReduceProd", gaps / divisors, -2, keepdim=True))
    # The vector of λⱼ has the entries zᵢ / (dᵢ - λⱼ). Times its offset, none exceeds its zᵢ, so no square overflows.
    basis = g.where(g.unsqueeze(z, -2) < 0, -exact_z, exact_z) * (-offsets / gaps)
    basis /= g.reduce("ReduceL2", basis, -1, keepdim=True)
    return g.gather(poles, -1, origins) + g.squeeze(offsets, -1), g.transpose(basis)


def _roots(g: Builder, differences: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each root's nearer pole, and as a column its offset from that. `differences[j, i]` is dᵢ - dⱼ."""
    root, _ = grid(differences)
    last = differences.shape[-1] - 1

    def lies_below_root(from_origin: Tensor, offsets: Tensor) -> Tensor:
        """Between two poles the secular function rises from -∞ to ∞, so it is negative below its root."""
        return g.sum(weights / (from_origin - offsets), -1, keepdim=True) < -1

    # The last root has no pole above it, and lies within the sum of the weights.
    following = g.expand(g.minimum(root + 1, last), [*differences.shape[:-1], 1])
    reach = g.where(root == last, 2 * g.sum(weights, MATRIX, keepdim=True), g.gather(differences, -1, following) * 0.5)
    from_above = lies_below_root(differences, reach) & (root < last)
    origins = g.squeeze(root + from_above.to(torch.int64), -1)
    from_origin = take_rows(differences, origins)

    def bisect(_: Dim, nearest: Tensor, ratio: Tensor) -> list[Tensor]:
        """The offset lies between `nearest` and `ratio` times that."""
        ratio = g.sqrt(ratio)
        middle = nearest * ratio
        return [g.where(lies_below_root(from_origin, middle) ^ from_above, middle, nearest), ratio]

    nearest = (1 - 2 * from_above.to(torch.float64)) * _LEAST_OFFSET
    return origins, g.loop(bisect, [nearest, reach / _LEAST_OFFSET], count=_BISECTIONS)[0]
