"""The helpers that other families sum with, which none of this family's ops call."""

import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.reduction.adjoints import filter_adjoint
from atenforge.ops.reduction.blocks import fold_blocks, over_pairs
from atenforge.ops.runtimes.choice import parse_target


def run(build, *tensors):
    """The result, and the kinds of node that made it."""
    g = Builder(parse_target())
    result = build(g, *(g.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(tensors)))
    return LoadedModel(assemble(g, [result])).run(tensors)[0], {node.op for node in g.main.nodes}


def test_the_last_block_takes_what_is_left():
    def total(g, x):
        def absorb(total, start, length):
            return total + g.sum(g.narrow(x, 0, start, length)) * length

        return fold_blocks(g, absorb, g.tensor(0), 7, 3)

    assert run(total, torch.tensor([1, 2, 3, 10, 20, 30, 100]))[0] == 6 * 3 + 60 * 3 + 100


def test_only_many_pairs_are_taken_in_blocks():
    def products(g, a, b):
        return over_pairs(g, lambda a, b, dim: g.sum(a * b, dim), a, b, -1)

    torch.manual_seed(0)
    a, b = torch.randn(130, 1, 64).round(), torch.randn(1, 131, 64).round()
    for first, in_blocks in ((a, True), (a[:2], False), (a.expand(-1, 131, -1).clone(), False)):
        result, nodes = run(products, first, b)
        assert result.equal((first * b).sum(-1))
        assert ("Loop" in nodes) == in_blocks


def test_the_adjoint_of_a_filter_is_its_gradient():
    torch.manual_seed(0)
    x, gradient, weights = torch.randn(2, 4, requires_grad=True), torch.randn(2, 3), torch.randn(2, 3)
    taps = torch.tensor([[0, 1, 1], [1, 4, 3]])
    y = (torch.nn.functional.pad(x, (0, 1))[:, taps] * weights).sum(1)
    actual, _ = run(lambda g, dy, taps, weights: filter_adjoint(g, dy, -1, 4, taps, weights), gradient, taps, weights)
    torch.testing.assert_close(actual, torch.autograd.grad(y, x, gradient)[0])
