"""Files for CUDA, TensorRT and Core ML, and what `check` says of them. They run here on the CPU provider."""

import collections
import json

import onnx
import onnx.reference
import pytest
import torch
from torch import nn
from torch.nn import functional

import atenforge
from atenforge.converters.errors import CheckFailedError
from atenforge.ops import Builder
from atenforge.ops.runtimes.choice import RUNTIMES, parse_target

NOT_RUN = ("onnxruntime-cuda", "tensorrt", "coreml")
X = torch.linspace(-1, 1, 24).reshape(2, 3, 4)


def nodes_by_dtype(program):
    """How many nodes there are of each op, by the dtype of their first input."""
    return collections.Counter((node.op_type, node.inputs[0].dtype.name) for node in program.model.graph.all_nodes())


def leaving(model, args, runtime, **options):
    report = atenforge.check(model, args, runtime=runtime, **options)
    assert report.ok, report
    return [node.node for node in report.off_device]


class Block(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.heads, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x):
        query, key, value = self.heads(self.before(x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.after(x))))


def in_bfloat16(build, *shape):
    torch.manual_seed(0)
    return build().bfloat16().eval(), (torch.randn(shape).bfloat16(),)


@pytest.mark.parametrize("runtime", ["onnxruntime-cuda", "onnxruntime-cuda==1.20", "tensorrt"])
def test_a_bfloat16_block_stays_bfloat16(runtime):
    program = atenforge.export(*in_bfloat16(Block, 2, 5, 64), runtime=runtime, verify=True)
    nodes = nodes_by_dtype(program)
    assert (nodes["MatMul", "BFLOAT16"], nodes["LayerNormalization", "BFLOAT16"]) == (6, 2)
    assert not {("MatMul", "FLOAT"), ("Gemm", "FLOAT"), ("LayerNormalization", "FLOAT")} & nodes.keys()
    weights = [x for x in program.model.graph.initializers.values() if x.dtype.is_floating_point() and len(x.shape)]
    assert {x.dtype.name for x in weights} == {"BFLOAT16"}
    onnx.checker.check_model(program.model_proto, full_check=True)


def test_torch_s_encoder_layer_stays_bfloat16():
    model, args = in_bfloat16(lambda: nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2, 5, 32)
    nodes = nodes_by_dtype(atenforge.export(model, args, runtime="onnxruntime-cuda", verify=True))
    assert {dtype for op, dtype in nodes if op in ("MatMul", "Gemm", "LayerNormalization")} == {"BFLOAT16"}


@pytest.mark.parametrize(
    ("options", "opset", "dtype"),
    [
        ({"runtime": "onnxruntime-cuda==1.32"}, 22, "BFLOAT16"),
        ({"runtime": "onnxruntime-cuda==1.32", "opset_version": 20}, 20, "FLOAT"),
        ({"runtime": "onnxruntime-cuda==1.23"}, 20, "FLOAT"),
        ({"runtime": "onnxruntime==1.32"}, 20, "FLOAT"),
    ],
)
def test_a_bfloat16_convolution_gets_the_opset_that_has_it(options, opset, dtype):
    program = atenforge.export(*in_bfloat16(lambda: nn.Conv2d(3, 4, 3), 1, 3, 6, 6), **options)
    assert (program.model.opset_imports[""], nodes_by_dtype(program)["Conv", dtype]) == (opset, 1)


def test_the_opset_stays_if_the_newer_one_would_lose_a_kernel():
    model, args = in_bfloat16(lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.InstanceNorm2d(4)), 1, 3, 6, 6)
    report = atenforge.check(model, args, runtime="onnxruntime-cuda==1.32")
    assert (report.target, report.off_device) == ("onnxruntime 1.32 at opset 20", ())


@pytest.mark.skipif(22 not in parse_target().opsets, reason="this ONNX Runtime can't load the opset")
@pytest.mark.parametrize(
    "pool",
    [nn.MaxPool1d(2), nn.MaxPool2d(3, 2, 1), nn.MaxPool2d((2, 3), (1, 2), (0, 1), (2, 1), ceil_mode=True)],
    ids=str,
)
def test_max_pooling_stays_on_cuda_at_that_opset(pool):
    shape = (2, 3, 7, 8)[: 3 if isinstance(pool, nn.MaxPool1d) else 4]
    x, generator = torch.zeros(shape), torch.Generator().manual_seed(0)
    options = {"opset_version": 22, "dynamic_shapes": ({2: "n"},)}
    assert leaving(pool, (x,), "onnxruntime-cuda", **options) == []
    program = atenforge.export(pool, (x,), runtime="onnxruntime-cuda", **options)
    for length in range(3, 10):
        x = torch.randn(*shape[:2], length, *shape[3:], generator=generator) - 3
        torch.testing.assert_close(program(x), (pool(x),), rtol=0, atol=0)


def test_the_cpu_runs_bfloat16_products_in_a_branch():
    def model(x):
        return x @ x.mT if x.sum() > 0 else x.mT.mT @ -x.mT

    x = X.bfloat16() + 1
    program = atenforge.export(model, (x,), runtime="onnxruntime-cuda")
    for value in (x, -x):
        torch.testing.assert_close(program(value), (model(value),))
    assert nodes_by_dtype(program)["MatMul", "BFLOAT16"] == 2  # Running it has not changed the file.


@pytest.mark.parametrize("runtime", NOT_RUN)
def test_a_check_is_no_gather_and_still_fails(runtime):
    def model(x):
        if x.shape[0] > 3:
            raise ValueError("too many rows")
        return x.relu()

    program = atenforge.export(model, (X,), dynamic_shapes=({0: "n"},), runtime=runtime)
    assert {node.op_type for node in program.model.graph if node.name.startswith("Check failed")} == {"Reshape"}
    torch.testing.assert_close(program(X), (X.relu(),))
    with pytest.raises(CheckFailedError, match="too many rows"):
        program(X.repeat(2, 1, 1))


class Spectrum(nn.Module):
    def forward(self, x):
        return torch.fft.rfft(x).real


def test_check_names_the_line_of_a_node_that_leaves():
    model = nn.Sequential(nn.ReLU(), Spectrum(), nn.ReLU(), nn.ZeroPad1d((0, 1)), Spectrum())
    report = atenforge.check(model, (X,), runtime="onnxruntime-cuda==1.32")
    assert report.ok
    assert [(n.node, n.dtype, n.module) for n in report.off_device] == [("DFT", "float32", m) for m in ("1", "4")]
    (source,) = {node.source for node in report.off_device}
    assert source.endswith(
        f"placement_test.py:{Spectrum.forward.__code__.co_firstlineno + 1}: return torch.fft.rfft(x).real"
    )
    assert str(report).splitlines()[1:5] == [
        "2 nodes would not run on cuda:",
        f"  at {source}",
        "    aten.fft_rfft.default: 2 x DFT (float32)",
        "      in 1, 4",
    ]
    document = json.loads(report.to_json())
    assert (document["version"], document["ok"], document["problems"], document["device"]) == (1, True, [], "cuda")
    assert [(row["node"], row["source"], row["count"]) for row in document["off_device"]] == [("DFT", source, 1)] * 2


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_check_says_which_targets_have_not_been_run(runtime):
    report = atenforge.check(nn.ReLU(), (X,), runtime=runtime)
    assert report.ok and not report.off_device
    assert ("Not run" in str(report)) == bool(json.loads(report.to_json())["caveat"]) == (runtime in NOT_RUN)


@pytest.mark.parametrize("runtime", [*NOT_RUN, "onnxruntime-webgpu"])
def test_check_leaves_out_arithmetic_on_sizes(runtime):
    options = {"dynamic_shapes": ({0: "n"},)}
    assert leaving(lambda x: (x.relu(), (x.shape[0] * 3 % 5) & 6), (X,), runtime, **options) == []


def test_check_looks_into_branches():
    assert "DFT" in leaving(lambda x: torch.fft.fft(x).real if x.sum() > 0 else x, (X,), "onnxruntime-cuda")


@pytest.mark.parametrize(
    ("runtime", "taken", "left", "op"),
    [
        ("tensorrt", lambda x: x.flatten()[:3839].sort(), lambda x: x.flatten().sort(), "TopK"),
        ("tensorrt", lambda x: x.cumsum(1), lambda x: x.long().cumsum(1), "CumSum"),
        ("coreml", lambda x: x.permute(1, 0, 2, 3), lambda x: x[None, None].transpose(2, 3), "Transpose"),
        ("coreml", nn.AvgPool2d(2), nn.AvgPool3d(2), "AveragePool"),
        ("onnxruntime-cuda==1.32", lambda x: x.sin(), lambda x: x.asin(), "Asin"),
        ("onnxruntime-webgpu", lambda x: x.exp(), lambda x: x.double().exp(), "Exp"),
    ],
)
def test_an_op_stays_only_within_the_device_s_limits(runtime, taken, left, op):
    x = torch.rand(2, 2, 32, 32, generator=torch.Generator().manual_seed(0))
    assert op not in leaving(taken, (x,), runtime)
    assert op in leaving(left, (x,), runtime)


def test_tensorrt_sums_integers_itself():
    def model(x):
        return (x > 0).sum(1), (x * 3).long().prod(1)

    assert leaving(model, (X,), "tensorrt") == []
    torch.testing.assert_close(atenforge.export(model, (X,), runtime="tensorrt")(X), model(X))


def test_tensorrt_refuses_what_it_would_narrow():
    (problem,) = atenforge.check(lambda x: x.exp(), (X.double(),), runtime="tensorrt").problems
    assert (problem.op, "float64" in problem.reason) == ("aten.exp.default", True)
    assert leaving(lambda x: x * x.shape[0] ** -0.5, (X,), "tensorrt", dynamic_shapes=({0: "n"},)) == []
    with pytest.raises(ValueError, match="can't load opset 25"):
        parse_target("tensorrt", 25)


def test_core_ml_gets_no_reciprocal():
    g = Builder(parse_target("coreml"))
    g.op.Reciprocal(g.input("x", torch.float32, [3]))
    assert {"Div", "Reciprocal"} & {node.op for node in g.main.nodes} == {"Div"}


def test_core_ml_s_integer_division_is_right_however_it_rounds():
    def model(a, b):
        return torch.div(a, b, rounding_mode="trunc")

    a, b = torch.cartesian_prod(torch.arange(-7, 8), torch.tensor([-3, -2, -1, 1, 2, 3])).T.contiguous()
    program = atenforge.export(model, (a, b), runtime="coreml")
    torch.testing.assert_close(program(a, b), (model(a, b),))

    class Div(onnx.reference.op_run.OpRun):
        def _run(self, a, b):
            return (a // b,)

    rounding_down = onnx.reference.ReferenceEvaluator(program.model_proto, new_ops=[Div])
    assert rounding_down.run(None, {"a": a.numpy(), "b": b.numpy()})[0].tolist() == model(a, b).tolist()


@pytest.mark.parametrize("runtime", ["tensorrt==10.15", "onnxruntime-tensorrt", "onnx==1.20", "onnxruntime-cpu==1.20"])
def test_an_unknown_runtime_is_told_the_choices(runtime):
    with pytest.raises(ValueError, match=", ".join(RUNTIMES)):
        parse_target(runtime)
