import math

import pytest
import torch
from torch.nn import functional

from atenforge.conformance.fusions.judging import matching, needs_runtime, nodes

pytestmark = needs_runtime((1, 32))  # The repairs for older ones hide some of these patterns.
WEIGHT = torch.linspace(-1, 1, 36).reshape(6, 6).sin()
WIDE = WEIGHT.repeat(1, 2)


def standard(function, shape=(4, 4, 6)):
    torch.manual_seed(0)
    runs = [(torch.randn(batch, *shape),) for batch in (2, 1, 0)]
    return matching(function, runs, ({0: "batch"},), contrib_ops=False)


def rows_multiplied(function):
    """For each sequence of the batch."""
    products = nodes(standard(function), "MatMul")
    return [math.prod(node.outputs[0].shape[1:-1]) for node in products if node.inputs[1].shape[-1] > 1]


def block(x):
    x = x.cos() + x
    x = x + functional.gelu(functional.layer_norm(x, [6]) @ WEIGHT + WEIGHT[0])
    return x / (x.pow(2).mean(-1, True) + 1).sqrt()


def also_sums(x):
    y = x @ WEIGHT
    return y[:, 0], y.sum()


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda x: block(x)[:, 0], 4),
        (lambda x: block(x)[:, -1, 1], 1),
        (lambda x: block(x).transpose(1, 2)[:, ::2, :3], 6),
        (lambda x: block(x).roll((1, 2), (1, 2))[:, :2, :3], 6),
        (lambda x: (x @ WEIGHT).mean(-1, True).unsqueeze(-1)[:, 0], 4),
        (lambda x: (x @ WEIGHT)[..., :2], 16),
        (lambda x: (x @ WEIGHT).mT[:, :, :2], 16),
        (lambda x: (x @ WEIGHT).reshape(-1, 4, 6, 4)[:, :, :2], 16),
        (lambda x: (x @ WEIGHT).softmax(1)[:, 0], 16),
        (lambda x: functional.layer_norm(x @ WEIGHT, [4, 6])[:, :, 0], 16),
        (lambda x: (x @ WEIGHT).mean(1, True)[:, :, 0], 16),
        (lambda x: (x @ WEIGHT + WEIGHT[:4])[:, :, 0], 16),
        (lambda x: torch.cat([x @ WEIGHT] * 3, 1)[:, 1:], 16),
        (also_sums, 16),
    ],
)
def test_only_rows_that_are_kept_are_multiplied(function, rows):
    assert rows_multiplied(function) == [rows]


def test_the_last_token_alone_is_multiplied_at_any_length():
    runs = [(torch.randn(2, length, 6),) for length in (4, 1)]
    program = matching(lambda x: block(x)[:, -1], runs, ({1: "length"},), contrib_ops=False)
    assert [list(node.outputs[0].shape) for node in nodes(program, "MatMul")] == [[2, 6]]


def padded(x, widths=(0, 0, 1, 2, 0, 3), **options):
    return functional.pad(x, widths, **options).roll(2, 1).transpose(1, 2)


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda x: padded(x) @ WIDE + 1, 16),
        (lambda x: padded(x, value=1.0) @ WEIGHT, 49),
        (lambda x: functional.pad(x[:, None], (0, 0, 1, 2, 0, 3), mode="replicate") @ WEIGHT, 49),
        (lambda x: padded(x[..., :5], (1, 0, 1, 2, 0, 3)) @ WEIGHT, 49),
        (lambda x: padded(x, (0, 0, 0, 1)) @ WEIGHT, 20),
        (lambda x: padded(x) @ WEIGHT.where(WEIGHT < 0.8, math.inf), 49),
    ],
)
def test_rows_of_zeros_are_not_multiplied(function, rows):
    assert rows_multiplied(function) == [rows]


@pytest.mark.parametrize("operation", [torch.add, torch.sub, torch.mul, torch.div])
@pytest.mark.parametrize(("width", "expanded"), [(2, True), (9, False)])
def test_a_short_row_is_expanded_before_it_is_broadcast(operation, width, expanded):
    grid = torch.rand(1, 5, 5, width) + 1
    program = standard(lambda x: (operation(x, grid), operation(grid, x)), (1, 1, width))
    assert bool(nodes(program, "Expand")) == expanded
