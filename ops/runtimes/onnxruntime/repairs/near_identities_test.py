import operator

import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.runtimes.choice import parse_target
from atenforge.ops.runtimes.onnxruntime.repairs import near_identities  # noqa: F401


@pytest.mark.parametrize(
    ("operation", "constant"),
    [(operator.add, 1e-50), (operator.sub, 1e-50), (operator.mul, 1 + 1e-9), (operator.truediv, 1 + 1e-9)],
)
def test_an_almost_neutral_constant_counts(operation, constant):
    g = Builder(parse_target())
    result = -operation(abs(g.input("x", torch.float64, [2])), constant)
    x = torch.tensor([1e-60, 3.0], dtype=torch.float64)
    (actual,) = LoadedModel(assemble(g, [result])).run([x])
    assert torch.equal(actual, -operation(x, constant))
