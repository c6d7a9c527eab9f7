import math

import pytest
import torch
from torch.nn import functional

from atenforge.conformance.fusions.judging import matching, needs_runtime, nodes, settings

pytestmark = needs_runtime((1, 26))
TRIANGLE = torch.ones(1, 1, 40, 40).tril()
DYNAMIC = ({0: "batch", 2: "tokens"},) * 3


def runs(key_heads=4, width=8, dtype=torch.float32, sizes=((2, 5), (1, 1), (0, 3), (3, 0))):
    torch.manual_seed(0)
    heads = (4, key_heads, key_heads)
    return [tuple(torch.randn(batch, n, tokens, width, dtype=dtype) for n in heads) for batch, tokens in sizes]


def causal(scores):
    tokens = scores.shape[-1]
    return scores.masked_fill(TRIANGLE[:, :, :tokens, :tokens] == 0, -math.inf)


def repeated(x, axis=2):
    return x.unsqueeze(axis).expand(-1, 2, 2, -1, -1).flatten(1, 2)


def lowered(q, k, v):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3, enable_gqa=True)


@pytest.mark.parametrize(
    ("function", "key_heads", "expected"),
    [
        (lowered, 4, {"scale": 0.3}),
        (lowered, 2, {"scale": 0.3}),
        (lambda q, k, v: lowered(q, repeated(k), repeated(v)), 2, {"scale": 0.3}),
        (lambda q, k, v: causal(q @ k.mT / 4).softmax(-1) @ v, 4, {"scale": 0.25}),
        pytest.param(
            lambda q, k, v: causal((q * 0.5) @ (k.mT * 3)).softmax(-1) @ v,
            1,
            {"scale": 1.5},
            marks=needs_runtime((1, 32)),
        ),
        (lambda q, k, v: causal(q @ repeated(k).mT * 0.5).softmax(-1) @ repeated(v), 2, {"scale": 0.5}),
        (lambda q, k, v: causal((q @ k.mT / 4).tanh() * 2).softmax(-1) @ v, 4, {"scale": 0.5, "softcap": 2}),
    ],
)
def test_attention_is_one_kernel(function, key_heads, expected):
    program = matching(function, runs(key_heads), DYNAMIC)
    (node,) = nodes(program, "GroupQueryAttention")
    assert settings(node) == pytest.approx({"num_heads": 4, "kv_num_heads": key_heads} | expected)
    assert not nodes(program, "Softmax")


def test_a_capped_score_is_capped_before_its_bias():
    def function(q, k, v):
        bias = causal(torch.arange(25.0).reshape(5, 5).sin() * 3)
        return ((q @ k.mT).tanh() * 2 + bias).softmax(-1) @ v

    assert nodes(matching(function, runs()[:1]), "GroupQueryAttention")


def test_heads_that_are_tiled_are_not_taken_for_groups():
    program = matching(lambda q, k, v: lowered(q, repeated(k, 1), repeated(v, 1)), runs(2), DYNAMIC)
    assert [settings(node)["kv_num_heads"] for node in nodes(program, "GroupQueryAttention")] == [4]


def returns_weights(q, k, v):
    weights = causal(q @ k.mT).softmax(-1)
    return weights @ v, weights


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda q, k, v: causal(q @ k.mT).softmax(-2) @ v, {}),
        (lambda q, k, v: causal(q @ k.mT).softmax(-1).mT @ v, {}),
        (lambda q, k, v: causal((q @ k.mT).mT).softmax(-1) @ v, {}),
        (lambda q, k, v: causal(q @ k.mT * 0).softmax(-1) @ v, {}),
        (lambda q, k, v: causal(q @ k.mT).tanh().softmax(-1) @ v, {}),
        (lambda q, k, v: causal(q @ k.mT).softmax(-1) @ v[..., :4], {}),
        (lambda q, k, v: causal(q @ k.mT).softmax(-1) @ v[:1], {}),
        (lambda q, k, v: causal(q @ k[:1].mT).softmax(-1) @ v, {}),
        (lambda q, k, v: causal((q @ k.mT).reshape(4, 2, 5, 5)).softmax(-1) @ v.reshape(4, 2, 5, 8), {}),
        (lambda q, k, v: (q @ k.mT).masked_fill(TRIANGLE[0, 0, :5, :5] == 0, -3.0).softmax(-1) @ v, {}),
        (lambda q, k, v: lowered(q[:, :, :2], k, v), {}),
        (lambda q, k, v: lowered(q, k[:, :2], v), {}),
        (returns_weights, {}),
        (lowered, {"width": 12}),
        (lowered, {"dtype": torch.float64}),
    ],
)
def test_a_near_miss_is_left(function, options):
    assert not nodes(matching(function, runs(**options)[:1]), "GroupQueryAttention")


@pytest.mark.parametrize("mask_heads", [1, 4])
def test_a_query_that_sees_no_key_gives_zeros(mask_heads):
    def function(q, k, v, mask):
        return functional.scaled_dot_product_attention(q, k, v, mask.tril()).transpose(1, 2).flatten(2)

    mask = torch.rand(2, mask_heads, 5, 5) > 0.4
    mask[0, 0, 2] = False
    assert nodes(matching(function, [(*runs()[0], mask)]), "GroupQueryAttention")
    matching(function, [(*runs()[0], mask)], contrib_ops=False)


@pytest.mark.parametrize("hidden", [-math.inf, torch.finfo().min])
def test_only_a_bias_that_may_be_minus_infinity_is_searched_for_it(hidden):
    table = torch.randn(9, 5)

    def function(q, k, v, rows, seen):
        return functional.scaled_dot_product_attention(q, k, v, torch.where(seen, table[rows], hidden))

    seen = torch.rand(5, 5) > 0.4
    seen[1] = False
    program = matching(function, [(*runs()[0], torch.arange(5), seen)], contrib_ops=False)
    assert bool(nodes(program, "ReduceSum")) == (hidden == -math.inf)


@pytest.mark.parametrize(("axis", "copied"), [(2, False), (1, True)])
def test_a_standard_product_reads_shared_heads_once(axis, copied):
    def function(q, k, v):
        return (q @ repeated(k, axis).mT).softmax(-1) @ repeated(v, axis)

    assert bool(nodes(matching(function, runs(2), DYNAMIC, contrib_ops=False), "Expand")) == copied


def turned(x, count, speed=1.0):
    angles = torch.arange(x.shape[2])[:, None] * speed * 0.7 ** torch.arange(count // 2)
    a, b = x[..., :count].chunk(2, -1)
    return torch.cat([torch.cat(halves_turned(a, b, angles), -1), x[..., count:]], -1)


def halves_turned(a, b, angles):
    return a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()


@pytest.mark.parametrize(
    ("of_query", "of_key", "inside"),
    [((32,), (32,), True), ((16,), (16,), True), ((8,), (8,), False), ((32,), (16,), False), ((32,), (32, 2.0), False)],
)
def test_the_kernel_rotates_only_where_query_and_key_turn_alike(of_query, of_key, inside):
    program = matching(lambda q, k, v: lowered(turned(q, *of_query), turned(k, *of_key), v), runs(2, 32), DYNAMIC)
    (node,) = nodes(program, "GroupQueryAttention")
    assert (settings(node).get("do_rotary", 0), len(nodes(program, "RotaryEmbedding"))) == (
        (1, 0) if inside else (0, 2)
    )


@pytest.mark.parametrize("turn", [0, 16, 32])
@pytest.mark.parametrize(("values_from", "products"), [(lambda x: x, 1), (torch.sin, 3)])
def test_projections_of_the_same_rows_are_one_product(turn, values_from, products):
    torch.manual_seed(0)
    weights = [torch.randn(32 * heads, 24) / 5 for heads in (4, 2, 2)]

    def function(x):
        parts = map(functional.linear, (x, x, values_from(x)), weights)
        q, k, v = (part.unflatten(-1, (-1, 32)).transpose(1, 2) for part in parts)
        return lowered(turned(q, turn), turned(k, turn), v) if turn else lowered(q, k, v)

    program = matching(function, [(torch.randn(*size, 24),) for size in ((2, 5), (1, 1))], ({0: "batch", 1: "n"},))
    assert len(nodes(program, "MatMul")) == products
