"""A 1-D convolution with stored weights, which ONNX Runtime may run on blocks of channels."""

import pytest
import torch
from torch import nn

from atenforge.conformance.exporting import export

BLOCKED = {
    "depthwise": lambda: nn.Conv1d(32, 32, 31, padding=15, groups=32),
    "uneven padding": lambda: nn.Conv1d(16, 16, 4, padding="same", dilation=3, groups=16, bias=False),
    "deep": lambda: nn.Conv1d(512, 16, 2, stride=2),
    "grouped": lambda: nn.Conv1d(32, 32, 64, padding=32, groups=2),
}


def exported(layer, **options):
    dynamic = dict.fromkeys((0, 2), torch.export.Dim.AUTO)
    return export(layer.eval(), (torch.ones(2, layer.in_channels, 40),), dynamic_shapes=(dynamic,), **options)


def window_rank(program):
    (conv,) = [node for node in program.model.graph if node.op_type == "Conv"]
    return len(conv.attributes["strides"].value)


@pytest.mark.parametrize("make", BLOCKED.values(), ids=list(BLOCKED))
def test_a_sequence_runs_as_an_image(make):
    torch.manual_seed(0)
    layer = make()
    program = exported(layer)
    assert window_rank(program) == 2
    for batch, length in [(3, 57), (1, 2), (0, 9)]:
        x = torch.randn(batch, layer.in_channels, length)
        torch.testing.assert_close(program(x)[0], layer(x))


@pytest.mark.parametrize("runtime", ["onnx", "onnxruntime-cuda"])
def test_other_runtimes_get_the_sequence(runtime):
    assert window_rank(exported(BLOCKED["depthwise"](), runtime=runtime)) == 1


@pytest.mark.parametrize("sizes", [(64, 64, 3), (1024, 16, 1), (512, 10, 3)])
def test_a_layer_that_would_not_gain_stays_a_sequence(sizes):
    assert window_rank(exported(nn.Conv1d(*sizes))) == 1
