import pytest
import torch

from atenforge.conformance.fusions.judging import matching, needs_runtime, nodes, settings

TABLE = torch.randn(20, 4).repeat(1, 2)
SHAPES = ({0: "batch", 2: "tokens"}, {0: "batch", 2: "tokens"})
TARGETS = [{}, pytest.param({"contrib_ops": False, "opset_version": 23}, marks=needs_runtime((1, 23)))]


def runs():
    torch.manual_seed(0)
    sizes = ((2, 5), (1, 1), (0, 3), (3, 0))
    return [(torch.randn(batch, 3, tokens, 8), torch.randn(batch, 1, tokens, 4)) for batch, tokens in sizes]


def doubled(t):
    return torch.cat([t, t], -1)


def quarter_turn(x):
    a, b = x.chunk(2, -1)
    return torch.cat([-b, a], -1)


def whole(x, t, turn=quarter_turn):
    return x * t.cos() + turn(x) * t.sin()


def halves(x, t, sign=1):
    a, b = x[..., :4], x[..., 4:]
    return torch.cat([a * t.cos() - b * t.sin(), b * t.cos() + a * (sign * t).sin()], -1)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("function", "turned"),
    [
        (lambda x, t: whole(x, doubled(t)), 8),
        (lambda x, t: whole(x, doubled(t.sum(0))), 8),
        (lambda x, t: whole(x, TABLE[torch.arange(x.shape[2]) * 2]), 8),
        (lambda x, t: whole(x.transpose(1, 2), doubled(t.transpose(1, 2))), 8),
        (lambda x, t: x * (doubled(t).cos() * 1.2) + quarter_turn(x) * (doubled(t).sin() * 1.2), 8),
        (lambda x, t: torch.cat([whole(x[..., :6], doubled(t[..., :3])), x[..., 6:]], -1), 6),
        (halves, 8),
        (lambda x, t: halves(x, t, -1), None),
        (lambda x, t: whole(x, torch.cat([t, t * 2], -1)), None),
        (lambda x, t: whole(x, t.repeat_interleave(2, -1)), None),
        (lambda x, t: whole(x, doubled(t) * torch.arange(8)), None),
        (lambda x, t: whole(x, doubled(t * torch.arange(3)[:, None, None])), None),
        (lambda x, t: whole(x, doubled(t), lambda y: torch.cat([y[..., 4:], -y[..., :4]], -1)), None),
        (lambda x, t: whole(x, doubled(t), lambda y: torch.cat([-y[..., :4], y[..., 4:]], -1)), None),
        (lambda x, t: whole(x, doubled(t), lambda y: torch.cat([-y[..., 3:], y[..., :3]], -1)), None),
        (lambda x, t: whole(x, doubled(t), lambda y: torch.cat([-y[..., 1::2], y[..., ::2]], -1)), None),
        (lambda x, t: whole(x, doubled(t), lambda y: quarter_turn(y * 2)), None),
        (lambda x, t: whole(x.double(), doubled(t).double()), None),
    ],
)
def test_only_a_rotation_is_fused(function, turned, target):
    found = nodes(matching(function, runs(), SHAPES, **target), "RotaryEmbedding")
    assert [settings(node)["rotary_embedding_dim"] for node in found] == ([turned] if turned else [])


def test_a_rest_from_elsewhere_stays_outside():
    def function(x, t):
        return torch.cat([whole(x[..., :6], doubled(t[..., :3])), x[..., 5:7]], -1)

    (node,) = nodes(matching(function, runs(), SHAPES), "RotaryEmbedding")
    assert node.outputs[0].shape[-1] == 3 * 6
