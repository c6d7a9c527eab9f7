import math

import pytest
import torch
from torch import nn
from torch._higher_order_ops import scan, while_loop

import atenforge
from atenforge.converters.engine.torch_internals import pytree


def branches(x, w):
    return torch.cond(x.sum() > 0, lambda a: (a @ w, a[1:].clone()), lambda a: (a.cos(), a[:1].clone()), (x,))


def branch_on_a_size(x, w):
    return torch.cond(x.shape[0] > 4, lambda: x + 1, lambda: x @ w, ())


def halve_until_small(x, w):
    return while_loop(lambda n, y: y.abs().max() > 0.1, lambda n, y: (n + 1, y / 2 + 0 * w[0]), (torch.tensor(0), x))


def counted_loop(x, w):
    return while_loop(lambda i, y: i < x.shape[0], lambda i, y: (i + 1, (y @ w).tanh()), (0, x))[1]


def nested(x, w):
    def step(i, y):
        return i + 1, torch.cond(i % 2 == 0, lambda: y @ w, lambda: -y, ())

    return while_loop(lambda i, y: i < 3, step, (torch.tensor(0), x))


def running_state(x, w):
    return scan(lambda state, row: ((state @ w + row).tanh(), state * 2), torch.zeros(3), x, reverse=True)


def without_gradients(x, w):
    y = x * 2
    with torch.no_grad():
        y[0].add_(w[0])
        z = y @ w
    return y, z


@pytest.mark.parametrize(
    "function", [branches, branch_on_a_size, halve_until_small, counted_loop, nested, running_state, without_gradients]
)
def test_every_path_matches(function):
    torch.manual_seed(0)
    w = torch.randn(3, 3)
    program = atenforge.export(function, (torch.randn(4, 3), w), dynamic_axes={"x": [0]})
    # Captured afresh at each size: eager torch.cond and its like would compile.
    for x in (torch.rand(3, 3), -torch.rand(6, 3)):
        module = type("Model", (nn.Module,), {"forward": lambda self, x, w: function(x, w)})()
        expected = torch.export.export(module, (x, w)).module()(x, w)
        torch.testing.assert_close(program(x, w), tuple(pytree.tree_leaves(expected)))


def test_autocast_regions_cast_as_pytorch_does():
    def model(x, w):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            low = nn.functional.linear(x, w)
            contracted = torch.einsum("ij,jk->ik", x, w)
            product = low.prod()
            with torch.autocast("cpu", enabled=False):
                full = x @ w
            return low, contracted, product, full, low + x, x.relu()

    torch.manual_seed(0)
    x, w = torch.randn(4, 3), torch.randn(3, 3)
    torch.testing.assert_close(atenforge.export(model, (x, w))(x, w), model(x, w))


@pytest.mark.parametrize(
    "condition", [lambda n: n % 2 == 0, lambda n: n < 7, lambda n: n / 4 < 1.6, lambda n: math.floor(n * 0.5) != 3]
)
def test_a_python_branch_on_a_size_keeps_both_sides(condition):
    def model(x):
        return x + 1 if condition(x.shape[0]) else x - 1

    program = atenforge.export(model, torch.ones(4), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    for n in range(9):
        torch.testing.assert_close(program(torch.ones(n))[0], model(torch.ones(n)))
