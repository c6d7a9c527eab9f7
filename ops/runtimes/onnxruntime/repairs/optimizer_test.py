"""Near misses keep their value under ONNX Runtime's default optimizer, and true patterns are still fused."""

import math

import onnx
import onnx_ir as ir
import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder, Like
from atenforge.ops.runtimes.choice import parse_target

F16, F32, F64, I64 = torch.float16, torch.float32, torch.float64, torch.int64


class Eager:
    """The builder's methods on torch tensors, so that one function is both the graph and its reference."""

    constant = staticmethod(torch.as_tensor)
    mean = staticmethod(torch.mean)
    permute = staticmethod(torch.permute)
    sqrt = staticmethod(torch.sqrt)
    transpose = staticmethod(torch.transpose)

    class op:
        Clip = staticmethod(torch.clamp)
        Erf = staticmethod(torch.erf)
        Relu = staticmethod(torch.relu)
        Sigmoid = staticmethod(torch.sigmoid)
        Sign = staticmethod(torch.sign)

        @staticmethod
        def Div(a, b):
            return a.div(b, rounding_mode="trunc")


def sample(shape=(4, 4, 4), dtype=F32):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 3
    return (values if dtype.is_floating_point else values.abs() + 1).to(dtype)


def build(function, x, runtime="onnxruntime"):
    g = Builder(parse_target(runtime))
    return assemble(g, [function(g, g.input("x", x.dtype, x.shape))])


def check(function, x):
    (actual,) = LoadedModel(build(function, x)).run([x])
    tolerance = {"rtol": 1e-2, "atol": 1e-2} if actual.dtype == F16 else {}
    torch.testing.assert_close(actual, function(Eager, x), equal_nan=True, **tolerance)


def optimized_ops(model, folder):
    LoadedModel(model)  # Imports the runtime without its telemetry.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString(), options, providers=["CPUExecutionProvider"])
    return [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node if node.op_type != "Cast"]


def vector(g, dtype=F32, size=4):
    return g.constant(torch.arange(2, 2 + size, dtype=dtype))


def centred(g, x, keepdim=True):
    return x - g.mean(x, [-1], keepdim)


def deviation(g, u, power=2, keepdim=True, eps=0.1):
    return g.sqrt(g.mean(u**power, [-1], keepdim) + eps)


def divided(g, u, **options):
    return u / deviation(g, u, **options)


def times_reciprocal(g, u, **options):
    return u * (1 / deviation(g, u, **options))


def affine(g, y, size=4):
    return y * vector(g, y.dtype, size) + vector(g, y.dtype, size)


FALSE_NORMS = {
    "sign": lambda g, x, normalize: affine(g, normalize(g, g.mean(x, [-1], True) - x)),
    "power": lambda g, x, normalize: affine(g, normalize(g, centred(g, x), power=4)),
    "power behind a neutral factor": lambda g, x, normalize: affine(g, normalize(g, centred(g, x), power=4) * 1.0),
    "sign behind a neutral term": lambda g, x, normalize: affine(g, normalize(g, g.mean(x, [-1], True) - x) + 0.0),
    "first keepdim": lambda g, x, normalize: affine(g, normalize(g, centred(g, x, keepdim=False))),
    "second keepdim": lambda g, x, normalize: affine(g, normalize(g, centred(g, x), keepdim=False)),
    "rms keepdim": lambda g, x, normalize: normalize(g, x, keepdim=False) * vector(g),
    "rms power": lambda g, x, normalize: normalize(g, x, power=4) * vector(g),
    "eps of several values": lambda g, x, normalize: affine(g, normalize(g, centred(g, x), eps=vector(g))),
    "transposed quotient": lambda g, x, normalize: affine(g, g.transpose(normalize(g, centred(g, x)), 1, 2)),
    "upside down": lambda g, x, _: affine(g, deviation(g, centred(g, x)) / centred(g, x)),
    "upside down by a reciprocal": lambda g, x, _: affine(g, deviation(g, centred(g, x)) * (1 / centred(g, x))),
}


@pytest.mark.parametrize("normalize", [divided, times_reciprocal])
@pytest.mark.parametrize("name", FALSE_NORMS)
def test_a_near_miss_of_a_norm_keeps_its_value(name, normalize):
    check(lambda g, x: FALSE_NORMS[name](g, x, normalize), sample())


def test_a_scale_may_be_wider_than_the_rows():
    check(lambda g, x: affine(g, divided(g, centred(g, x))), sample((3, 1)))
    check(lambda g, x: divided(g, x) * vector(g), sample((3, 1)))


@pytest.mark.parametrize(("source", "result"), [(I64, F32), (F64, F32), (F16, F32), (F32, F16), (F16, F16)])
def test_a_layer_norm_between_casts_is_right_and_fused(source, result, tmp_path):
    def norm(g, x):
        return affine(g, divided(g, centred(g, x.to(F32))).to(result))

    check(norm, sample(dtype=source))
    if not parse_target().predates((1, 21)):  # Before, the repair of Sqrt leaves no pattern to fuse.
        assert "LayerNormalization" in optimized_ops(build(norm, sample(dtype=source)), tmp_path)


def test_a_float64_norm_keeps_its_epsilon():
    check(lambda g, x: affine(g, divided(g, centred(g, x))), sample(dtype=F64))


def test_a_norm_takes_rows_without_elements():
    g = Builder(parse_target())
    x, scale = g.input("x", F32, [3, "n"]), g.input("scale", F32, ["n"])
    y = x / g.sqrt(g.reduce("ReduceMean", x**2, [1], keepdim=True) + 0.1) * scale
    assert LoadedModel(assemble(g, [y])).run([torch.ones(3, 0), torch.ones(0)])[0].shape == (3, 0)


FALSE_SCALES = {
    "overflow of the operands": lambda g, x: (x * 1e25 * 1e-25) @ (x * 1e25 * 1e-25),
    "underflow of the operands": lambda g, x: (x * 1e-30 * 1e25) @ (x * 1e-25 * 1e30),
    "behind a transpose": lambda g, x: g.transpose(x * 1e25 * 1e-25, 1, 2) @ g.transpose(x * 1e25 * 1e-25, 0, 1),
    "overflow of the factor": lambda g, x: (abs(x * 1e-15) @ abs(x * 1e-15)) * 1e30 * 1e20,
    "division by zero": lambda g, x: (x / 0.0) @ x,
    "a factor that adds a dim": lambda g, x: (x @ x) * g.constant(torch.full((1, 1, 1, 1), 2.0)),
}


@pytest.mark.parametrize("name", FALSE_SCALES)
def test_scales_round_a_product_keep_their_value(name):
    check(FALSE_SCALES[name], sample())


@pytest.mark.parametrize("shape", [(2, 3, 4), (0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_a_product_takes_an_empty_batch_that_was_moved(shape):
    def product(g, x):
        return g.permute(x, [1, 0, 2]) @ g.permute(x, [1, 2, 0])

    g = Builder(parse_target())
    session = LoadedModel(assemble(g, [product(g, g.input("x", F32, ["a", "b", "c"]))]))
    torch.testing.assert_close(session.run([sample(shape)])[0], product(Eager, sample(shape)))


@pytest.mark.parametrize(("shape", "order"), [((4, 4), [1, 0]), ((4, 4, 4), [0, 1, 2])])
def test_a_batch_norm_after_a_product_keeps_its_channels(shape, order):
    g = Builder(parse_target())
    x, weight, values = sample(shape), sample((4, 4)), torch.arange(1.0, 5.0)
    product = g.permute(g.input("x", F32, shape) @ g.constant(weight), order)
    (actual,) = LoadedModel(assemble(g, [g.op.BatchNormalization(product, *[g.constant(values)] * 4)])).run([x])
    expected = torch.nn.functional.batch_norm((x @ weight).permute(order), *[values] * 4)
    torch.testing.assert_close(actual, expected)


def test_an_infinite_factor_stays_out_of_a_convolution():
    g = Builder(parse_target())
    x, weight = sample(), sample((4, 4, 1))
    source = g.input("x", F32, x.shape)
    (y,) = g.emit("Conv", [source, g.constant(weight)], {}, [Like(F32, x.shape)])
    (actual,) = LoadedModel(assemble(g, [y * math.inf])).run([x])
    assert torch.equal(actual, torch.conv1d(x, weight) * math.inf)


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, I64])
def test_an_integer_reciprocal_is_truncated_first(dtype):
    check(lambda g, x: g.op.Div(g.constant(torch.ones(1, dtype=dtype)), x) * (x + 6), sample(dtype=dtype))
    check(lambda g, x: g.op.Div(g.op.Sign(vector(g, dtype, 1)), x) * (x + 6), sample(dtype=dtype))


def test_a_lone_constant_still_adds_its_dims():
    check(lambda g, x: g.constant(torch.ones(1, 1, 1)) / x * abs(x), sample((4, 4)))
    check(lambda g, x: x * g.op.Sigmoid(g.constant(torch.tensor([1.702])) * x), sample(()))


@pytest.mark.parametrize("dtype", [F64, torch.int32, torch.int8])
@pytest.mark.parametrize("between", [lambda x: x, lambda x: x * 1.0 if x.dtype == F64 else x])
def test_a_clip_after_a_relu_loads(dtype, between):
    def clipped(g, x):
        return g.op.Clip(between(g.op.Relu(x - 2)), *(g.constant(torch.tensor(n, dtype=dtype)) for n in (-1, 3)))

    check(clipped, sample(dtype=dtype))


def test_a_gelu_takes_an_empty_bias():
    g = Builder(parse_target())
    x, bias = g.input("x", F32, [3, "n"]), g.input("bias", F32, ["n"])
    session = LoadedModel(assemble(g, [g.op.Gelu(x + bias)]))
    for inputs in ([sample((3, n)), sample((n,))] for n in (2, 0)):
        torch.testing.assert_close(session.run(inputs)[0], torch.nn.functional.gelu(sum(inputs)))


def test_a_range_of_indices_is_checked_against_the_size():
    g = Builder(parse_target())
    table, x = sample((4, 2)), g.input("x", F32, ["n"])
    session = LoadedModel(assemble(g, [g.take(g.constant(table), 0, g.arange(x.shape[0]))]))
    assert torch.equal(session.run([torch.ones(3)])[0], table[:3])
    with pytest.raises(Exception, match="out of data bounds"):
        session.run([torch.ones(5)])


def test_a_range_within_the_size_becomes_a_slice(tmp_path):
    g = Builder(parse_target())
    x = g.input("x", F32, ["n", 2])
    assert "Slice" in optimized_ops(assemble(g, [g.take(x, 0, g.arange(x.shape[0]))]), tmp_path)


TRUE_PATTERNS = [
    ("LayerNormalization", lambda g, x: affine(g, divided(g, centred(g, x)))),
    ("LayerNormalization", lambda g, x: affine(g, times_reciprocal(g, centred(g, x)))),
    ("SimplifiedLayerNormalization", lambda g, x: divided(g, x) * vector(g)),
    ("SimplifiedLayerNormalization", lambda g, x: vector(g) * times_reciprocal(g, x)),
    ("Gelu", lambda g, x: x * 0.5 * (g.op.Erf(x / math.sqrt(2)) + 1)),
    ("QuickGelu", lambda g, x: x * g.op.Sigmoid(x * 1.702)),
    ("FusedMatMul", lambda g, x: (x * 0.125) @ g.transpose(x, 1, 2) / 3),
    ("Clip", lambda g, x: g.op.Clip(g.op.Relu(x), 0.5, 2.0)),
]


@pytest.mark.skipif(parse_target().predates((1, 27)), reason="older kernels of Sqrt and Erf are themselves repaired")
@pytest.mark.parametrize(("fused", "function"), TRUE_PATTERNS)
def test_a_true_pattern_becomes_one_node(fused, function, tmp_path):
    check(function, sample())
    assert optimized_ops(build(function, sample()), tmp_path) == [fused]


def test_other_runtimes_get_the_graph_as_written():
    model = build(lambda g, x: FALSE_NORMS["power"](g, x, divided), sample(), runtime="onnx")
    expected = ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul", "Add"]
    assert [node.op_type for node in model.graph] == expected
