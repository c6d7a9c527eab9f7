"""The poles and the ends of domains, and one step to either side."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import torch

from atenforge.conformance import Make, Sample, sample
from atenforge.conformance.spec.thresholds import around, at_thresholds
from atenforge.ops.special import bessel, gamma, incomplete_gamma, polynomials, probability

special = torch.special


def _at(*points: float) -> Callable[[Make], list[Sample]]:
    return lambda make: [sample(around(make.dtype, *points))]


def _normal_around_zero(make: Make) -> torch.Tensor:
    """For the functions in which PyTorch's intermediate results underflow on a subnormal number."""
    return torch.tensor([-1, 0, 1], dtype=make.dtype) * torch.finfo(make.dtype).tiny


def _saturated_digamma(x: torch.Tensor) -> torch.Tensor:
    """One step from a pole, PyTorch's result has the right sign and no right digit."""
    return x.digamma().clamp(-1e6, 1e6)


def _zeta_domain(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, 1), make(3, low=1, high=2))
    # For an offset that is not positive the exponent must be whole, and the offset must not.
    yield sample(around(make.dtype, 2)[:, None], around(make.dtype, -1, 0))


def _quadrant(make: Make) -> Iterator[Sample]:
    x = torch.cat([_normal_around_zero(make), torch.tensor([1.5], dtype=make.dtype)])
    yield sample(x[:, None], x)


def _whole_degrees(make: Make) -> Iterator[Sample]:
    yield sample(around(make.dtype, -1, 0.25, 1)[:, None], around(make.dtype, -1, 0, 1, 3))


CASES = [
    at_thresholds("lgamma", torch.lgamma, _at(-2, -1, 0.0, -0.0), gamma.lgamma),
    at_thresholds("digamma", _saturated_digamma, _at(-2, -1, 0.0, -0.0), gamma.digamma),
    at_thresholds("special.zeta", special.zeta, _zeta_domain, gamma.zeta),
    at_thresholds(
        "igamma",
        lambda a, x: [a.igamma(x), a.igammac(x)],
        _quadrant,
        incomplete_gamma.igamma,
        incomplete_gamma.igammac,
    ),
    at_thresholds("erfinv", torch.erfinv, _at(-1, 1), probability.erfinv),
    at_thresholds("special.ndtri", special.ndtri, _at(0, 1), probability.ndtri),
    at_thresholds("special.entr", special.entr, _at(0), probability.entr),
    at_thresholds(
        "special.bessel",
        lambda x: [
            f(x) for f in (special.bessel_y0, special.bessel_y1, special.modified_bessel_k0, special.modified_bessel_k1)
        ],
        lambda make: [sample(_normal_around_zero(make))],
        bessel.y0,
        bessel.y1,
        bessel.k0,
        bessel.k1,
    ),
    at_thresholds(
        "special.chebyshev_polynomial_u",
        special.chebyshev_polynomial_u,
        _whole_degrees,
        polynomials.LOWERINGS["chebyshev_polynomial_u"],
    ),
]
