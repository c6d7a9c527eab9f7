"""Each opset and runtime, on the ops whose nodes differ there. The last tests fail if one of those is left out.

`--test_arg=--opset=N` runs any family's whole suite at one opset.
"""

import functools
import importlib
import warnings

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Registers the ops.
from onnx.reference import ReferenceEvaluator
from torch.nn import functional

from atenforge import export
from atenforge.conformance.harness.driver import Harness
from atenforge.conformance.opsets.questions import watch, watch_replacements
from atenforge.conformance.spec.families import cases_of, family_names, op_tests, package_of
from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder, Like
from atenforge.ops.core.registry import family_modules
from atenforge.ops.runtimes.choice import parse_target

ALL_TESTS = op_tests({family: cases_of(family) for family in family_names()})
LOADED = parse_target().opsets
FAMILIES = tuple(f"{package_of(family)}." for family in family_names())
LOWERINGS = [m for m in family_modules() if m.startswith(FAMILIES) and not m.endswith(("cases", "samples", "_test"))]
ANSWERS = {question: got for name in LOWERINGS for question, got in watch(importlib.import_module(name)).items()}
USED = watch_replacements()

# An opset before 18 is listed with the ops that change at the next, and a later one with those that change at it.
# A name without a dtype is float32's.
AT_OPSETS = {
    11: """ge le-int32 maximum-int64 minimum-int32 clamp-int32 max_pool2d_with_indices nn.functional.celu
        nn.functional.hardtanh-int32""",
    12: """softmax log_softmax split_with_sizes sum squeeze unsqueeze nn.functional.interpolate.bilinear
        nn.functional.interpolate.nearest""",
    13: "reshape flatten tril triu-int32 nn.functional.relu-int32 nn.functional.hardswish add-int8",
    14: "expand_as nn.functional.batch_norm",
    15: """scatter_add scatter_add-bool index_put index_add scatter_reduce.prod nn.functional.grid_sample
        torchvision.roi_align""",
    16: "nn.functional.layer_norm norms.off_centre fft.fft fft.rfft",
    17: """bitwise_and-int64 bitwise_or-int8 bitwise_xor-uint8 bitwise_not-int32 scatter_reduce.amax scatter_reduce.nan
        amax mean nn.functional.fold nn.functional.mish""",
    18: "nn.functional.gelu nn.functional.grid_sample torchvision.deform_conv2d nn.functional.fold",
    19: "fft.fft torchvision.deform_conv2d",
    # Dtypes that have no kernel, where a lowering asks for one.
    20: """nn.functional.grid_sample nn.functional.linear-bfloat16 nn.functional.prelu-float64 avg_pool1d-int64
        nn.functional.interpolate.bilinear-float64 nn.functional.interpolate.nearest-float64
        nn.functional.pixel_shuffle nn.functional.pixel_shuffle-bool nn.functional.embedding_bag quantized.avg_pool""",
    22: "rand nn.functional.dropout",
    23: """scaled_dot_product_attention.masks scaled_dot_product_attention.masks-float16
        scaled_dot_product_attention.without_dropout nn.functional.rms_norm""",
    24: "scaled_dot_product_attention.masks",
    25: "scaled_dot_product_attention.masks",
    28: "remainder remainder-int32 fmod logsumexp",
}
# By runtime, opset and `contrib_ops`. ONNX's evaluator runs the files for "onnx", which have no repairs.
DIFFERING = {
    **{("onnxruntime", opset, False): names for opset, names in AT_OPSETS.items()},
    ("onnx", 20, False): "fft.fft fft.rfft nn.functional.conv1d nn.functional.layer_norm quantized.avg_pool",
    ("onnx", 23, False): "scaled_dot_product_attention.masks rand",
    ("onnxruntime-cuda", 20, False): """nn.functional.conv1d nn.functional.layer_norm nn.functional.rms_norm
        scaled_dot_product_attention.masks""",
    # Its files load on the CPU too. single_precision_test.py has what it does without float64 and loops.
    ("onnxruntime-webgpu", 20, False): """nn.functional.embedding_bag quantized.avg_pool
        scaled_dot_product_attention.masks-float16""",
    ("onnxruntime==1.20", 20, False): """nn.functional.conv2d rand sqrt exp-float64 erf log nn.functional.prelu
        norms.off_centre remainder-int64 amax amin amax-int32 amin-int32 softmax-float16 log_softmax-float16 topk addmm
        matmul bmm-float64 reciprocal nn.functional.batch_norm""",
    ("onnxruntime", 23, True): "scaled_dot_product_attention.masks nn.functional.rms_norm",
}
ROWS = [row for row in DIFFERING if row[1] in LOADED or row[0] == "onnx"]
needs_every_row = pytest.mark.skipif(len(ROWS) < len(DIFFERING), reason="this ONNX Runtime can't run every target")


@functools.cache
def results_of(runtime, opset, contrib_ops):
    names = DIFFERING[runtime, opset, contrib_ops].split()
    tests = [ALL_TESTS.get(name) or ALL_TESTS[f"{name}-float32"] for name in names]
    device, modes = "reference" if runtime == "onnx" else "cpu", ("static", "dynamic", "numerics")
    with Harness(opset=opset, device=device, contrib_ops=contrib_ops, modes=modes) as harness:
        harness.judge.target = runtime
        by_test = [list(harness.run(*test)) for test in tests]
        if opset == 23:  # Attention is another lowering there, and the default subset misses some of its arguments.
            harness.exhaustive, harness.modes = True, ["static"]
            by_test.append(list(harness.run(*ALL_TESTS["scaled_dot_product_attention.masks-float32"])))
        return by_test


@pytest.mark.parametrize(("runtime", "opset", "contrib_ops"), ROWS)
def test_the_ops_that_differ(runtime, opset, contrib_ops):
    by_test = results_of(runtime, opset, contrib_ops)
    failures = [str(result) for results in by_test for result in results if result.row.outcome == "failed"]
    assert not failures, "\n".join(failures[:5])
    assert all(any(result.row.outcome == "passed" for result in results) for results in by_test)


def _with_stored_levels():
    """Op cases make inputs of all tensors, so none has stored weights to fuse."""
    ops, generator = torch.ops.quantized_decomposed, torch.Generator().manual_seed(0)
    matrix, kernel = (torch.randint(-8, 8, shape, generator=generator).char() for shape in ((64, 64), (4, 16, 3, 3)))
    scales = torch.rand(64, 2, generator=generator) / 8
    zeros = torch.zeros(64, 2, dtype=torch.int8)
    grid = (1 / 64, 0, -128, 127, torch.int8)

    def model(x):
        weight = ops.dequantize_per_channel_group(matrix, scales, zeros, -8, 7, torch.int8, 32, torch.float32)
        images = ops.dequantize_per_tensor(ops.quantize_per_tensor(x.reshape(1, 16, 4, 4), *grid), *grid)
        maps = functional.conv2d(images, ops.dequantize_per_tensor(kernel, *grid))
        return functional.linear(functional.linear(x, weight), weight), maps

    # Multiples of 1/127 up to 1, which a kernel that rounds its input to bytes takes as they are.
    x = torch.randint(-127, 128, (4, 64), generator=generator).index_fill(1, torch.arange(0, 64, 16), 127) / 127
    return model, x


STORED_LEVELS = [
    (),
    *((("opset_version", opset),) for opset in (11, 13, 20)),
    (("contrib_ops", True),),
    *((("runtime", runtime),) for runtime in ("onnx", "onnxruntime-cuda", "onnxruntime==1.20")),
]


@functools.cache
def stored_levels_program(options):
    model, x = _with_stored_levels()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "By default, ONNX Runtime rounds")
        return export(model, (x,), **dict(options))


@pytest.mark.parametrize("options", STORED_LEVELS, ids=str)
def test_stored_levels(options):
    model, x = _with_stored_levels()
    torch.testing.assert_close(stored_levels_program(options)(x), model(x), rtol=1e-5, atol=1e-4)


@functools.cache
def half_attention():
    generator = torch.Generator().manual_seed(0)
    heads = tuple((torch.rand(2, 2, 5, 8, generator=generator) * 2 - 1).half() for _ in range(3))
    attend = functools.partial(functional.scaled_dot_product_attention, is_causal=True, scale=0.75)
    return export(lambda *xs: attend(*xs), heads, runtime="onnx", opset_version=23).model_proto, heads, attend


def test_float16_attention_is_one_node_for_the_specification():
    model, heads, attend = half_attention()
    assert [node.op_type for node in model.graph.node] == ["Attention"]
    feeds = {value.name: x.numpy() for value, x in zip(model.graph.input, heads, strict=True)}
    (actual,) = ReferenceEvaluator(model).run(None, feeds)
    # The evaluator rounds the scores, the weights and the result, none of which is far above 1.
    torch.testing.assert_close(torch.from_numpy(actual), attend(*heads), rtol=0, atol=3 * torch.finfo(torch.half).eps)


# No lowering of ours writes these nodes for an old opset, but a user's may. Each with what it computes.
NODES = {
    "Relu": (lambda g, x: g.op.Relu(x.to(torch.int64)), lambda x: x.long().relu()),
    "ArgMin": (
        lambda g, x: g.op.ArgMin(x, axis=1, select_last_index=1, keepdims=0, out=Like(torch.int64, [2])),
        lambda x: 2 - x.flip(1).argmin(1),
    ),
    "Hardmax": (lambda g, x: g.op.Hardmax(x, axis=0, out=Like(x.dtype, x.shape)), lambda x: (x == x.amax(0)).float()),
    "Pad": (
        lambda g, x: g.op.Pad(x, g.vector([1, 2]), None, g.vector([-1]), out=Like(x.dtype, [2, 6])),
        lambda x: functional.pad(x, (1, 2)),
    ),
    "ScatterND": (
        lambda g, x: g.op.ScatterND(x, g.tensor([[1], [1]]), x, reduction="add"),
        lambda x: x.index_add(0, torch.tensor([1, 1]), x),
    ),
}
MATRIX = torch.tensor([[-2.0, 5, -2], [4, -1, 3]])


@functools.cache
def node_at_opset_11(op):
    g = Builder(parse_target(opset=11))
    return assemble(g, [NODES[op][0](g, g.input("x", MATRIX.dtype, MATRIX.shape))])


@pytest.mark.parametrize("op", NODES)
def test_a_node_is_backported(op):
    (actual,) = LoadedModel(node_at_opset_11(op)).run([MATRIX])
    torch.testing.assert_close(actual, NODES[op][1](MATRIX))


def _run_everything():
    half_attention()
    for op in NODES:
        node_at_opset_11(op)
    for row in ROWS:
        results_of(*row)
    for options in STORED_LEVELS:
        stored_levels_program(options)


ONE_ANSWER = {
    "matmul.matrices._fits_gemm: g.runs('Gemm', dtype)",  # Every target has it in each float that it multiplies in.
    "quantization.nibbles.reach_opset: _OPSET in g.target.opsets",  # Every runtime that we offer loads it.
    "quantization.nibbles._as_it_is: g.opset < _OPSET",  # Our lowerings ask before they write such a node.
}


@needs_every_row
def test_every_question_about_the_target_gets_both_answers():
    _run_everything()
    assert {question for question, answers in ANSWERS.items() if len(answers) < 2} == ONE_ANSWER


@needs_every_row
def test_every_backport_and_every_repair_for_an_older_runtime_replaces_a_node():
    _run_everything()
    assert USED and all(USED.values()), "\n".join(name for name in USED if not USED[name])
