"""A softmax of float16 with a float32 result, which PyTorch has only on GPUs."""

import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.core.registry import lowering_of
from atenforge.ops.runtimes.choice import parse_target


def run(name, tensors, *options):
    g = Builder(parse_target())
    inputs = [g.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(tensors)]
    return LoadedModel(assemble(g, [lowering_of(name)(g, *inputs, *options)])).run(tensors)[0]


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_the_result_is_float32_and_the_gradient_float16(name):
    torch.manual_seed(0)
    x, gradient = torch.randn(2, 5).half().requires_grad_(), torch.randn(2, 5)
    y = getattr(x.float(), name)(1)
    torch.testing.assert_close(run(f"aten::_{name}", [x.detach()], 1, True), y.detach())
    actual = run(f"aten::_{name}_backward_data", [gradient, y.detach()], 1, torch.float16)
    torch.testing.assert_close(actual, torch.autograd.grad(y, x, gradient)[0])
