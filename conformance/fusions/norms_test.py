import pytest
import torch
from torch.nn import functional

from atenforge.conformance.fusions.judging import matching, needs_runtime, nodes

pytestmark = needs_runtime((1, 26))
SCALE = torch.linspace(-1, 2, 4)
SHAPES = ({0: "batch"},) * 2


def norm(x, power=2, dim=-1, keepdim=True, scale=SCALE):
    return x * torch.rsqrt(x.pow(power).mean(dim, keepdim) + 0.1) * scale


def fused(function, **options):
    torch.manual_seed(0)
    runs = [tuple(torch.randn(2, batch, 4, 4)) for batch in (2, 1, 0)]
    return len(nodes(matching(function, runs, SHAPES, **options), "SkipSimplifiedLayerNormalization"))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: norm(x + y),
        lambda x, y: (norm(x + y), x + y),
        lambda x, y: norm(x + y) + norm(x + y, scale=SCALE + 1),
        lambda x, y: SCALE * ((x + y) / ((x + y) * (x + y)).mean(2, True).add(0.1).sqrt()),
        lambda x, y: functional.rms_norm(x + y, [4], SCALE, 0.1),
    ],
)
def test_a_sum_and_its_norm_are_one_kernel(function):
    assert fused(function) == 1


def test_so_is_the_standard_node():
    assert fused(lambda x, y: functional.rms_norm(x + y, [4], SCALE, 0.1), opset_version=23) == 1
    assert fused(lambda x, y: functional.rms_norm(x + y, [4, 4], SCALE.repeat(4, 1), 0.1), opset_version=23) == 0


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: norm(x - y),
        lambda x, y: norm(x + y[:, :1]),
        lambda x, y: norm(x + y, power=4),
        lambda x, y: norm(x + y, dim=1),
        lambda x, y: norm(x + y, dim=(1, 2)),
        lambda x, y: norm(x + y, scale=SCALE[:, None]),
        lambda x, y: norm(x + y, scale=(x + y).sum((0, 1))),
        lambda x, y: (x + y) * torch.rsqrt(x.pow(2).mean(-1, True) + 0.1) * SCALE,
        lambda x, y: (x + y) * torch.sqrt((x + y).pow(2).mean(-1, True) + 0.1) * SCALE,
        lambda x, y: (x + y) * torch.rsqrt((x + y).pow(2).mean(-1, True) + SCALE[:, None].abs() + 1) * SCALE,
        lambda x, y: norm(x.double() + y.double(), scale=SCALE.double()),
    ],
)
def test_a_near_miss_is_left(function):
    assert fused(function) == 0
