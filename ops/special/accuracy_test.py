"""Every function against mpmath in float64, over its whole range: far closer than the comparison with PyTorch asks."""

import math

import mpmath as mp
import pytest
import torch

from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.harness.trials import Exporter
from atenforge.conformance.spec.samples import sample

special = torch.special


@pytest.fixture(scope="module")
def exported():
    process = DeviceProcess()

    def call(function, *inputs):
        process.load(Exporter().export(function, sample(*inputs)).model)
        return process.run(inputs)[0]

    yield call
    process.close()


def linear(low, high, count=83):
    """Shifted off round numbers, where the poles are."""
    return torch.linspace(low, high, count, dtype=torch.float64)[:-1] + (high - low) / count / math.e


def powers(low, high, count=41):
    return torch.logspace(low, high, count, dtype=torch.float64)


def join(*points):
    return torch.cat(points)


def both_signs(*points):
    return join(*points, *(-x for x in points))


def exact(reference, *inputs):
    with mp.workdps(40):
        values = [float(reference(*map(mp.mpf, point))) for point in zip(*(x.tolist() for x in inputs), strict=True)]
    return torch.tensor(values, dtype=torch.float64)


def assert_accurate(actual, expected, inputs, bound, floor=1e-290):
    """The error is relative to the value, or to `floor` where that is larger, as it is next to a zero."""
    errors = ((actual - expected).abs() / expected.abs().clamp(min=floor)).masked_fill(actual == expected, 0)
    worst = errors.nan_to_num(math.inf).argmax()
    assert errors[worst] < bound, f"{actual[worst]} instead of {expected[worst]} at {[float(x[worst]) for x in inputs]}"


def ndtri(p):
    tail = min(p, 1 - p)
    root = mp.findroot(lambda x: mp.log(mp.ncdf(x) / tail), -mp.sqrt(-2 * mp.log(2 * tail)))
    return root if p < 0.5 else -root


POSITIVE = join(powers(-300, 300), powers(-3, 3), linear(0, 25))
MODERATE = join(powers(-300, 0, 11), linear(0, 25), linear(25, 700, 21))
NEGATIVE = join(-powers(-30, -1, 11), linear(-30, 0), linear(-1e6, -30, 11))
WAVES = join(powers(-300, 0, 11), linear(0, 25), powers(1, 25))
NEXT_TO_ONE = 1 - powers(-15, -1, 15)

# The function, its reference, the points, the error allowed, and whether it has zeros among them.
UNARY = {
    "lgamma": (torch.lgamma, mp.loggamma, join(POSITIVE, NEXT_TO_ONE, 1 + NEXT_TO_ONE), 3e-14, False),
    "lgamma_negative": (torch.lgamma, lambda x: mp.loggamma(x).real, NEGATIVE, 1e-14, True),
    "digamma": (torch.digamma, mp.digamma, join(POSITIVE, linear(-30, 0)), 1e-14, True),
    "trigamma": (lambda x: x.polygamma(1), lambda x: mp.psi(1, x), join(POSITIVE, linear(-30, 0)), 1e-14, False),
    "polygamma": (lambda x: x.polygamma(5), lambda x: mp.psi(5, x), join(powers(-9, 30), linear(-9, 9)), 1e-14, False),
    "ndtr": (special.ndtr, mp.ncdf, linear(-36, 9), 1e-14, False),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), join(linear(-40, 9), -powers(1, 100)), 1e-14, False),
    "ndtri": (special.ndtri, ndtri, join(powers(-300, -1), linear(0, 1), NEXT_TO_ONE), 1e-14, False),
    "erfinv": (torch.erfinv, mp.erfinv, both_signs(powers(-280, -1, 11), linear(0, 1), NEXT_TO_ONE), 1e-14, False),
    "j0": (special.bessel_j0, mp.j0, both_signs(WAVES), 1e-14, True),
    "j1": (special.bessel_j1, mp.j1, both_signs(WAVES), 1e-14, True),
    "y0": (special.bessel_y0, lambda x: mp.bessely(0, x), WAVES, 1e-14, True),
    "y1": (special.bessel_y1, lambda x: mp.bessely(1, x), WAVES, 1e-14, True),
    "i0": (special.i0, lambda x: mp.besseli(0, x), both_signs(MODERATE), 1e-14, False),
    "i1": (special.i1, lambda x: mp.besseli(1, x), both_signs(MODERATE), 1e-14, False),
    "i0e": (special.i0e, lambda x: mp.besseli(0, x) * mp.exp(-x), POSITIVE, 1e-14, False),
    "i1e": (special.i1e, lambda x: mp.besseli(1, x) * mp.exp(-x), POSITIVE, 1e-14, False),
    "k0": (special.modified_bessel_k0, lambda x: mp.besselk(0, x), MODERATE, 1e-14, False),
    "k1": (special.modified_bessel_k1, lambda x: mp.besselk(1, x), MODERATE, 1e-14, False),
    "k0e": (special.scaled_modified_bessel_k0, lambda x: mp.besselk(0, x) * mp.exp(x), POSITIVE, 1e-14, False),
    "k1e": (special.scaled_modified_bessel_k1, lambda x: mp.besselk(1, x) * mp.exp(x), POSITIVE, 1e-14, False),
    # The rounding of x^1.5 is magnified by the exponential or the wave.
    "airy_decay": (special.airy_ai, mp.airyai, join(linear(-2, 5), linear(5, 95, 21)), 3e-13, False),
    "airy_wave": (special.airy_ai, mp.airyai, join(linear(-10, 0), linear(-100, -10, 21)), 3e-13, True),
}


@pytest.mark.parametrize("name", UNARY)
def test_unary(exported, name):
    function, reference, x, bound, has_zeros = UNARY[name]
    floor = (x.abs().clamp(min=1) ** -0.5) if has_zeros else 1e-290
    assert_accurate(exported(function, x), exact(reference, x), [x], bound, floor)


@pytest.mark.parametrize(("name", "x"), [("j0", 5.01), ("j1", 5.01), ("y0", 5.01), ("y1", 5.01), ("airy_wave", -2.1)])
def test_where_we_differ_from_pytorch_we_are_right(exported, name, x):
    """The reason for these functions' tolerances in float64. PyTorch is mended in 2.16."""
    function, reference, *_ = UNARY[name]
    x = torch.tensor([x], dtype=torch.float64)
    assert bool((function(x) - exact(reference, x)).abs() > 1e-7) == (torch.__version__ < "2.16")
    assert (exported(function, x) - exact(reference, x)).abs() < 1e-14


@pytest.mark.parametrize(
    ("function", "reference", "point"),
    [
        (torch.digamma, mp.digamma, [-0.9999973068117101]),
        (lambda x: x.polygamma(1), lambda x: mp.psi(1, x), [1.46]),
        (torch.igamma, lambda a, x: mp.gammainc(a, 0, x, regularized=True), [501.0, 501.0]),
    ],
    ids=["digamma", "trigamma", "igamma"],
)
def test_where_a_gamma_function_has_a_tolerance_pytorch_is_the_one_that_is_off(exported, function, reference, point):
    inputs = [torch.tensor([x], dtype=torch.float64) for x in point]
    expected = exact(reference, *inputs)
    assert (function(*inputs) / expected - 1).abs() > 1e-12
    assert_accurate(exported(function, *inputs), expected, inputs, 1e-14)


def test_incomplete_gamma(exported):
    shapes = join(powers(-20, -1, 4), linear(0, 30, 13), powers(1.5, 3, 4))
    a, ratio = torch.cartesian_prod(shapes, join(powers(-3, 1, 9), linear(0.2, 2.6, 9), linear(0.97, 1.03, 4))).T
    x = ratio * a.clamp(min=1)
    lower, upper = (
        exact(lambda a, x, ends=ends: mp.gammainc(a, *ends(x), regularized=True), a, x)
        for ends in (lambda x: (0, x), lambda x: (x, mp.inf))
    )
    for function, expected in ((torch.igamma, lower), (torch.igammac, upper)):
        actual = exported(function, a, x)
        assert_accurate(actual, expected, [a, x], 5e-14, floor=1e-10)
        assert_accurate(actual, expected, [a, x], 1e-12)


def test_incomplete_gamma_of_a_huge_shape(exported):
    """Q(a, a) = 1/2 - 1 / (3 sqrt(2 pi a)) + O(a^-1.5) (DLMF 8.12.15)."""
    a = powers(10, 300)
    assert_accurate(exported(torch.igammac, a, a), 0.5 - 1 / (3 * (math.tau * a).sqrt()), [a], 1e-14)


def test_zeta(exported):
    s, q = torch.cartesian_prod(1 + powers(-9, 1.2, 9), powers(-3, 1.5, 9)).T
    assert_accurate(exported(special.zeta, s, q), exact(mp.zeta, s, q), [s, q], 1e-14)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (special.chebyshev_polynomial_t, mp.chebyt),
        (special.chebyshev_polynomial_u, mp.chebyu),
        (special.hermite_polynomial_h, mp.hermite),
        (special.laguerre_polynomial_l, lambda n, x: mp.laguerre(n, 0, x)),
        (special.legendre_polynomial_p, mp.legendre),
    ],
)
def test_polynomials(exported, function, reference):
    x, n = torch.cartesian_prod(linear(-1.5, 1.5, 12), torch.tensor([0, 1, 2, 7, 30, 100.0]).double()).T
    assert_accurate(exported(function, x, n), exact(reference, n, x), [x, n], 1e-12, floor=1)
