"""What the lowerings write for a target without float64 and loops, run on the CPU provider.

The target here has no CPU to fall back to, so even the iterative algorithms are in float32.
"""

import dataclasses
import math

import onnx
import pytest
import torch

from atenforge import export
from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder, UnsupportedError
from atenforge.ops.random import discrete, plain
from atenforge.ops.runtimes.choice import parse_target

TARGET = dataclasses.replace(parse_target(), has_float64=False, has_loops=False)
special = torch.special


@pytest.fixture(autouse=True)
def single_precision(monkeypatch):
    monkeypatch.setattr("atenforge.converters.request.parse_target", lambda *args, **kwargs: TARGET)
    torch.manual_seed(0)


def graphs(graph):
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs(attribute.g)


def exported(function, *inputs, loops=False, **options):
    """The results of a file that has no float64, and no loop unless it may."""
    program = export(lambda *xs: function(*xs), inputs, **options)
    every = list(graphs(onnx.shape_inference.infer_shapes(program.model_proto).graph))
    dtypes = {x.type.tensor_type.elem_type for graph in every for x in graph.value_info}
    assert onnx.TensorProto.DOUBLE not in dtypes or TARGET.predates((1, 21))  # Its Sqrt is repaired in float64.
    assert loops or "Loop" not in {node.op_type for graph in every for node in graph.node}
    return program(*inputs)


def assert_as_in_float64(function, *inputs, loops=False, rtol=1.3e-6, atol=1e-5):
    (actual,) = exported(function, *inputs, loops=loops)
    exact = function(*(x.double() for x in inputs)).float()
    torch.testing.assert_close(actual, exact, rtol=rtol, atol=atol, equal_nan=True)


def linear(low, high):
    """Shifted off round numbers, where the poles are."""
    return torch.linspace(low, high, 1001)[:-1] + (high - low) / 1000 / math.e


POSITIVE = torch.cat([linear(0, 30), torch.logspace(-30, 30, 121)])
REAL = torch.cat([POSITIVE, -POSITIVE])
UNARY = {
    "lgamma": (torch.lgamma, REAL),
    "digamma": (torch.digamma, REAL),
    "trigamma": (lambda x: torch.polygamma(1, x), torch.cat([POSITIVE, linear(-9, 0)])),
    "polygamma": (lambda x: torch.polygamma(3, x), linear(-9, 30)),
    "erfinv": (torch.erfinv, torch.cat([linear(-1, 1), 1 - torch.logspace(-7, -1, 50)])),
    "ndtri": (special.ndtri, torch.cat([linear(0, 1), torch.logspace(-37, -1, 99)])),
    **{name: (getattr(special, name), linear(-85, 85)) for name in ("i0", "i1")},
    **{name: (getattr(special, name), REAL) for name in ("i0e", "i1e")},
    **{name: (getattr(special, name), linear(-200, 200)) for name in ("bessel_j0", "bessel_j1")},
    **{name: (getattr(special, name), linear(0, 50)) for name in ("bessel_y0", "bessel_y1")},
    **{name: (getattr(special, name), POSITIVE) for name in ("modified_bessel_k0", "scaled_modified_bessel_k1")},
    "airy_ai": (special.airy_ai, linear(-12, 12)),
}


@pytest.mark.parametrize("name", UNARY)
def test_special_functions(name):
    assert_as_in_float64(*UNARY[name])


@pytest.mark.parametrize("function", [torch.igamma, torch.igammac])
def test_incomplete_gamma(function):
    a = torch.cat([torch.logspace(-6, 5, 45), torch.tensor([19.9, 20.0])])[:, None]
    assert_as_in_float64(function, a, torch.cat([a * torch.logspace(-1, 1, 81), linear(0, 5)[::50].expand(47, -1)], 1))


def test_zeta_overflows_to_the_side_of_the_nearer_pole():
    assert_as_in_float64(special.zeta, torch.tensor([[501.0], [500.0], [5001.0]]), torch.tensor([-7.2, -7.8]))


@pytest.mark.parametrize("kind", "tuvw")
def test_chebyshev_polynomials(kind):
    function = getattr(special, f"chebyshev_polynomial_{kind}")
    assert_as_in_float64(function, linear(-9, 9)[::7, None], torch.arange(-1.5, 10))
    assert_as_in_float64(function, torch.tensor([[-1.0], [1.0]]), torch.tensor([1000.0, 1001.0, 2.0**30]))
    huge, degrees = torch.tensor([[-1e30], [1e10], [1e15]]), torch.arange(8.0)
    (actual,) = exported(function, huge, degrees)
    torch.testing.assert_close(actual, function(huge, degrees), equal_nan=True)


def test_a_recurrence_of_a_fixed_degree_is_straight():
    assert_as_in_float64(lambda x: special.legendre_polynomial_p(x, 7), linear(-1, 1))


def test_factorizations():
    a = torch.randn(3, 6, 6) / 4 + torch.eye(6) * 2
    assert_as_in_float64(torch.linalg.inv, a)
    assert_as_in_float64(torch.linalg.cholesky, a @ a.mT)
    assert_as_in_float64(lambda a: torch.linalg.qr(a).Q, a)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_spectra(scale):
    a = torch.randn(2, 12, 12) * scale
    options = {"loops": True, "atol": 1e-5 * scale}
    assert_as_in_float64(torch.linalg.svdvals, a, **options)
    assert_as_in_float64(torch.linalg.eigvalsh, a, **options)
    assert_as_in_float64(lambda a: torch.linalg.eigvals(a).real.sort().values, a, **options)


def test_long_sums_do_not_drift():
    x = torch.full((250_001, 4), 0.1) + torch.tensor([0, 0, 0, 1]) * torch.rand(250_001, 1)
    for function in (torch.sum, lambda x: x.mean(0), lambda x: x.var(0, keepdim=True), lambda x: x[:9000].cumsum(0)):
        assert_as_in_float64(function, x, atol=1e-9)


def test_a_running_sum_keeps_infinities():
    assert_as_in_float64(lambda x: x.cumsum(1), torch.tensor([[1, math.inf, 1, -math.inf], [1e38, 1e38, 1, math.nan]]))


@pytest.mark.parametrize("descending", [False, True])
def test_sorting_tells_nan_from_infinity(descending):
    x = torch.tensor([math.nan, math.inf, 1, math.nan, -math.inf, math.inf, torch.finfo().max])
    (order,) = exported(lambda x: x.argsort(stable=True, descending=descending), x)
    assert order.tolist() == x.argsort(stable=True, descending=descending).tolist()


@pytest.mark.parametrize("length", [1, 7, 8, 1000])
def test_binary_search(length):
    boundaries, x = torch.arange(length).float(), torch.arange(-2, 2 * length + 2) / 2
    assert torch.equal(exported(torch.bucketize, x, boundaries)[0], torch.bucketize(x, boundaries))


def test_a_histogram_has_the_edges_of_linspace():
    x = torch.randn(500) * 7
    for actual, expected in zip(exported(lambda x: tuple(x.histogram(37)), x), x.histogram(37), strict=True):
        assert torch.equal(actual, expected)


@pytest.mark.parametrize("last", [0, 6, 2**15 - 1, 2**15, 10**9, 2**31 - 1])
def test_random_integers_are_a_whole_product(monkeypatch, last):
    g = Builder(TARGET)
    digits = torch.cat([torch.randint(2**15, (3, 200)), torch.tensor([[0, 2**15 - 1]] * 3)], 1)
    inputs = iter([g.input(name, torch.float32, [202]) for name in "abc"])
    monkeypatch.setattr(plain, "digits", lambda *_: next(inputs))
    draws = plain.integers_up_to(g, [202], g.tensor(last, torch.int32))
    (actual,) = LoadedModel(assemble(g, [draws])).run(list(digits.float()))
    assert actual.tolist() == [(last + 1) * (a + (b << 15) + (c << 30)) >> 45 for a, b, c in digits.T.tolist()]


def test_a_range_of_more_than_32_bits_is_refused():
    with pytest.raises(UnsupportedError, match="32 bits"):
        discrete.randint(Builder(TARGET), 0, 2**40, [3], None)
