import dataclasses
import itertools
import math
import operator
import random

import onnx
import onnx_ir as ir
import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import FLOATS, INTEGERS, PROMOTE, Builder, Like, Tensor, UnsupportedError, known, result_type
from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.promotion import promoted
from atenforge.ops.runtimes.choice import parse_target


@pytest.fixture
def g():
    return Builder(parse_target())


def run(g, outputs, *inputs):
    model = assemble(g, outputs)
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    return LoadedModel(model).run(inputs)


def ops(g, *outputs):
    return [node.op_type for node in assemble(g, outputs).graph]


def test_sizes_simplify_and_compare(g):
    a, b = g.input("x", torch.float32, ["a", "b"]).shape
    assert (a * b * 6) // (b * 2) is a * 3
    assert (a + 1) * (a - 1) + 1 is a * a
    assert (4 * a + 2) % 2 == 0
    assert known(a + 1 > 0)
    assert not known(a > 0)
    with pytest.raises(NeedsFixedSizeError, match="dim 1 of x and dim 0 of x"):
        bool(a == b)
    with pytest.raises(NeedsFixedSizeError, match="dim 1 of x"):
        range(b // 2)


def test_size_arithmetic_is_python_s(g):
    rng = random.Random(0)
    x = g.input("x", torch.float32, ["a", "b"])

    def formula(depth):
        if depth == 0:
            n = rng.randint(-5, 5)
            return rng.choice([lambda a, b, _: a, lambda a, b, _: b, lambda a, b, _: n])
        left, right, name = formula(depth - 1), formula(rng.randrange(depth)), rng.choice("+-*/%<>")

        def value(a, b, sizes):
            p, q = left(a, b, sizes), right(a, b, sizes)
            if name in "/%":
                q = q * q + 1 if name == "/" else -(q * q) - 2
            table = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod}
            return (table | {"<": sizes.min if sizes else min, ">": sizes.max if sizes else max})[name](p, q)

        return value

    formulas = [formula(3) for _ in range(150)]
    session = LoadedModel(assemble(g, [g.vector([f(*x.shape, g.sizes) for f in formulas])]))
    for a, b in itertools.product([0, 1, 2, 7], repeat=2):
        assert session.run([torch.empty(a, b)])[0].tolist() == [f(a, b, None) for f in formulas]


def test_result_type_is_pytorch_s(g):
    dtypes = (torch.bool, *INTEGERS, *FLOATS, torch.complex64)
    tensors = [torch.ones(shape, dtype=dtype) for dtype in dtypes for shape in ((), (1,))]
    for a, b in itertools.product(tensors, [*tensors, True, 2, 2.5, 1j]):
        ours = [Tensor(g, x.dtype, tuple(x.shape)) if torch.is_tensor(x) else x for x in (a, b)]
        theirs = torch.result_type(a, b)
        # We don't have torch 2.16's complex bfloat16. An export that makes one is refused for the difference.
        assert result_type(*ours) == (torch.complex64 if str(theirs) == "torch.bcomplex32" else theirs), (a, b)


def test_one_half_precision_node_is_not_wrapped_in_casts(g):
    def scale(g: Builder, x: Tensor, factor: Tensor):
        return x * factor

    x = g.input("x", torch.float16, [3])
    assert ops(g, promoted(scale, PROMOTE)(g, x, 2)) == ["Mul"]
    # 0.1 is no float16, and PyTorch multiplies by it in float32.
    assert ops(g, promoted(scale, PROMOTE)(g, x, 0.1)) == ["Cast", "Mul", "Cast"]


def test_constants_fold_and_dead_and_duplicate_nodes_go(g):
    x = g.input("x", torch.float32, [3])
    g.op.Sin(x)
    assert ops(g, g.exp(x) + g.exp(x) * (g.arange(3, torch.float32) + 1)) == ["Exp", "Mul", "Add"]


def test_signed_zeros_stay_apart(g):
    x = g.input("x", torch.float32, [])
    assert [y.item() for y in run(g, [x / 0.0, x / -0.0], torch.tensor(1.0))] == [math.inf, -math.inf]


def test_random_nodes_are_never_merged(g):
    x = g.input("x", torch.float32, [3])
    draws = [g.emit("RandomUniformLike", [x], {}, [Like(x.dtype, x.shape)])[0] for _ in range(2)]
    assert ops(g, draws[0] - draws[1]) == ["RandomUniformLike", "RandomUniformLike", "Sub"]


def test_widening_keeps_integer_wrap_around(g):
    x = torch.tensor([[100, -128], [127, 3]], dtype=torch.int8)
    value = g.input("x", torch.int8, [2, 2])
    assert torch.equal(run(g, [value @ value], x)[0], x @ x)


def test_integer_reductions_are_exact(g):
    x = torch.tensor([2**53 + 1, 3, 2**40 + 7])
    value = g.input("x", torch.int64, ["n"])
    assert run(g, [g.sum(value), g.reduce("ReduceProd", value)], x) == [x.sum(), x.prod()]


def test_nothing_is_narrowed(g):
    with pytest.raises(UnsupportedError, match="can't run Hardmax in float64"):
        x = g.input("x", torch.float64, [3])
        g.op.Hardmax(x, out=Like(x.dtype, x.shape))


def test_the_spec_target_keeps_what_the_runtime_lacks():
    for runtime, expected in (("onnx", ["Sigmoid"]), ("onnxruntime", ["Cast", "Sigmoid", "Cast"])):
        g = Builder(parse_target(runtime))
        assert ops(g, g.op.Sigmoid(g.input("x", torch.bfloat16, [3]))) == expected


def test_mixed_dtypes_are_a_bug_in_the_lowering(g):
    x = g.input("x", torch.int32, [3])
    with pytest.raises(TypeError):
        x + x.to(torch.int64)
    with pytest.raises(TypeError):
        x * 0.5


def test_expanding_to_nothing_survives_the_optimizer(g):
    x = g.input("x", torch.float32, ["n", 1])
    (result,) = run(g, [-g.expand(x, [-1, 0])], torch.ones(3, 1))
    assert result.shape == (3, 0)


def test_complex_values_cross_the_boundary_packed(g):
    z = torch.randn(2, 3, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    value = g.input("z", z.dtype, [2, 3])
    (result,) = run(g, [g.transpose(value * value.conj() / (value + 1j)) @ value], z)
    torch.testing.assert_close(torch.view_as_complex(result), (z * z.conj() / (z + 1j)).T @ z)


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_loops_and_branches(g, rows):
    x = g.input("x", torch.float32, ["n", "m"])
    zeros = g.full(x.shape[1:], 0, x.dtype)
    total, running = g.loop(lambda i, s: [s + g.select(x, 0, i)] * 2, [zeros], count=x.shape[0])
    (signed,) = g.cond(x.shape[0] > 2, lambda: [total], lambda: [-total])
    data = torch.arange(rows * 2.0).reshape(rows, 2)
    expected = [data.cumsum(0), data.sum(0) * (1 if rows > 2 else -1)]
    torch.testing.assert_close(run(g, [running, signed], data), expected)


@pytest.fixture
def straight():
    return Builder(dataclasses.replace(parse_target(), has_loops=False))


def test_a_short_loop_is_unrolled_and_folded(straight):
    g = straight
    x, table = g.input("x", torch.float32, ["n"]), g.tensor([2.0, 3.0, 5.0], torch.float32)
    last, history = g.loop(lambda i, product: [product * g.select(table, 0, i), product], [x], count=3)
    results = [last, g.movedim(history, 0, 1)]
    assert set(ops(g, *results)) == {"Mul", "Unsqueeze", "Concat"}
    assert [y.tolist() for y in run(g, results, torch.tensor([1.0, -1.0]))] == [[30, -30], [[1, 2, 6], [-1, -2, -6]]]


@pytest.mark.parametrize(
    ("options", "steps", "stays"),
    [
        ({"while_": lambda k, _: k < 5}, 5, False),
        ({"while_": lambda k, _: k < 5, "count": 3}, 3, False),
        ({"while_": lambda _, x: x < 4}, 4, True),
        ({"while_": lambda _, x: x < 4, "count": 9}, 4, True),
        ({"while_": lambda k, _: k < 1000}, 1000, True),
        ({"count": 1000}, 1000, True),
        ({"count": 0}, 0, True),
    ],
)
def test_only_a_loop_whose_few_steps_can_be_counted_is_unrolled(straight, options, steps, stays):
    g = straight
    _, x = g.loop(lambda _, k, x: [k + 1, x + 1], [g.tensor(0), g.input("x", torch.float32, [])], **options)
    assert ("Loop" in ops(g, x)) == stays
    assert run(g, [x], torch.tensor(0.0))[0] == steps


def test_enough_steps_take_the_place_of_a_test(straight):
    g = straight
    start = g.input("x", torch.float32, [])
    (x,) = g.loop(lambda _, x: [g.minimum(x + 1, 4)], [start], while_=lambda x: x < 4, enough=4)
    assert ops(g, x) == ["Add", "Min"] * 4
    assert run(g, [x], torch.tensor(1.0))[0] == 4


def test_an_attempt_that_grows_too_long_leaves_nothing_in_the_file(straight):
    g = straight
    (x,) = g.loop(lambda _, x: [sum([x] * 100, x) / 101], [g.input("x", torch.float32, [])], count=50)
    assert set(ops(g, x)) <= {"Loop", "Identity"}
    assert run(g, [x], torch.tensor(1.0))[0] == 1


def test_a_loop_inside_one_that_stays_is_not_unrolled(straight):
    g = straight
    x = g.input("x", torch.float32, ["n"])
    (y,) = g.loop(lambda _, x: g.loop(lambda _, x: [x + 1], [x], count=3), [x], count=x.shape[0])
    assert [node.op for node in y.node.attributes["body"].nodes].count("Loop") == 1
    assert run(g, [y], torch.zeros(2))[0].tolist() == [6, 6]


def test_the_most_precise_float_depends_on_the_target():
    builders = [Builder(parse_target(runtime)) for runtime in ("onnxruntime", "onnxruntime-webgpu", "openvino")]
    single, double = torch.float32, torch.float64
    assert [g.precise(torch.float16) for g in builders] == [double, single, single]
    assert [g.widest(single) for g in builders] == [double, double, single]
    assert [g.precise(torch.complex64) for g in builders] == [torch.complex128, torch.complex64, torch.complex64]
    assert {choose(double) for g in builders for choose in (g.precise, g.widest)} == {double}
