"""Plants faults, and checks that the search finds them, shrinks them and forgives only rounding."""

import pytest
import torch
from torch.nn import functional

from atenforge.conformance import sample
from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.random_shapes import layers
from atenforge.conformance.random_shapes.judging import judge
from atenforge.conformance.random_shapes.search import search
from atenforge.ops import lowers

library = torch.library.Library("planted", "DEF")
library.define("double(Tensor x) -> Tensor")
library.impl("double", lambda x: x + x, "CompositeExplicitAutograd")


@lowers("planted::double")
def wrong_beyond_four_channels(g, x):
    return x + x if x.shape[1] <= 4 else x


def doubling(draw):
    return layers.Call(torch.ops.planted.double.default, layers.LAYERS["copy"](draw).shapes)


@pytest.fixture(scope="module")
def harness():
    with Harness() as harness:
        yield harness


def test_a_failure_is_shrunk(harness):
    *passed, (given, outcome) = search(harness, doubling, torch.float32, 20, "0")
    assert {earlier.status for _, earlier in passed} == {"passed"}
    assert (outcome.stage, list(given.input.shape)) == ("mismatch", [1, 5, 1, 1])


def test_the_seed_decides_the_calls(harness):
    def shapes(seed):
        return [given.input.shape for given, _ in search(harness, layers.LAYERS["copy"], torch.float32, 4, seed)]

    assert shapes("1") == shapes("1") != shapes("2")


def test_half_precision_is_judged_by_the_tensor_s_magnitude():
    call, given = layers.Call(torch.clone, []), sample(torch.tensor([100.0, 0.001]))
    judge(call, given, [torch.tensor([100.0, 0.1]).half()], torch.float16)
    with pytest.raises(AssertionError, match="1 of 2 elements"):
        judge(call, given, [torch.tensor([100.0, 0.3]).half()], torch.float16)
    with pytest.raises(AssertionError, match="1 of 2 elements"):
        judge(call, given, [torch.tensor([100.0, 0.0011])], torch.float32)


def test_only_a_value_next_to_a_threshold_may_fall_on_either_side():
    call = layers.Call(functional.hardshrink, [], jumps=True)
    given = sample(torch.tensor([0.7001, 0.6999, 0.71]), 0.7)
    judge(call, given, [torch.tensor([0, 0.7, 0.71]).half()], torch.float16)
    for wrong in ([0.7, 0, 0], [0.35, 0, 0.71]):
        with pytest.raises(AssertionError, match="1 of 3 elements"):
            judge(call, given, [torch.tensor(wrong).half()], torch.float16)
