"""Each mask is run against PyTorch, so a wrong proof shows as a wrong result, and a lost one as other settings."""

import math
import random

import pytest
import torch
from torch.nn import functional

from atenforge.conformance.fusions.judging import matching, needs_runtime, nodes, settings

pytestmark = needs_runtime((1, 32))
TRIANGLE = torch.ones(40, 40).tril()
BIAS_INPUT = 10
UNPROVED = "neither causal nor a window"


def with_mask(make):
    """`make` takes the queries' and the keys' positions, and a padding mask."""

    def step(x, keys, values, padding):
        past, new = keys.shape[2], x.shape[2]
        mask = make(torch.arange(new)[:, None] + past, torch.arange(past + new), padding)
        return functional.scaled_dot_product_attention(x, torch.cat([keys, x], 2), torch.cat([values, -x], 2), mask)

    return step


def fused(step, dynamic=True):
    def inputs(new, past):
        return torch.randn(1, 2, new, 8), *torch.randn(2, 1, 2, past, 8), torch.rand(past + new) > 0.3

    torch.manual_seed(0)
    runs = [inputs(5, 6), inputs(1, 7), inputs(7, 0), inputs(2, 1)] if dynamic else [inputs(5, 6)]
    program = matching(step, runs, ({2: "new"}, {2: "past"}, {2: "past"}, {0: "total"}) if dynamic else None)
    (node,) = nodes(program, "GroupQueryAttention")
    return node


def told(node):
    """The window, and whether the kernel is given the mask as well."""
    window = settings(node).get("local_window_size", math.inf) if settings(node).get("causal", 1) else UNPROVED
    return window, len(node.inputs) > BIAS_INPUT and node.inputs[BIAS_INPUT] is not None


def ones(q, k):
    return torch.ones(len(q), len(k), dtype=torch.bool)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda q, k, p: k <= q, (math.inf, False)),
        (lambda q, k, p: ~(k > q), (math.inf, False)),
        (lambda q, k, p: q + 1 > k, (math.inf, False)),
        (lambda q, k, p: k < q, (math.inf, True)),
        (lambda q, k, p: (k <= q) & p, (math.inf, True)),
        (lambda q, k, p: (k <= q) & (k > q - 3), (3, False)),
        (lambda q, k, p: (q - k >= 0) & (q - k <= 3) & p, (4, True)),
        (lambda q, k, p: ~((k > q) | (k < q)), (1, False)),
        (lambda q, k, p: ones(q, k).tril(len(k) - len(q)), (math.inf, False)),
        (lambda q, k, p: ~ones(q, k).triu(len(k) - len(q) + 1), (math.inf, False)),
        (lambda q, k, p: torch.where(k <= q, 0.0, -math.inf), (math.inf, False)),
        (lambda q, k, p: torch.where(k <= q, (k - q) / 4, -math.inf), (math.inf, True)),
        (lambda q, k, p: (k <= q) & ((k > q - 3) | (k < 2)), (math.inf, True)),
        (lambda q, k, p: k <= q + 1, (UNPROVED, True)),
        (lambda q, k, p: (k <= q) | (k < 9), (UNPROVED, True)),
        (lambda q, k, p: (k <= q) | p, (UNPROVED, True)),
        (lambda q, k, p: k >= q, (UNPROVED, True)),
        (lambda q, k, p: k + q <= 14, (UNPROVED, True)),
        (lambda q, k, p: k <= 2 * q - 5, (UNPROVED, True)),
        (lambda q, k, p: (k <= q).flip(1), (UNPROVED, True)),
        (lambda q, k, p: (k <= q).flip(0), (UNPROVED, True)),
        (lambda q, k, p: torch.where(k <= q, 0.0, -2.0), (UNPROVED, True)),
        (lambda q, k, p: torch.where((k <= q) & p, 0.0, torch.finfo().min), (UNPROVED, True)),
        (lambda q, k, p: p[None], (UNPROVED, True)),
        (lambda q, k, p: None, (UNPROVED, False)),
    ],
)
def test_the_kernel_is_told_only_what_is_proved(make, expected, dynamic):
    assert told(fused(with_mask(make), dynamic)) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda q, k, p: ones(q, k).tril(),
        lambda q, k, p: TRIANGLE[: len(q), : len(k)] != 0,
        lambda q, k, p: (TRIANGLE[: len(q), : len(k)] != 0) & (TRIANGLE.triu(-2)[: len(q), : len(k)] != 0),
        lambda q, k, p: (k <= q) & (k > torch.arange(len(q))[:, None] - 2),
    ],
)
def test_a_mask_that_ignores_the_past_is_passed_on(make):
    assert told(fused(with_mask(make))) == (math.inf, True)


def test_a_window_over_the_new_tokens_alone_is_not_applied_to_the_past():
    def step(x, keys, values):
        new = torch.arange(x.shape[2])
        mask = (new <= new[:, None]) & (new > new[:, None] - 2)  # One token's is broadcast over every key.
        return functional.scaled_dot_product_attention(x, torch.cat([keys, x], 2), torch.cat([values, -x], 2), mask)

    runs = [(torch.randn(1, 2, new, 8), *torch.randn(2, 1, 2, past, 8)) for new, past in ((5, 0), (1, 6))]
    (node,) = nodes(matching(step, runs, ({2: "new"}, {2: "past"}, {2: "past"})), "GroupQueryAttention")
    assert told(node) == (math.inf, True)


def random_condition(rng, depth):
    if depth == 0:
        left, right = rng.choice([("k", "q"), ("q", "k"), ("k - q", "0"), ("q - k", "0")])
        comparison = f"({left} {rng.choice(['<', '<=', '>', '>='])} {right} + {rng.randint(-3, 3)})"
        triangle = f"ones(q, k).{rng.choice(['tril', 'triu'])}(len(k) - len(q) + {rng.randint(-3, 1)})"
        return rng.choice([comparison, comparison, triangle, "p[None]"])
    a, b = random_condition(rng, depth - 1), random_condition(rng, rng.randrange(depth))
    return rng.choice([f"({a} & {b})", f"({a} & {b})", f"({a} | {b})", f"~({a} | {b})", f"~({a} & {b})"])


@pytest.mark.parametrize("seed", range(40))
def test_random_masks(seed):
    rng = random.Random(seed)
    condition = random_condition(rng, 2) + rng.choice(["", " & (k <= q)"])
    fused(with_mask(eval(f"lambda q, k, p: {condition}")), dynamic=seed % 4 > 0)
