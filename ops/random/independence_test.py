"""Draws are independent: between ops, elements, runs and the iterations of a loop."""

import math

import pytest
import torch

from atenforge.conformance.exporting import export
from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.random import discrete, source
from atenforge.ops.runtimes.choice import parse_target

DRAWS = 2000


@pytest.fixture(params=[18, parse_target().opsets[-1]])
def g(request):
    return Builder(parse_target("onnxruntime", request.param))


def assert_independent_uniforms(a, b, c):
    """Whole-number combinations of independent uniforms are uniform modulo 1, so the mean of their phase vanishes.

    Linear congruential streams fail this. By Hoeffding's inequality, honest ones do so once in 10^12 times.
    """
    weights = torch.cartesian_prod(*[torch.arange(-2.0, 3)] * 3).double()
    phases = math.tau * weights[weights.any(1)] @ torch.stack([a, b, c]).double().flatten(1)
    bound = math.sqrt(2 * math.log(4 * len(weights) / 1e-12) / a.numel())
    assert max(phases.cos().mean(1).abs().max(), phases.sin().mean(1).abs().max()) < bound


def test_equal_ops_are_not_merged():
    program = export(lambda x: [torch.rand_like(x) for _ in range(3)], (torch.zeros(DRAWS),))
    assert_independent_uniforms(*program(torch.zeros(DRAWS)))


def test_neighbouring_elements(g):
    (draws,) = LoadedModel(assemble(g, [source.uniform(g, [DRAWS, 3], torch.float32)])).run([])
    assert_independent_uniforms(*draws.T)


def test_single_draws_differ_between_ops_and_runs(g):
    session = LoadedModel(assemble(g, [source.uniform(g, [], torch.float32) for _ in range(3)]))
    draws = torch.stack([torch.stack(session.run([])) for _ in range(DRAWS)])
    assert_independent_uniforms(*draws.T)
    assert_independent_uniforms(draws[0:-2:3, 0], draws[1:-1:3, 0], draws[2::3, 0])


def test_first_draws_of_many_ops_are_spread_out(g):
    (draws,) = LoadedModel(assemble(g, [g.cat([source.uniform(g, [1], torch.float32) for _ in range(50)], 0)])).run([])
    assert draws.max() - draws.min() > 0.5


def test_iterations_and_twin_loops(g):
    def draws_of_a_loop():
        return g.loop(lambda _: [source.uniform(g, [], torch.float64)], [], count=3 * DRAWS)[0]

    a, b, c = LoadedModel(assemble(g, [draws_of_a_loop() for _ in range(3)])).run([])
    assert_independent_uniforms(a, b, c)
    assert_independent_uniforms(*a.view(DRAWS, 3).T)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_rounding_stays_below_the_excluded_end(g, dtype):
    (draws,) = LoadedModel(assemble(g, [discrete.randint(g, 2049, 2080, [DRAWS], dtype)])).run([])
    assert draws.double().min() >= 2049
    assert draws.double().max() < 2080


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, math.nan], [1, math.inf]])
def test_invalid_weights_fail_the_run(g, weights):
    session = LoadedModel(assemble(g, [discrete.multinomial(g, g.input("weights", torch.float32, [2]), 1, False)]))
    with pytest.raises(Exception, match="multinomial needs"):
        session.run([torch.tensor(weights, dtype=torch.float32)])
