"""One file for any number of groups. The harness feeds `groups` at run time, but always with the sample's value."""

import functools

import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.nn.conv.convolution import convolution
from atenforge.ops.runtimes.choice import parse_target

# Groups, batch, and each group's input and output channels.
SIZES = [(2, 1, 3, 4), (5, 2, 1, 1), (1, 3, 2, 6), (4, 0, 2, 1), (3, 2, 1, 2)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64], ids=str)
@pytest.mark.parametrize("transposed", [False, True], ids=["plain", "transposed"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_any_number_of_groups(rank, transposed, dtype):
    options = ([2] * rank, [1] * rank, [1] * rank, transposed, [int(transposed)] * rank)
    g = Builder(parse_target())
    x = g.input("x", dtype, ["batch", "channels", *"dhw"[:rank]])
    weight, bias = g.input("weight", dtype, ["first", "second", *[3] * rank]), g.input("bias", dtype, ["filters"])
    groups = g.size_from(g.input("groups", torch.int64, []))
    model = LoadedModel(assemble(g, [convolution(g, x, weight, bias, *options, groups)]))
    eager = getattr(torch, f"conv{rank}d")
    if transposed:
        eager = functools.partial(getattr(torch, f"conv_transpose{rank}d"), output_padding=1)
    torch.manual_seed(0)
    for count, batch, into, out in SIZES:
        leading = (count * into, out) if transposed else (count * out, into)
        shapes = [(batch, count * into, *[count + 2] * rank), (*leading, *[3] * rank), (count * out,)]
        inputs = [torch.randn(shape, dtype=dtype) for shape in shapes]
        expected = eager(*inputs, stride=2, padding=1, groups=count)
        (actual,) = model.run([*inputs, torch.tensor(count)])
        torch.testing.assert_close(actual, torch.view_as_real(expected) if dtype.is_complex else expected)


def test_fixed_channels_need_no_loop():
    g = Builder(parse_target())
    x, weight = g.input("x", torch.float32, ["batch", 6, 9]), g.input("weight", torch.float32, [3, 2, 3])
    y = convolution(g, x, weight, None, [1], [0], [1], False, [0], g.size_from(g.input("groups", torch.int64, [])))
    assert (y.node.op, y.node.attributes["group"]) == ("Conv", 3)
