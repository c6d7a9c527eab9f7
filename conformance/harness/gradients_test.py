"""Plants faults in the lowering of a backward op, and checks that the modes which take gradients report them."""

import pytest
import torch

from atenforge.conformance import OpCase, sample
from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.reports.markdown import render_markdown
from atenforge.conformance.results_file import GRADIENT_MODES
from atenforge.conformance.spec.entries import GRADIENT_ORDERS
from atenforge.conformance.spec.subjects import subjects
from atenforge.ops import lowers

library = torch.library.Library("sloped", "DEF")

# Each claims to be the gradient of x², which is 2 x times the result's.
SLOPES = {
    "right": lambda g, seed, x: seed * x * 2,
    "slightly_off": lambda g, seed, x: seed * x * 2.0001,
    "ignores_seed": lambda g, seed, x: x * 2,
    "bakes_size": lambda g, seed, x: g.slice(seed * x * 2, 0, 0, 3),
}


def squaring(slope):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, seed):
            return slope(seed, *ctx.saved_tensors)

    return Square.apply


for name, lowering in SLOPES.items():
    library.define(f"{name}(Tensor seed, Tensor x) -> Tensor")
    library.impl(name, lambda seed, x: seed * x * 2, "CompositeExplicitAutograd")
    lowers(f"sloped::{name}")(lowering)

# Its second derivative is the first that calls a planted op.
CUBE_SLOPE = squaring(torch.ops.sloped.slightly_off)


def case(op, *others):
    return OpCase("planted", samples=lambda make: [sample(make(3, 2), *others)], op=op, dtypes=[torch.float32])


@pytest.fixture(scope="module")
def run():
    with Harness(exhaustive=True) as harness:

        def run(case, *modes):
            harness.modes = modes
            return list(harness.run("", *subjects(case), torch.float32))

        yield run


@pytest.mark.parametrize(
    ("name", "mode", "outcome"),
    [
        ("right", "backward", "passed"),
        ("right", "dynamic_backward", "passed"),
        ("slightly_off", "backward", "failed"),
        ("ignores_seed", "backward", "failed"),
        ("bakes_size", "backward", "passed"),
        ("bakes_size", "dynamic_backward", "failed"),
    ],
)
def test_a_wrong_gradient_fails(run, name, mode, outcome):
    (result,) = run(case(squaring(getattr(torch.ops.sloped, name))).differentiated(), mode)
    assert result.row.outcome == outcome


def test_a_wrong_second_derivative_fails(run):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, seed):
            return 3 * seed * CUBE_SLOPE(*ctx.saved_tensors)

    first, second = run(case(Cube.apply).differentiated(), "backward", "double_backward")
    assert (first.row.outcome, second.row.outcome, second.row.stage) == ("passed", "failed", "mismatch")


def test_a_tensor_without_a_derivative_is_still_an_input(run):
    def loss(x, weight):
        return torch.nn.functional.nll_loss(x, torch.tensor([0, 1, 1]), weight)

    def planted(x, weight):
        return loss(squaring(torch.ops.sloped.slightly_off)(x * 100), weight)

    (right,), (wrong,) = (run(case(op, torch.ones(2)).differentiated(), "backward") for op in (loss, planted))
    assert (right.row.outcome, wrong.row.outcome) == ("passed", "failed")
    assert [list(x.shape) for x in wrong.outcome.failing.sample.tensors] == [[3, 2], [2], []]


def test_samples_of_our_own_must_ask_for_gradients_and_then_have_them(run):
    assert run(case(torch.sin), "backward") == []
    (result,) = run(case(torch.argmax).differentiated(), "backward")
    assert (result.row.outcome, result.row.message) == ("failed", "PyTorch has no such gradient: no result has one")


def test_the_support_table_gives_gradients_a_column(run):
    results = run(case(squaring(torch.ops.sloped.ignores_seed)).differentiated(), "export", "backward")
    table = render_markdown([result.row for result in results])
    assert "|op|float32|backward|why not|" in table
    assert "|planted|✓|0/1|fails|" in table
    assert tuple(GRADIENT_ORDERS) == GRADIENT_MODES
