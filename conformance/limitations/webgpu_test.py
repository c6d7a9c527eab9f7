"""Files for WebGPU, run on it: their checks fail, their nodes stay where `check` says, and the repairs hold."""

import math

import pytest
import torch
from torch.nn import functional

import atenforge
from atenforge.conformance.harness import suite
from atenforge.conformance.harness.errors import StageError
from atenforge.converters.engine.checks import failed_check

RUNTIME = "onnxruntime-webgpu"
NAN, INF = math.nan, math.inf
SPECIAL = torch.tensor([NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 0.49999997, 8388609.0, -3e38])

harness = suite.harness


@pytest.fixture
def device(harness):
    return harness.judge.process


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape) + sum(shape)))


def load(device, function, *args, dynamic=False, **options):
    shapes = tuple({dim: f"size_{i}_{dim}" for dim in range(x.ndim)} for i, x in enumerate(args)) if dynamic else None
    program = atenforge.export(function, args, runtime=RUNTIME, dynamic_shapes=shapes, **options)
    device.load(program.model_proto.SerializeToString())


def assert_matches(device, function, *args, **tolerances):
    expected = function(*args)
    expected = [expected] if isinstance(expected, torch.Tensor) else list(expected)
    torch.testing.assert_close(device.run(args), expected, equal_nan=True, **tolerances)


def message_of_failed_run(device, *args):
    with pytest.raises(StageError) as error:
        device.run(args)
    return failed_check(error.value)


def positive_only(x):
    if (x < 0).any():
        raise ValueError("a negative number")
    return x.argmax(0), x + 1


def short_only(x):
    if x.shape[0] > 3:
        raise ValueError("too long")
    return x + 1


@pytest.mark.parametrize("opset", [11, 20, 23])
def test_a_check_on_values_fails_the_run(device, opset):
    load(device, positive_only, torch.ones(4), opset_version=opset)
    assert_matches(device, positive_only, torch.tensor([1.0, 5.0, 2.0, 0.0]))
    assert device.fallbacks() == []
    assert "a negative number" in message_of_failed_run(device, torch.tensor([1.0, -5.0, 2.0, 0.0]))


def test_a_check_on_sizes_fails_the_run(device):
    load(device, short_only, torch.ones(2), dynamic=True)
    assert_matches(device, short_only, torch.ones(3))
    assert_matches(device, short_only, torch.ones(0))
    assert "too long" in message_of_failed_run(device, torch.ones(4))


def test_a_position_beyond_a_dynamic_axis_fails_the_run(device):
    load(device, lambda x: x[2], randn(4, 2), dynamic=True)
    assert_matches(device, lambda x: x[2], randn(3, 2))
    assert message_of_failed_run(device, randn(2, 2))


def test_an_integer_division_by_zero_fails_the_run(device):
    a, b = torch.tensor([7, -7], dtype=torch.int32), torch.tensor([-2, 2], dtype=torch.int32)
    load(device, torch.floor_divide, a, b)
    assert_matches(device, torch.floor_divide, a, b)
    assert "divided by zero" in message_of_failed_run(device, a, b * 0)


def test_a_remainder_is_exact_for_any_quotient(device):
    generator = torch.Generator().manual_seed(0)
    exponents = torch.randint(-100, 127, (2, 20000), generator=generator)
    exponents[0, ::2] = (exponents[1, ::2] + torch.randint(0, 30, (10000,), generator=generator)).clamp(max=126)
    a, b = torch.ldexp(torch.rand(2, 20000, generator=generator) * 4 - 2, exponents)
    a, b = (
        torch.cat([x, special.flatten()])
        for x, special in zip((a, b), torch.cartesian_prod(SPECIAL, SPECIAL).T, strict=True)
    )
    load(device, torch.fmod, a, b)
    # PyTorch's own float32 kernel gives NaN once the quotient overflows.
    assert_matches(device, lambda a, b: torch.fmod(a.double(), b.double()).float(), a, b, rtol=0, atol=0)
    assert device.fallbacks() == []


def _stacked(x):
    return torch.stack([x, x.flip(0), x.nan_to_num(0, 1, -1), torch.full_like(x, -INF)])


ON_DEVICE = {
    "tests and rounding": (lambda x: (x.isnan(), x.isinf(), x.round(), x.sign(), (x > 0) ^ (x < 1)), SPECIAL),
    "NaN through activations": (lambda x: (x.relu(), x.clamp(0, 2), functional.hardsigmoid(x)), SPECIAL),
    "NaN through softmax": (lambda x: (x.softmax(1), x.log_softmax(1)), _stacked(SPECIAL)),
    "powers of special values": (torch.pow, SPECIAL[:10, None], torch.tensor([NAN, INF, -INF, 0, -1, 2, 3, -0.5])),
    "arcs": (lambda x: (x.asin(), x.acos()), torch.linspace(-1, 1, 101)),
    "large hyperbolic arguments": (lambda x: (x.asinh(), x.acosh()), torch.tensor([1.0, 2.0, 1e30, -1e30])),
    "sorted infinities": (lambda x: (*x.sort(dim=1, stable=True), x.topk(13).values), _stacked(SPECIAL)),
    "index arithmetic": (lambda x: (x.argmax(1) * 3 + torch.arange(4)) % 5 + (x > 0).sum(1), randn(4, 6)),
    "slices of large integers": (lambda x: x[1:].flip(0), torch.tensor([0, 2**31 - 1, -(2**31), -70001]).int()),
    "reshaped indices": (lambda x, i: x.gather(1, i[:, None].expand(2, 3)), randn(2, 4), torch.tensor([3, 1])),
    "broadcast And": (torch.logical_and, randn(3, 1) > 0, randn(3, 8) > 0),
    "pooling's indices": (lambda x: functional.max_pool2d(x, 3, 2, 1, return_indices=True), randn(2, 2, 7, 6).round()),
    "six channels": (functional.conv2d, randn(1, 6, 4, 4), randn(4, 6, 2, 2)),
    "one channel a group": (lambda x, w: functional.conv_transpose1d(x, w, groups=2), randn(1, 4, 3), randn(4, 1, 2)),
    "grouped volume": (
        lambda x, w: functional.conv3d(x, w, None, 2, 1, 1, 2),
        randn(2, 4, 5, 3, 3),
        randn(2, 2, 2, 2, 2),
    ),
    "transposed volume": (
        lambda x, w: functional.conv_transpose3d(x, w, None, 3, 2, 1, 1, 2),
        randn(2, 2, 3, 3, 2),
        randn(2, 3, 3, 2, 3),
    ),
    "two epsilons": (lambda x: [functional.instance_norm(x, eps=eps) for eps in (1e-5, 0.5)], randn(2, 3, 8)),
    "an addend of rank 0": (torch.addmm, torch.tensor(2.0), randn(3, 4), randn(4, 5)),
    "many parts": (lambda x: x.split(1), randn(40)),
    "a long float16 sum": (torch.matmul, torch.ones(1, 5000).half(), torch.ones(5000, 1).half()),
}


@pytest.mark.parametrize("name", ON_DEVICE)
def test_it_is_right_and_on_the_device(device, name):
    function, *args = ON_DEVICE[name]
    load(device, function, *args)
    assert_matches(device, function, *args)
    assert device.fallbacks() == []


def test_a_layer_norm_is_right_far_from_zero(device):
    x = (randn(3, 8) * 8).round() / 8 + 1024
    load(device, lambda x: functional.layer_norm(x, [8]), x)
    assert_matches(device, lambda x: functional.layer_norm(x - 1024, [8]), x)


def test_levels_of_any_count_are_dequantized(device):
    def fake_quantized(x):
        return [torch.quantize_per_tensor(part, 0.1, 128, torch.quint8).dequantize() for part in (x[:7], x)]

    load(device, fake_quantized, randn(8))
    assert_matches(device, fake_quantized, randn(8))


def test_empty_rows_are_answered(device):
    def reductions(x):
        return x.softmax(1), x @ x.T, (x > 0).any(1), x.sort(1).values

    load(device, reductions, randn(2, 3), dynamic=True)
    for shape in (3, 5), (0, 3), (3, 0):
        assert_matches(device, reductions, randn(*shape))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x + 1, torch.tensor([2**40, -(2**31)])),
        (lambda x: x.sum(), torch.tensor([2**31 - 1] * 3).int()),
        (lambda x: x.argmax(0) * 2**31, torch.tensor([0.0, 1.0, 2.0])),
        (lambda x: (x > 0).sum() * 2**29 + 2**29, torch.ones(3)),
        (lambda x: x.clamp(0, 2.0**32).long() + 1, torch.tensor([2.0**33])),
        (lambda x: x**19, torch.tensor([3]).int()),
    ],
)
def test_what_may_not_fit_is_not_narrowed(device, function, x):
    load(device, function, x)
    assert_matches(device, function, x)


PLACED = {
    "nothing": (lambda x: (x.round() % 3).log_softmax(0).argmax(0) + 1, randn(4, 3)),
    "float64": (lambda x: x.double().exp().float() + 1, randn(4)),
    "int64": (lambda x: (x * 2).float().sin(), torch.arange(4)),
    "int8": (lambda x: x.T.flatten(), torch.ones(2, 3, dtype=torch.int8)),
    "bits": (lambda x: (x & 5) + 1, torch.arange(4).int()),
    "a search": (lambda x: x.nonzero(), randn(4)),
}


@pytest.mark.parametrize("name", PLACED)
def test_check_tells_what_leaves_the_device(device, name):
    function, x = PLACED[name]
    predicted = {node.node for node in atenforge.check(function, (x,), runtime=RUNTIME).off_device}
    load(device, function, x)
    assert_matches(device, function, x)
    assert predicted == set(device.fallbacks())
    assert bool(predicted) == (name != "nothing")
