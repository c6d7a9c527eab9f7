"""What the OpInfos' absolute tolerance can't see: relative accuracy, exact results, signed zeros, and node counts."""

import math

import mpmath
import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import FLOATS, HALVES, INTEGERS, Builder, Tensor, aten
from atenforge.ops.core.registry import lowerings, overload_name
from atenforge.ops.elementwise import float64_functions
from atenforge.ops.runtimes.choice import parse_target

WIDE = [torch.float32, torch.float64]
CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
ELEMENTARY = [*CIRCULAR, "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "exp", "expm1", "log", "log1p", "sqrt"]
ULPS = 6


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def build(op, *arguments, runtime="onnxruntime"):
    g = Builder(parse_target(runtime))
    lowering = lowerings()[overload_name(op)].function if isinstance(op, str) or hasattr(op, "_schema") else op
    inputs = [g.input(f"x{i}", x.dtype, x.shape) if torch.is_tensor(x) else x for i, x in enumerate(arguments)]
    results = lowering(g, *inputs)
    return assemble(g, [results] if isinstance(results, Tensor) else results)


def run(op, *arguments):
    results = LoadedModel(build(op, *arguments)).run([x for x in arguments if torch.is_tensor(x)])
    return results[0] if len(results) == 1 else results


def uniform(low, high, count=2000):
    return low + (high - low) * torch.rand(count, dtype=torch.float64)


def whole_range(dtype):
    """Every magnitude, the neighbourhood of 1, the multiples of pi / 2, and the special values, with both signs."""
    info = torch.finfo(dtype)
    sizes = torch.cat(
        [
            2 ** uniform(math.log2(info.tiny / info.eps), math.log2(info.max)),
            2 ** uniform(-10, 6),
            1 + 2 ** uniform(-52, 0, 300),
            1 - 2 ** uniform(-52, 0, 300),
            torch.arange(40, dtype=torch.float64) * (math.pi / 2),
            torch.tensor([1, info.max, math.inf, math.nan], dtype=torch.float64),
        ]
    )
    return torch.cat([sizes, -sizes]).to(dtype)


def every_float(dtype):
    """All the values of a half-precision dtype; for a wider one, also the subnormals and every power of two."""
    if dtype in HALVES:
        return torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    powers = (2.0 ** torch.arange(-1074, 1024, dtype=torch.float64)).to(dtype)
    return torch.cat([whole_range(dtype), powers, -powers, powers * 3, torch.nextafter(powers, powers * 0)])


def assert_accurate(actual, exact, ulps=ULPS):
    info = torch.finfo(actual.dtype)
    rounded = exact.to(actual.dtype)
    torch.testing.assert_close(actual, rounded, rtol=ulps * info.eps, atol=info.tiny * info.eps * ulps, equal_nan=True)


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.signbit()[actual == 0], expected.signbit()[actual == 0])


@pytest.mark.parametrize("dtype", WIDE, ids=str)
@pytest.mark.parametrize("name", [*ELEMENTARY, "exp2", "log2", "log10", "rsqrt", "erf", "erfc"])
def test_relative_accuracy(name, dtype):
    x = whole_range(dtype)
    assert_accurate(run(f"aten::{name}", x), getattr(torch, name)(x.double()))


@pytest.mark.parametrize("function", [aten.sigmoid.default, float64_functions.cos_by_sin], ids=["sigmoid", "cos"])
def test_relative_accuracy_of_float64_expansions(function):
    x = whole_range(torch.float64)
    assert_accurate(run(function, x), x.cos() if function is float64_functions.cos_by_sin else x.sigmoid())


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_erfcx_against_mpmath(dtype):
    x = torch.cat([uniform(-26, 8, 300), 10 ** uniform(-10, 30, 100)]).to(dtype)
    with mpmath.workdps(100):
        exact = [float(mpmath.exp(mpmath.mpf(value) ** 2) * mpmath.erfc(value)) for value in x.tolist()]
    assert_accurate(run("aten::special_erfcx", x), torch.tensor(exact, dtype=torch.float64))


@pytest.mark.parametrize("dtype", WIDE, ids=str)
@pytest.mark.parametrize("name", ["atan2", "hypot", "copysign"])
def test_relative_accuracy_of_two_arguments(name, dtype):
    x = whole_range(dtype).nan_to_num(0, math.inf, -math.inf)
    y = x[torch.randperm(len(x))]
    op = "aten::copysign.Tensor" if name == "copysign" else f"aten::{name}"
    assert_accurate(run(op, x, y), getattr(torch, name)(x.double(), y.double()))


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)
@pytest.mark.parametrize("name", ELEMENTARY)
def test_complex_accuracy_and_branch_cuts(name, dtype):
    sides = torch.tensor([0.0, -0.0, 0.5, -0.5, 3, -3], dtype=torch.float64)
    on_axes = torch.view_as_complex(torch.cartesian_prod(sides, sides))
    z = torch.cat(
        [on_axes, torch.polar(2 ** uniform(-20, -1), uniform(-4, 4)), torch.polar(2 ** uniform(1, 6), uniform(-4, 4))]
    ).to(dtype)
    exact = getattr(torch, name)(z.to(torch.complex128))
    assert_accurate(torch.view_as_complex(run(f"aten::{name}", z)), exact)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
@pytest.mark.parametrize("name", ["sin", "tan", "asin", "atan", "sinh", "asinh", "atanh", "erf", "log1p", "expm1"])
def test_zero_keeps_its_sign(name, dtype):
    zeros = torch.tensor([0.0, -0.0], dtype=dtype)
    assert_identical(run(f"aten::{name}", zeros), zeros)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
@pytest.mark.parametrize(("name", "base"), [("log2", 2.0), ("log10", 10.0)])
def test_logarithm_of_a_power_is_whole(name, base, dtype):
    exponents = range(-30, 31)
    powers = torch.tensor([base**n for n in exponents], dtype=dtype)
    assert run(f"aten::{name}", powers).tolist() == list(exponents)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_frexp_is_exact(dtype):
    x = every_float(dtype)
    mantissa, exponent = run(aten.frexp.Tensor, x)
    assert_identical(mantissa, x.frexp().mantissa)
    assert torch.equal(exponent, x.frexp().exponent)
    assert_identical(run(aten.ldexp.Tensor, mantissa, exponent), x)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nextafter_is_exact(dtype):
    x = every_float(dtype)[:, None]
    targets = torch.tensor([math.inf, -math.inf, 0.0, -0.0, 1, math.nan], dtype=dtype)
    assert_identical(run(aten.nextafter.default, x, targets), torch.nextafter(x, targets))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize(
    "op",
    [
        aten.pow.Tensor_Tensor,
        aten.gcd.default,
        aten.lcm.default,
        aten.floor_divide.default,
        aten.fmod.Tensor,
        aten.remainder.Tensor,
        aten.bitwise_left_shift.Tensor,
        aten.bitwise_right_shift.Tensor,
        aten.maximum.default,
    ],
    ids=str,
)
def test_integers_are_exact(op, dtype):
    info = torch.iinfo(dtype)
    large = torch.randint(info.min + 1, info.max, [40], dtype=dtype)
    x = torch.cat([large, torch.arange(-3, 70).to(dtype), torch.tensor([info.max], dtype=dtype)])
    y = x[x != 0][:, None]
    assert torch.equal(run(op, x, y), op(x, y))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_the_least_integer_divided_by_minus_one_wraps_round(dtype):
    x, y = torch.tensor([torch.iinfo(dtype).min, 7], dtype=dtype), torch.tensor([-1], dtype=dtype)
    assert torch.equal(run(aten.floor_divide.default, x, y), -x)
    assert run(aten.fmod.Tensor, x, y).tolist() == run(aten.remainder.Tensor, x, y).tolist() == [0, 0]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize(
    "op",
    [
        aten.add.Tensor,
        aten.sub.Tensor,
        aten.rsub.Scalar,
        aten.mul.Tensor,
        aten.div.Tensor,
        aten.floor_divide.default,
        aten.fmod.Scalar,
        aten.remainder.Scalar,
        aten.pow.Tensor_Scalar,
        aten.xlogy.Scalar_Other,
    ],
    ids=str,
)
def test_a_scalar_beside_half_precision_is_rounded_as_in_pytorch(op, dtype):
    x = torch.tensor([1.1, -1.1, 11, 33, 1000], dtype=dtype)
    assert_identical(run(op, x, 1.1), op(x, 1.1))


@pytest.mark.parametrize(
    ("op", "operands", "nodes"),
    [
        (aten.mul.Tensor, [2], ["Mul"]),
        (aten.add.Tensor, [torch.ones(3)], ["Add"]),
        (aten.pow.Tensor_Scalar, [2], ["Pow"]),
        (aten.rsqrt.default, [], ["Sqrt", "Div"]),
        (aten.erf.default, [], ["Erf"]),
        (aten.sigmoid.default, [], ["Sigmoid"]),
        (aten.clamp.default, [0, 6], ["Clip"]),
    ],
    ids=str,
)
def test_what_runtimes_fuse_stays_plain(op, operands, nodes):
    assert [node.op_type for node in build(op, torch.ones(3), *operands, runtime="onnxruntime==1.32").graph] == nodes
