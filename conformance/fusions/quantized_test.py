import pytest
import torch
import torch.ao.quantization.fx._decomposed  # It defines the ops.

from atenforge.conformance.fusions.judging import matching, needs_runtime, nodes, settings

pytestmark = needs_runtime((1, 26))
OPS = torch.ops.quantized_decomposed
OUTPUTS = 7


def linear(inputs, group, limits, zero_point=None):
    """With a `group` of None, each output has one scale."""
    torch.manual_seed(0)
    low, high = limits
    levels = torch.randint(low, high + 1, (OUTPUTS, inputs), dtype=torch.int8)
    scales = torch.rand(OUTPUTS, inputs // (group or inputs)) / 8
    zeros = torch.randint(low, high + 1, scales.shape) if zero_point is None else torch.full(scales.shape, zero_point)
    by_output = scales[:, 0].clone(), zeros[:, 0].clone()

    def function(x):
        if group is None:
            weight = OPS.dequantize_per_channel(levels, *by_output, 0, low, high, torch.int8)
        else:
            weight = OPS.dequantize_per_channel_group(levels, scales, zeros, low, high, torch.int8, group, torch.float)
        return torch.nn.functional.linear(x, weight, scales[:, 0])

    return function


@pytest.mark.parametrize(
    ("inputs", "group", "limits", "zero_point"),
    [
        (96, 32, (-8, 7), 0),
        (96, 32, (-8, 7), None),
        (48, 16, (0, 15), None),
        (48, 16, (0, 15), 0),
        (96, 48, (0, 15), 8),
        (512, 256, (-8, 7), None),
        (131, None, (-8, 7), None),
    ],
)
def test_four_bit_weights_give_float32_results(inputs, group, limits, zero_point):
    runs = [(torch.randn(batch, tokens, inputs),) for batch, tokens in ((2, 3), (1, 1), (0, 2))]
    program = matching(linear(inputs, group, limits, zero_point), runs, ({0: "batch", 1: "tokens"},))
    (node,) = nodes(program, "MatMulNBits")
    assert (settings(node)["bits"], len(node.inputs)) == (4, 3 if zero_point == limits[0] + 8 else 4)
    assert not nodes(program, "DequantizeLinear")


def test_groups_that_the_kernel_lacks_are_left():
    assert not nodes(matching(linear(48, 12, (-8, 7)), [(torch.randn(2, 48),)]), "MatMulNBits")
