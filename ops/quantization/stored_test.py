"""Stored levels and grids, which no op case has: the harness makes an input of every tensor."""

import collections
import warnings

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Registers the ops.
from torch.nn import functional

from atenforge.conformance.exporting import export
from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.quantization import affine
from atenforge.ops.quantization.levels import Grid, dequantize
from atenforge.ops.runtimes.choice import parse_target

OPS = torch.ops.quantized_decomposed
BYTE, NIBBLE = (-128, 127, torch.int8), (-8, 7, torch.int8)
GRID = (1 / 64, 3, *BYTE)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def levels(*shape, high=128):
    return torch.randint(-high, high, shape, dtype=torch.int8)


def scales(*shape):
    """Powers of two, so that every product is exact."""
    return 2.0 ** torch.randint(-8, -5, shape)


def rows(*shape):
    """Bytes over 64, with the largest in every block, so that a kernel that rounds its input changes nothing."""
    return levels(*shape, high=127).index_fill(-1, torch.arange(0, shape[-1], 8), 127) / 64


def snapped(x):
    return OPS.dequantize_per_tensor(OPS.quantize_per_tensor(x, *GRID), *GRID)


def in_groups(height, width):
    stored = levels(height, width, high=8), scales(height, width // 32), levels(height, width // 32, high=4)
    return lambda: OPS.dequantize_per_channel_group(*stored, *NIBBLE, 32, torch.float32)


def exported(model, *inputs):
    """Checks its results too."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "By default, ONNX Runtime rounds")
        program = export(model, inputs)
    torch.testing.assert_close(program(*inputs)[0], model(*inputs))
    return program


def nodes(program):
    return collections.Counter(node.op_type for node in program.model.graph.all_nodes())


@pytest.mark.parametrize("use", [functional.linear, torch.mul])
def test_four_bits_and_their_grid_take_under_a_byte(use):
    weight = in_groups(64, 64)
    program = exported(lambda x: use(x, weight()), rows(1, 64))
    assert program.model.opset_imports[""] == 21
    assert sum(len(x.raw_data) for x in program.model_proto.graph.initializer) < 64 * 64


def test_an_embedding_reads_its_rows_before_it_scales_them():
    table = in_groups(10, 64)
    program = exported(lambda index: functional.embedding(index, table()), torch.tensor([[7, 0, 7]]))
    assert all(node.inputs[0].is_initializer() for node in program.model.graph if node.op_type == "Gather")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("last", [torch.neg, snapped])
def test_a_weight_with_a_grid_for_each_row_or_column(axis, last):
    weight = levels(4, 64)
    grid = scales(weight.shape[axis]), levels(weight.shape[axis], high=4).long(), axis, *BYTE
    exported(lambda x: last(functional.linear(x / 16, OPS.dequantize_per_channel(weight, *grid))), rows(2, 64))


@pytest.mark.parametrize("given", range(3), ids=["levels", "scales", "zero points"])
def test_a_weight_with_one_part_that_is_an_input(given):
    parts = [levels(4, 64, high=8), scales(4), levels(4, high=4)]

    def model(x, part):
        return functional.linear(x, OPS.dequantize_per_channel(*parts[:given], part, *parts[given + 1 :], 0, *NIBBLE))

    exported(model, rows(2, 64), parts[given].clone())


@pytest.mark.parametrize(("shape", "spread"), [((1,), torch.Tensor.expand), ((2, 2), torch.Tensor.reshape)])
def test_zero_points_that_were_widened_and_moved(shape, spread):
    def model(weight, scale, zero_point):
        return OPS.dequantize_per_channel(weight, scale, spread(zero_point.long(), 4), 0, *BYTE)

    exported(model, levels(4, 3), scales(4), levels(*shape))


def test_a_product_of_levels_allows_for_a_kernel_that_saturates():
    weight = levels(64, 4).index_fill(0, torch.tensor(0), -128)
    program = exported(lambda x: snapped(x) @ OPS.dequantize_per_tensor(weight, 1 / 64, 0, *BYTE), rows(2, 64))
    assert nodes(program)["If"] == 1 and nodes(program)["MatMulInteger"] and not nodes(program)["MatMul"]


@pytest.mark.parametrize(
    ("convolve", "shape"),
    [(functional.conv2d, (4, 16, 3, 3)), (functional.conv1d, (4, 16, 9)), (functional.conv_transpose2d, (16, 4, 3, 3))],
)
def test_a_convolution_of_levels(convolve, shape):
    weight, x = levels(*shape, high=8), rows(1, 16, *[9] * (len(shape) - 2))
    program = exported(lambda x: convolve(snapped(x), OPS.dequantize_per_tensor(weight, 1 / 64, 0, *BYTE)), x)
    has_kernel = Builder(parse_target()).runs("ConvInteger", torch.int8)
    assert bool(nodes(program)["ConvInteger"]) == (has_kernel and convolve is functional.conv2d)


def test_levels_that_were_clipped_on_one_side():
    g, x = Builder(parse_target()), levels(9)
    clipped = g.op.Clip(g.input("x", x.dtype, x.shape), None, g.tensor(5, x.dtype))
    values = dequantize(g, clipped, Grid(g.tensor(0.5, torch.float32), g.tensor(3, x.dtype)))
    torch.testing.assert_close(LoadedModel(assemble(g, [values])).run([x])[0], (x.clamp(max=5).float() - 3) / 2)


def test_an_input_that_was_cast():
    exported(lambda x: snapped(x.float()), torch.tensor([-3, 0, 1], dtype=torch.int32))


def test_an_integer_product_with_bytes_on_one_side():
    exported(lambda a, b: a @ b.int(), levels(2, 3).int(), levels(3, 2))


def test_fake_quantization_with_stored_zero_points_between_levels():
    grid = scales(2) * 16, torch.tensor([0.4, 2.5])
    exported(lambda x: torch.fake_quantize_per_channel_affine(x, *grid, 0, -128, 127), torch.randn(2, 16))


@pytest.mark.parametrize(
    ("dtype", "holder", "expected"), [(torch.uint4, torch.uint8, [0, 3, 15]), (torch.int3, torch.int8, [-4, 3, 3])]
)
def test_levels_of_under_a_byte_keep_to_their_range(dtype, holder, expected):
    g = Builder(parse_target())
    x, scale = g.input("x", torch.float32, [3]), g.tensor(0.5, torch.float32)
    model = LoadedModel(assemble(g, [affine.quantize_affine(g, x, [3], scale, None, dtype, None, None)]))
    torch.testing.assert_close(model.run([torch.tensor([-50, 1.5, 50])])[0], torch.tensor(expected, dtype=holder))
