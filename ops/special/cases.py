from __future__ import annotations

from typing import Any

import torch

from atenforge.conformance import OpCase, torch_version
from atenforge.conformance.spec.costs import Cost
from atenforge.ops import HALVES, INTEGERS
from atenforge.ops.special import bessel, gamma, incomplete_gamma, polynomials, probability, samples

_SINGLE, _DOUBLE = [torch.float32], [torch.float64]
_IN_FLOAT32 = [torch.float32, *INTEGERS]
_ROUNDED = [*HALVES, torch.float32]
_NEAR_POLES = "for negative x, PyTorch's rounding is magnified by the poles"
_ALIASES = {
    "digamma": "digamma",
    "erfinv": "erfinv",
    "gammainc": "igamma",
    "gammaincc": "igammac",
    "gammaln": "lgamma",
    "i0": "i0",
    "multigammaln": "mvlgamma",
    "psi": "digamma",
}


def _oscillating(case: OpCase, error: float) -> OpCase:
    return (
        case.tolerance(
            {torch.float64: (1e-12, error)},
            enabled_if=torch_version < "2.16",
            reason="where its asymptotic form takes over, PyTorch is off by this much: accuracy_test.py shows it",
        )
        .tolerance(
            {torch.float64: (1e-12, error)},
            mode="numerics",
            reason="the rounding of a huge argument's phase leaves only the wave's size right",
        )
        .judged_in_float64(dtypes=_IN_FLOAT32, reason="PyTorch rounds the phase of a large argument to float32")
    )


def _trigamma(case: OpCase, **scope: Any) -> OpCase:
    return case.tolerance(
        {torch.float64: (1e-9, 1e-12)},
        reason="PyTorch cuts trigamma's series short, and is off by up to 5e-10: accuracy_test.py shows it",
        **scope,
    )


def _near_poles(case: OpCase) -> OpCase:
    return case.tolerance(
        {torch.float64: (1e-9, 1e-12)},
        matcher=lambda given: given.argument(0, "n", 0) == 0 and samples.is_near_a_pole(given),
        reason="PyTorch's digamma is off by about 1e-16 over the distance to a pole: accuracy_test.py shows it",
    )


def _polygamma(case: OpCase) -> OpCase:
    _trigamma(case, matcher=lambda given: given.argument(0, "n") == 1)
    return _near_poles(case).judged_in_float64(dtypes=_ROUNDED, reason=_NEAR_POLES)


def _incomplete_gamma(case: OpCase) -> OpCase:
    return case.tolerance(
        {torch.float64: (1e-12, 1e-9)},
        matcher=lambda given: (given.input > 20).any(),
        reason="PyTorch's asymptotic series for a shape above 20 is off by this much: accuracy_test.py shows it",
    )


def _polynomial(name: str) -> OpCase:
    case = OpCase(f"special.{name}", polynomials.LOWERINGS[name])
    if name == "laguerre_polynomial_l":
        case.skip(
            reason="a degree of five million is as many turns of a Loop, which outlast the harness's patience",
            dtypes=_DOUBLE,
            mode="numerics",
            matcher=samples.has_degree_in_the_millions,
        )
    if name.startswith("hermite"):
        case.tolerance(
            {torch.float64: (1e-12, 1e-9)},
            mode="numerics",
            reason="near a root of degree 8, terms of about 1e6 cancel, and their rounding stays on both sides",
        )
    return case.judged_in_float64(dtypes=_IN_FLOAT32, reason="PyTorch's rounding grows with the degree")


_DIGAMMA = _near_poles(_trigamma(OpCase("digamma", gamma.digamma), mode="backward"))
_IGAMMA = _incomplete_gamma(OpCase("igamma", incomplete_gamma.igamma))
_IGAMMAC = _incomplete_gamma(OpCase("igammac", incomplete_gamma.igammac))
_WITH_TOLERANCES = {case.name: case for case in (_DIGAMMA, _IGAMMA, _IGAMMAC)}

CASES = [
    OpCase("lgamma", gamma.lgamma),
    OpCase("mvlgamma", gamma.mvlgamma)
    .judged_in_float64(dtypes=_ROUNDED, reason="PyTorch rounds every term")
    .skip(
        reason="PyTorch crashes, where later versions reject the call",
        dtypes=[torch.int64],
        mode="inplace",
        enabled_if=torch_version < "2.13",
    ),
    *_WITH_TOLERANCES.values(),
    _polygamma(OpCase("polygamma", gamma.polygamma, gamma.polygamma_in_place)),
    _polygamma(OpCase("special.polygamma", gamma.polygamma)),
    OpCase("special.zeta", gamma.zeta),
    OpCase("special.zeta.scalars", gamma.zeta, samples=samples.scalar_operands, op=torch.special.zeta, dtypes=_SINGLE),
    OpCase("erfinv", probability.erfinv),
    OpCase("special.ndtr", probability.ndtr).judged_in_float64(reason="PyTorch rounds erf(x) before it adds 1"),
    OpCase("special.log_ndtr", probability.log_ndtr),
    OpCase("special.ndtri", probability.ndtri),
    OpCase("special.entr", probability.entr),
    OpCase("i0", bessel.i0),
    OpCase("special.i1", bessel.i1),
    OpCase("special.i0e", bessel.i0e).judged_in_float64(
        reason="PyTorch sums its series in half precision for the elements after its last whole vector"
    ),
    OpCase("special.i1e", bessel.i1e),
    OpCase("special.modified_bessel_i0", bessel.i0),
    OpCase("special.modified_bessel_i1", bessel.i1),
    OpCase("special.modified_bessel_k0", bessel.k0),
    OpCase("special.modified_bessel_k1", bessel.k1),
    OpCase("special.scaled_modified_bessel_k0", bessel.k0e),
    OpCase("special.scaled_modified_bessel_k1", bessel.k1e),
    _oscillating(OpCase("special.bessel_j0", bessel.j0), 1e-6),
    _oscillating(OpCase("special.bessel_j1", bessel.j1), 1e-6),
    _oscillating(OpCase("special.bessel_y0", bessel.y0), 1e-6),
    _oscillating(OpCase("special.bessel_y1", bessel.y1), 1e-6),
    OpCase("special.spherical_bessel_j0", bessel.spherical_j0),
    _oscillating(OpCase("special.airy_ai", bessel.airy_ai), 4e-6),
    *map(_polynomial, polynomials.LOWERINGS),
    *(
        OpCase(
            f"special.{name}.degrees",
            lowering,
            samples=samples.degrees,
            op=getattr(torch.special, name),
            dtypes=_DOUBLE,
        )
        for name, lowering in polynomials.LOWERINGS.items()
    ),
    *(
        OpCase(
            f"special.{alias}",
            f"aten::special_{alias}",
            opinfo=opinfo,
            op=getattr(torch.special, alias),
            dtypes=_DOUBLE,
            judged_as=_WITH_TOLERANCES.get(opinfo),
        )
        for alias, opinfo in _ALIASES.items()
    ),
]

COSTS = [Cost("erfinv", 73, "100,000 elements", torch.erfinv, lambda: [torch.rand(10**5)])]
