"""The models that `torch.ao.quantization` makes, and the fusions of ONNX Runtime that would change their results."""

import copy

import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.ao.quantization.fx import _decomposed  # noqa: F401  It registers the ops.
from torchvision.models import quantization as vision

from atenforge.conformance.special_models import networks
from atenforge.conformance.special_models.files import (
    bits_per_weight,
    exported,
    kernels,
    relative_error,
    runtime_predates,
)
from atenforge.converters.api import export
from atenforge.converters.errors import ExportError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*(reduce_range|deprecated)")
OPS = torch.ops.quantized_decomposed


def converted(model, x):
    model.qconfig = quantization.get_default_qconfig("x86")
    prepared = quantization.prepare(model)
    prepared(x)
    return quantization.convert(prepared)


def assert_within_a_step(program, model, inputs, step):
    for x in inputs:
        steps = (program(x)[0] - model(x).detach()).abs() / step
        assert steps.max() < 1.01
        assert steps.mean() < 0.15


@pytest.mark.parametrize(
    ("build", "expected"),
    [(networks.convolutions, {"QLinearConv": 2, "QGemm": 1}), (networks.token_perceptron, {"QGemm": 2})],
)
@pytest.mark.parametrize("runtime", ["onnxruntime", "onnx"])
def test_static(build, expected, runtime):
    network = model, inputs, axes = build()
    model = converted(quantization.QuantWrapper(model).eval(), inputs[0])
    program = exported(model, inputs[0], axes, runtime=runtime)
    assert_within_a_step(program, model, inputs, model.module[-1].scale)
    assert bits_per_weight(program, network.weights()) < 8.6
    if runtime == "onnx":
        ops = {node.op_type for node in program.model.graph}
        assert {"QuantizeLinear", "DequantizeLinear"} <= ops
        assert not ops & {"If", "Cast"}
    else:
        assert {op: kernels(program)[op] for op in expected} == expected


@pytest.mark.parametrize("version", [0, 1])
def test_trained_with_quantization(version):
    network = model, inputs, axes = networks.convolutions()
    model = quantization.QuantWrapper(model).train()
    model.qconfig = quantization.get_default_qat_qconfig("x86", version=version)
    model = quantization.prepare_qat(model)
    model(inputs[0])
    model = model.apply(quantization.disable_observer).eval()
    program = exported(model, inputs[0], axes)
    assert_within_a_step(program, model, inputs, model.module[-1].activation_post_process.scale)
    assert bits_per_weight(program, network.weights()) < 8.6
    assert kernels(program)["QLinearConv"] == 2


@pytest.mark.parametrize("convert", [quantize_fx.convert_fx, quantize_fx.convert_to_reference_fx])
def test_graph_mode(convert):
    network = model, inputs, axes = networks.convolutions()
    prepared = quantize_fx.prepare_fx(
        copy.deepcopy(model), quantization.get_default_qconfig_mapping("x86"), (inputs[0],)
    )
    step = float(prepared(inputs[0]).abs().max()) / 63
    model = convert(prepared)
    program = exported(model, inputs[0], axes)
    assert_within_a_step(program, model, inputs, step)
    assert bits_per_weight(program, network.weights()) < 8.6


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch can no longer script or trace")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_traced", [False, True])
def test_torchscript(is_traced):
    model, inputs, _ = networks.convolutions()
    model = converted(quantization.QuantWrapper(model).eval(), inputs[0])
    script = torch.jit.trace(model, inputs[0]) if is_traced else torch.jit.script(model)
    assert_within_a_step(export(script, (inputs[0],)), model, inputs[:1], model.module[-1].scale)


def test_torchscript_is_told_what_kind_a_tensor_is():
    source = """def kinds(x):
        rows, levels = x.to_sparse(), torch.quantize_per_tensor(x, 0.1, 0, torch.quint8)
        return x + int(rows.is_sparse) + 2 * int(levels.is_quantized) + 4 * int(x.is_sparse or rows.is_quantized)\n"""
    assert export(torch.jit.CompilationUnit(source).kinds, (torch.zeros(1),))(torch.zeros(1))[0] == 3


def test_dynamic():
    network = model, inputs, axes = networks.token_perceptron()
    model = quantization.quantize_dynamic(model)
    program = exported(model, inputs[0], axes)
    assert max(relative_error(program, model, x) for x in inputs) < 1e-3
    assert bits_per_weight(program, network.weights()) < 8.3
    assert kernels(program)["MatMulIntegerToFloat"] == 2


def test_recurrent_layers_take_any_length():
    torch.manual_seed(0)
    layers = quantization.quantize_dynamic(nn.ModuleList([nn.LSTM(8, 16, bidirectional=True), nn.GRU(32, 8)]))

    def model(x):
        return layers[1](layers[0](x)[0])[0]

    program = exported(model, torch.randn(5, 2, 8), (0, 1))
    assert max(relative_error(program, model, torch.randn(*shape, 8)) for shape in ((1, 1), (7, 3))) < 1e-3


def test_residual_blocks_run_on_integers_throughout():
    torch.manual_seed(0)
    model = vision.QuantizableResNet(vision.resnet.QuantizableBasicBlock, [1, 1, 1, 1], num_classes=50).eval()
    model.fuse_model()
    x = torch.randn(2, 3, 32, 32)
    model = converted(model, x)
    program = exported(model, x)
    assert (program(x)[0] - model(x)).abs().max() < 2.01 * model.fc.scale
    left = kernels(program)
    assert (left["QLinearConv"], left["QLinearAdd"], left["Conv"]) == (12, 4, 0)


def snapped(x, scale, zero_point=128):
    grid = scale, zero_point, 0, 255, torch.uint8
    return OPS.dequantize_per_tensor(OPS.quantize_per_tensor(x, *grid), *grid)


def weights(levels, scales, zero_points=None):
    return OPS.dequantize_per_channel(levels, scales, zero_points, 0, -128, 127, torch.int8)


def conv_layers():
    torch.manual_seed(0)
    levels, scales = torch.randint(-128, 128, (8, 4, 3, 3), dtype=torch.int8), torch.full([8], 0.003)
    floats, bias = torch.randn(8, 4, 3, 3) * torch.logspace(-3, 0, 8)[:, None, None, None], torch.randn(8)
    return {
        "float weights": lambda x: torch.conv2d(x, floats),
        "float weights after a pool": lambda x: torch.conv2d(torch.max_pool2d(x, 2), floats),
        "transposed": lambda x: torch.conv_transpose2d(
            x, floats.transpose(0, 1), stride=2, padding=1, output_padding=1
        ),
        "float matrix": lambda x: nn.functional.linear(x.flatten(0, 2), floats.flatten(1)[:, :8], bias),
        "several zero points": lambda x: torch.conv2d(x, weights(levels, scales, torch.arange(8))),
        "a bias beyond int32": lambda x: torch.conv2d(x, weights(levels, scales * 1e-7), bias),
        "two grids in a row": lambda x: snapped(x, 0.7),
    }


@pytest.mark.parametrize("name", conv_layers())
def test_the_runtime_rounds_nothing_of_its_own(name):
    layer, x = conv_layers()[name], torch.randn(2, 4, 8, 8)

    def model(x):
        return snapped(layer(snapped(x, 0.03)), 0.011)

    program = exported(model, x)
    assert ((program(x)[0] - model(x)).abs() > 0.005).float().mean() < 0.002


@pytest.mark.parametrize("zero_point", [0, 128, 201])
def test_a_convolution_with_a_float_result_runs_on_integers(zero_point):
    levels, bias = torch.randint(-128, 128, (8, 16, 3, 3), dtype=torch.int8), torch.randn(8)

    def model(x):
        return torch.conv2d(snapped(x, 0.03, zero_point), weights(levels, torch.linspace(0.001, 0.01, 8)), bias, 2, 1)

    program = exported(model, torch.randn(2, 16, 7, 9), (0, 2, 3))
    assert relative_error(program, model, torch.randn(3, 16, 4, 6)) < 1e-6
    assert kernels(program)["ConvInteger"] == (0 if runtime_predates(1, 26) else 1)


@pytest.mark.parametrize("kernel_saturates", [False, True])
def test_both_sides_of_the_saturation_test_are_right(kernel_saturates):
    """The largest sums, which saturate on x86 without VNNI. The file can be made to believe that they do."""
    levels, x = torch.full([16, 64, 1, 1], 127, dtype=torch.int8), torch.full([2, 64, 3, 3], 1.27)

    def model(x):
        y = snapped(torch.conv2d(snapped(x, 0.01), weights(levels, torch.full([16], 0.001))), 0.1)
        return nn.functional.linear(snapped(y[:, :, 0, 0], 0.1), weights(levels[:, :16, 0, 0], torch.full([16], 0.001)))

    proto = exported(model, x).model_proto
    branches = [node for node in proto.graph.node if node.op_type == "If"]
    assert len(branches) == 2
    if kernel_saturates:
        proto.graph.initializer.append(onnx.helper.make_tensor("is_exact", onnx.TensorProto.BOOL, [], [False]))
        for node in branches:
            node.input[0] = "is_exact"
    (actual,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(actual), model(x))


def test_quantized_inputs_and_results_are_refused_with_advice():
    x = torch.randn(3)
    with pytest.raises(ExportError, match=r"returns a quantized tensor.*dequantize"):
        export(lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.quint8), (x,))
    with pytest.raises(ExportError, match="ONNX has no quantized tensors"):
        export(torch.dequantize, (torch.quantize_per_tensor(x, 0.1, 0, torch.quint8),))
    with pytest.raises(ExportError, match=r"sort.*not supported on a quantized tensor"):
        export(lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.quint8).sort().values.dequantize(), (x,))
