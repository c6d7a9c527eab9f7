import dataclasses

import onnx
import pytest
import torch
from torch import nn

import atenforge
from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.runtimes.choice import parse_target

WEIGHT = torch.arange(48.0 * 40).reshape(48, 40)


def ops(model):
    return [node.op_type for node in model.graph]


def stored_bytes(model):
    return sum(value.const_value.nbytes for value in model.graph.initializers.values())


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g, w: g.transpose(w), WEIGHT.T),
        (lambda g, w: g.transpose(g.split(w, 0, [8, 40])[1]), WEIGHT[8:].T),
        (lambda g, w: g.slice(w, 1, -35, 100, 3), WEIGHT[:, -35::3]),
        (lambda g, w: g.flip(w, 0, 1), WEIGHT.flip(0, 1)),
        (lambda g, w: g.take(w, 1, g.tensor([[3, -1], [0, 0]])), WEIGHT[:, torch.tensor([[3, -1], [0, 0]])]),
        (
            lambda g, w: g.stack([g.narrow(w, 0, 24, 24), g.narrow(w, 0, 0, 24)], 1),
            WEIGHT.roll(24, 0).view(2, 24, 40).transpose(0, 1),
        ),
    ],
)
def test_a_rearranged_weight_is_stored_as_its_node_reads_it(build, expected):
    g = Builder(parse_target())
    model = assemble(g, [build(g, g.constant(WEIGHT, "w")) + g.input("x", torch.float32, [])])
    assert ops(model) == ["Add"]
    assert list(model.graph.initializers) == ["w.rearranged"]
    assert torch.equal(LoadedModel(model).run([torch.tensor(1.0)])[0], expected + 1)


def test_an_index_out_of_range_still_fails_the_run():
    g = Builder(parse_target())
    assert "Gather" in ops(assemble(g, [g.take(g.constant(WEIGHT), 0, g.tensor([48]))]))


@pytest.mark.parametrize("copies", [False, True])
def test_a_tied_weight_is_stored_twice_only_if_asked(copies):
    g = Builder(dataclasses.replace(parse_target(), copies_tied_weights=copies))
    w = g.constant(WEIGHT, "w")
    model = assemble(g, [g.take(w, 0, g.input("ids", torch.int64, [3])) @ g.transpose(w)])
    assert stored_bytes(model) == WEIGHT.nbytes * (2 if copies else 1)
    (product,) = (node for node in model.graph if node.op_type == "MatMul")
    assert product.inputs[1].is_initializer()
    ids = torch.tensor([0, 5, 47])
    torch.testing.assert_close(LoadedModel(model).run([ids])[0], WEIGHT[ids] @ WEIGHT.T)


def test_a_weight_that_two_products_read_in_two_layouts_keeps_its_transpose():
    g = Builder(parse_target())
    w = g.constant(WEIGHT, "w")
    model = assemble(g, [g.input("x", torch.float32, [2, 48]) @ w @ g.transpose(w)])
    assert (ops(model).count("Transpose"), stored_bytes(model)) == (1, WEIGHT.nbytes)


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (lambda: nn.TransformerEncoderLayer(48, 2, 64), {("MatMul", 1), ("Gemm", 1)}),
        (lambda: nn.LSTM(48, 32, bidirectional=True), {("LSTM", 1), ("LSTM", 2)}),
    ],
)
def test_layers_read_their_weights_straight_from_the_file(layer, expected, tmp_path):
    model = layer().eval()
    atenforge.export(model, (torch.randn(5, 2, 48),), tmp_path / "m.onnx", verify=True)
    graph = onnx.load(tmp_path / "m.onnx").graph
    large = {x.name for x in graph.initializer if len(x.raw_data) > 4096}
    readers = {(node.op_type, i) for node in graph.node for i, name in enumerate(node.input) if name in large}
    assert readers == expected


def test_a_weight_is_read_when_the_file_is_written():
    layer = nn.Linear(48, 40)
    x = torch.randn(2, 3, 48)
    program = atenforge.export(layer, (x,))
    with torch.no_grad():
        layer.weight.mul_(2)
    torch.testing.assert_close(program(x)[0], layer(x))
