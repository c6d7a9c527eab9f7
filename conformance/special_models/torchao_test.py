"""torchao's tensor subclasses, its ops, and pt2e."""

import itertools

import onnx
import pytest
import torch
from torch import nn
from torchao import quantization as ao
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

from atenforge.conformance import OpCase, assert_conforms, sample
from atenforge.conformance.special_models import networks
from atenforge.conformance.special_models.files import (
    bits_per_weight,
    exported,
    kernels,
    relative_error,
    runtime_predates,
)
from atenforge.converters.api import export
from atenforge.ops.quantization import affine

EXACT = 1e-5
# A few values of a hidden layer land on the next level. A wrong grid, or none, costs 5e-3 or more.
FEW_LEVELS = 2e-3


def int4(granularity, **options):
    return ao.IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=granularity, **options)


def quantized(build, config):
    network = build()
    weights = network.weights()
    ao.quantize_(network.model, config, lambda module, name: isinstance(module, nn.Linear | nn.Embedding))
    return network, weights


# Each with the most bits that a weight may take, and the kernel that must run both layers.
CONFIGS = {
    "int8": (ao.Int8WeightOnlyConfig(), 8.7, "MatMulNBits"),
    "int8 in groups": (ao.Int8WeightOnlyConfig(granularity=ao.PerGroup(64)), 8.8, "MatMulNBits"),
    "int4 in groups": (int4(ao.PerGroup(32)), 5.3, "MatMulNBits"),
    "int4 off centre": (int4(ao.PerGroup(128), mapping_type=ao.MappingType.ASYMMETRIC), 4.7, "MatMulNBits"),
    "int4 in rows": (int4(ao.PerAxis(0)), 4.3, "MatMulNBits"),
    "int4 in small groups": (int4(ao.PerGroup(8)), 8.2, None),
    "float8": (ao.Float8WeightOnlyConfig(), 8.3, None),
    "dynamic int8": (ao.Int8DynamicActivationInt8WeightConfig(), 8.3, "MatMulInteger"),
    "dynamic int8 off centre": (
        ao.Int8DynamicActivationInt8WeightConfig(act_mapping_type=ao.MappingType.ASYMMETRIC),
        8.3,
        "MatMulInteger",
    ),
    "dynamic int4": (ao.Int8DynamicActivationIntxWeightConfig(torch.int4), 5.3, "MatMulNBits"),
}


@pytest.mark.parametrize("build", [networks.perceptron, networks.token_perceptron])
@pytest.mark.parametrize("name", CONFIGS)
def test_config(name, build):
    config, bits, kernel = CONFIGS[name]
    (model, inputs, axes), weights = quantized(build, config)
    program = exported(model, inputs[0], axes)
    assert max(relative_error(program, model, x) for x in inputs) < (FEW_LEVELS if "dynamic" in name else EXACT)
    assert bits_per_weight(program, weights) < bits
    left = kernels(program)
    is_fused = not (runtime_predates(1, 26) and name in ("int8", "int8 in groups", "int4 in rows"))
    assert kernel is None or left[kernel] == (2 if is_fused else 0)
    assert not left["If"]


@pytest.mark.parametrize(
    "options",
    [{"opset_version": n} for n in (11, 18, 20, 21)]
    + [{"runtime": r} for r in ("onnx", "onnxruntime-cuda", "onnxruntime==1.20")],
    ids=str,
)
@pytest.mark.parametrize("name", ["int4 off centre", "dynamic int8"])
def test_other_targets(name, options):
    config, bits, _ = CONFIGS[name]
    (model, inputs, axes), weights = quantized(networks.perceptron, config)
    program = exported(model, inputs[0], axes, **options)
    assert relative_error(program, model, inputs[2]) < (FEW_LEVELS if "dynamic" in name else EXACT)
    assert bits_per_weight(program, weights) < bits
    assert program.model.opset_imports[""] == options.get("opset_version", 21 if "int4" in name else 20)


def test_int4_is_a_dtype_of_the_saved_file(tmp_path):
    (model, inputs, _), _ = quantized(networks.perceptron, int4(ao.PerGroup(32)))
    with pytest.warns(UserWarning, match="qdq_matmulnbits_accuracy_level"):
        program = export(model, (inputs[0],), tmp_path / "model.onnx", verify=True)
    saved = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert max(saved, key=lambda x: len(x.raw_data)).data_type == onnx.TensorProto.INT4
    assert [x.raw_data for x in saved] == [x.raw_data for x in program.model_proto.graph.initializer]


def test_groups_that_the_kernel_lacks_are_split():
    model, x = nn.Sequential(nn.Linear(1536, 8)), torch.randn(3, 1536)
    ao.quantize_(model, int4(ao.PerGroup(768)))
    program = exported(model, x)
    assert relative_error(program, model, x) < EXACT
    assert kernels(program)["MatMulNBits"] == 1


@pytest.mark.skipif(runtime_predates(1, 26), reason="without a cast from 4 bits, the second needs bytes of its own")
def test_a_layer_that_runs_twice_is_stored_once_and_never_dequantized_in_a_run():
    layer, x = nn.Linear(128, 128), torch.randn(3, 128)
    model = nn.Sequential(layer, nn.Tanh(), layer)
    ao.quantize_(nn.Sequential(layer), int4(ao.PerGroup(32)))
    program = exported(model, x)
    assert relative_error(program, model, x) < EXACT
    assert bits_per_weight(program, 128 * 128) < 6.5  # Only its grid is stored twice.
    assert not kernels(program)["DequantizeLinear"]


@pytest.mark.parametrize("name", ["int8", "int4 in groups", "int4 off centre"])
def test_embedding(name):
    config = int4(ao.PerGroup(32), mapping_type=ao.MappingType.ASYMMETRIC) if "off" in name else CONFIGS[name][0]
    (model, inputs, axes), weights = quantized(networks.embedding, config)
    program = exported(model, inputs[0], axes)
    assert max(relative_error(program, model, x) for x in inputs) < EXACT
    assert bits_per_weight(program, weights) < (8.6 if name == "int8" else 5.3)
    assert kernels(program)["Cast"], "the whole table was folded to float32"


def test_convolution_weights():
    model, x = nn.Sequential(nn.Conv2d(64, 32, 3)), torch.randn(2, 64, 5, 5)
    ao.quantize_(model, int4(ao.PerGroup(32)), lambda module, name: isinstance(module, nn.Conv2d))
    program = exported(model, x)
    assert relative_error(program, model, x) < EXACT
    assert bits_per_weight(program, 64 * 32 * 9) < (
        6.5 if runtime_predates(1, 26) else 5.3
    )  # There each row of 3 is padded to 4.


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["int8", "int4 in groups", "dynamic int8"])
def test_half_precision(name, dtype):
    model, inputs, _ = networks.perceptron()
    ao.quantize_(model.to(dtype), CONFIGS[name][0])
    x = inputs[0].to(dtype)
    assert relative_error(exported(model, x), model, x) < 2 * torch.finfo(dtype).eps + FEW_LEVELS * ("dynamic" in name)


@pytest.mark.parametrize("name", ["int8", "int4 in groups", "dynamic int8"])
def test_exported_program(name):
    config, bits, _ = CONFIGS[name]
    (model, inputs, _), weights = quantized(networks.perceptron, config)
    program = export(torch.export.export(model, (inputs[0],)))
    assert relative_error(program, model, inputs[0]) < FEW_LEVELS
    assert bits_per_weight(program, weights) < bits


@pytest.mark.parametrize(
    ("build", "options", "expected"),
    [
        (networks.convolutions, {}, {"QLinearConv": 2, "QGemm": 1}),
        (networks.token_perceptron, {}, {"QGemm": 2}),
        (networks.token_perceptron, {"is_dynamic": True}, {"MatMulIntegerToFloat": 2}),
    ],
)
def test_pt2e(build, options, expected):
    network = model, inputs, axes = build()
    shapes = (dict.fromkeys(axes, torch.export.Dim.AUTO),)
    graph = torch.export.export(model, (inputs[0],), dynamic_shapes=shapes).module(check_guards=False)
    quantizer = x86.X86InductorQuantizer().set_global(x86.get_default_x86_inductor_quantization_config(**options))
    prepared = quantize_pt2e.prepare_pt2e(graph, quantizer)
    prepared(inputs[0])
    converted = quantize_pt2e.convert_pt2e(prepared)
    captured = torch.export.export(converted, (inputs[0],), dynamic_shapes=shapes)
    for program in exported(converted, inputs[0], axes), export(captured):
        assert max(relative_error(program, converted, x) for x in inputs) < FEW_LEVELS
        assert bits_per_weight(program, network.weights()) < 8.6
        assert {op: kernels(program)[op] for op in expected} == expected


BLOCKS = [[4, 6, 8], [1, 6, 8], [4, 1, 8], [1, 1, 8], [1, 1, 4], [1, 3, 1], [2, 3, 4], [1, 3, 8]]


def grids(make, dtype):
    for block in BLOCKS:
        counts = [size // n for size, n in zip((4, 6, 8), block, strict=True)]
        yield block, make(*counts, low=0.02, high=0.2, dtype=dtype), make.index(*counts, low=-5, high=5).to(torch.int8)


def values(make):
    for grid, limits in zip(grids(make, make.dtype), itertools.cycle([(None, None), (-8, 7), (-127, 127)])):
        yield sample(make(4, 6, 8), *grid, torch.int8, *limits)


def levels(make):
    for (block, scale, zero_point), has_one in zip(grids(make, torch.float32), itertools.cycle([True, True, False])):
        yield sample(make(4, 6, 8), block, scale, zero_point if has_one else None, torch.int8)


def ranges(make):
    mappings = itertools.cycle(["SYMMETRIC", "ASYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR"])
    for (block, keepdim), mapping in zip(itertools.product(BLOCKS, (False, True)), mappings, strict=False):
        yield sample(make(4, 6, 8), mapping, block, torch.int8, keepdim=keepdim)
    yield sample(torch.tensor([[0.0, 0], [1, torch.nan], [1, 2]]), "SYMMETRIC", [1, 2], torch.int8)


@pytest.mark.parametrize(
    ("name", "lowering", "samples", "dtypes"),
    [
        ("quantize_affine", affine.quantize_affine, values, [torch.float32, torch.bfloat16]),
        ("dequantize_affine", affine.dequantize_affine, levels, [torch.int8]),
        ("choose_qparams_affine", affine.choose_grid, ranges, [torch.float32]),
    ],
)
def test_op(name, lowering, samples, dtypes):
    op, fixed = getattr(torch.ops.torchao, name).default, "which axes a block spans decides the nodes"
    assert_conforms(OpCase(name, lowering, op=op, samples=samples, dtypes=dtypes, fixed_dims=fixed))
