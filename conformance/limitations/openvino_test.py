"""Files for OpenVINO, run on it: their checks fail, what it can't do is refused, and the repairs hold."""

import math

import pytest
import torch
from torch.nn import functional

import atenforge
from atenforge.conformance.harness import suite
from atenforge.conformance.harness.errors import StageError
from atenforge.converters.engine.checks import failed_check

SPECIAL = torch.tensor([math.nan, math.inf, -math.inf, 0.0, 1.0, -1.0, 0.5, -2.5, 20.0])
LARGE = torch.tensor([2**31 - 1, 2**31 - 3, -(2**31) + 1, 2**24 + 1, 77777777, -7, 0], dtype=torch.int32)
BYTES = torch.tensor([0, 1, 128, 200, 255], dtype=torch.uint8)
COUNTING = torch.arange(1.0, 2000)

harness = suite.harness


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def export(function, *args, dynamic=False):
    axes = tuple({0: f"n{i}"} if x.dim() else {} for i, x in enumerate(args)) if dynamic else None
    return atenforge.export(function, args, dynamic_shapes=axes, runtime="openvino")


@pytest.fixture
def load(harness):
    def loaded(function, *args, dynamic=False):
        device = harness.judge.process
        device.load(export(function, *args, dynamic=dynamic).model_proto.SerializeToString())
        return lambda *inputs: device.run(inputs)

    return loaded


def assert_matches(run, function, *args):
    expected = function(*args)
    torch.testing.assert_close(
        run(*args), list(expected) if isinstance(expected, tuple) else [expected], equal_nan=True
    )


REPAIRED = {
    "an empty result": (lambda x: x.exp(), torch.ones(2, 0, 3)),
    "a product of nothing": (lambda x: x @ x.T, torch.ones(2, 0)),
    "bytes that wrap round": (lambda x: (x * x + 100).float(), BYTES),
    "large quotients": (lambda x: (x // 7, x % -1000, x >> 3), LARGE),
    "large reductions": (lambda x: (x.amax(), x.amin(), x[2:].sum(dtype=torch.int32)), LARGE),
    "NaN": (lambda x: (x.exp(), x > 0, x.bool(), x.clamp(min=0), x.relu(), x.isnan() * x.sin()), SPECIAL),
    "infinities": (lambda x: (x[2:3].amax(), x.bfloat16().nan_to_num(1, 2, 3)), SPECIAL),
    "a whole quotient": (lambda x: (3 * x / x.flip(0).flip(0)).floor(), COUNTING),
    "a rounded half": (lambda x: x.half() == 1, torch.tensor([1.0001, 1.001, 0.9999])),
    "ties": (lambda x: x.sort(stable=True)[1], (COUNTING % 3)[:100]),
    "ties along a long axis": (lambda x: x.sort(stable=True)[1], torch.arange(100_000, dtype=torch.int32).flip(0) // 2),
    "a long chain": (torch.special.erfcx, randn(20)),
    "a transform along the last axis": (lambda x: torch.view_as_real(torch.fft.rfft(x)), randn(2, 3, 8)),
    "a factor after a sum": (lambda x: x.sum(-1) * torch.tensor([1.0, 2.0, 3.0]), randn(3, 3, 3)),
    "a state that shrinks": (torch.linalg.det, randn(5, 5)),
    "a loop that never runs": (torch.linalg.svdvals, torch.diag(torch.tensor([1.0, 0.25]))),
    "the bits of large floats": (lambda x: x.view(torch.int32), torch.tensor([3.4e38, -2e38, 1e-40, math.inf])),
    "a branch after loops": (
        lambda x: torch.linalg.lstsq(x[0], x[1], driver="gels")[:2],
        randn(2, 3, 3, 4, 3) / 4 + torch.eye(4, 3),
    ),
    "a volume": (
        lambda x: functional.grid_sample(x, x.permute(0, 2, 3, 4, 1), align_corners=True),
        randn(1, 3, 2, 2, 2),
    ),
}


@pytest.mark.parametrize("name", REPAIRED)
def test_repair(load, name):
    function, x = REPAIRED[name]
    assert_matches(load(function, x), function, x)


def test_a_dynamic_size_of_1_is_broadcast(load):
    def paired(a, b):
        return torch.stack(torch.broadcast_tensors(a, b))

    run = load(paired, randn(3), randn(3) + 1, dynamic=True)
    for sizes in ((1, 4), (4, 1), (2, 2)):
        assert_matches(run, paired, *map(randn, sizes))
    with pytest.raises(StageError):
        run(randn(2), randn(3))


def halved_until_small(x):
    steps = x.new_zeros([])
    while x.abs().max() > 1:
        x, steps = x / 2, steps + 1
    return x, steps


def doubled_rows(x):
    for _ in range(x.shape[0] - 2):
        x = torch.cat([x, x[:1] * 2])
    return x


def masked_by_a_branch(x):
    mask = x > 0 if x.sum() > 0 else x < -1
    return torch.where(mask, x, 0).abs().amax(-1)


@pytest.mark.parametrize("function", [halved_until_small, doubled_rows, masked_by_a_branch])
def test_a_models_own_control_flow(load, function):
    run = load(function, randn(4, 3) * 5, dynamic=True)
    for x in (randn(4, 3) * 5, randn(1, 3) / 100, randn(6, 3).abs() * 40):
        assert_matches(run, function, x)


def checked_twice(x):
    assert x.min() >= 0, "a negative element"
    assert x.max() < 9, "a large element"
    return x.sqrt()[None]


@pytest.mark.parametrize(("value", "message"), [(-1.0, "a negative element"), (10.0, "a large element")])
def test_a_check_fails_the_run(load, value, message):
    run = load(checked_twice, torch.ones(3))
    with pytest.raises(StageError) as caught:
        run(torch.full([3], value))
    assert message in failed_check(caught.value)
    assert_matches(run, checked_twice, torch.full([3], 4.0))


INDEXING = {
    "embedding": lambda x, i: functional.embedding(i, x),
    "gather": lambda x, i: x.gather(0, i[:, None]),
    "two indices": lambda x, i: x[i, i],
    "scatter": lambda x, i: x.scatter(0, i[:, None], 1.0),
    "index_put": lambda x, i: x.index_put([i], x[0]),
}


@pytest.mark.parametrize("name", INDEXING)
def test_an_index_out_of_bounds_fails_the_run(load, name):
    x, inside = randn(3, 3), torch.tensor([2, 0])
    run = load(INDEXING[name], x, inside)
    for outside in (3, -4):
        with pytest.raises(StageError) as caught:
            run(x, torch.tensor([0, outside]))
        assert caught.value.stage == "run"
    assert_matches(run, INDEXING[name], x, inside)


@pytest.mark.parametrize("function", [lambda x: x.double().exp().float(), lambda x: x.sum(dtype=torch.float64)])
def test_float64_is_refused_with_its_line(function):
    with pytest.raises(atenforge.ExportError, match=r"(?s)has no float64.*\.float\(\).*openvino_test\.py:\d+"):
        export(function, randn(3))


def scaled(x):
    return x.float() * torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64).float() / x.shape[0] ** 0.5


def test_float64_that_loses_nothing_is_taken(load):
    x = randn(4, 3).double()
    assert_matches(load(scaled, x, dynamic=True), scaled, x[:2])


def test_each_reader_of_a_random_number_gets_the_same(load):
    def both_sides(x):
        draw = torch.rand(100)
        return x + draw, x + (1 - draw)

    run = load(both_sides, torch.zeros(100))
    torch.testing.assert_close(sum(run(torch.zeros(100))), torch.ones(100))
