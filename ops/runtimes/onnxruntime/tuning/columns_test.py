import operator

import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.runtimes.choice import parse_target


def ranks_of_operands(result):
    return [x.rank for x in result.node.inputs]


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_a_number_takes_the_rank_of_a_column(operation):
    g = Builder(parse_target())
    column = g.input("x", torch.float32, [2, 3, 1])
    results = [operation(column, 3.0), operation(3.0, column)]
    assert [ranks_of_operands(result) for result in results] == [[3, 3], [3, 3]]
    x = torch.arange(6.0).reshape(2, 3, 1)
    torch.testing.assert_close(LoadedModel(assemble(g, results)).run([x]), [operation(x, 3.0), operation(3.0, x)])


@pytest.mark.parametrize(
    ("runtime", "shape"), [("onnxruntime", [1, 3]), ("onnxruntime-cuda", [3, 1]), ("onnx", [3, 1])]
)
def test_elsewhere_it_stays_a_scalar(runtime, shape):
    g = Builder(parse_target(runtime))
    assert ranks_of_operands(g.input("x", torch.float32, shape) * 3.0) == [2, 0]


def test_a_norm_keeps_its_scalar_epsilon():
    g = Builder(parse_target())
    mean = g.mean(g.input("x", torch.float32, [2, 3]), [1], keepdim=True)
    assert ranks_of_operands(mean + 1e-5) == [2, 0]
