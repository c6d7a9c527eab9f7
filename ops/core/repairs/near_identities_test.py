import operator

import pytest
import torch

from atenforge.converters.assembly import assemble
from atenforge.converters.session import Session
from atenforge.ops import Builder
from atenforge.ops.core.repairs import near_identities  # noqa: F401
from atenforge.ops.core.targets import Target


@pytest.mark.parametrize(
    ("operation", "constant"),
    [(operator.add, 1e-50), (operator.sub, 1e-50), (operator.mul, 1 + 1e-9), (operator.truediv, 1 + 1e-9)],
)
def test_an_almost_neutral_constant_counts(operation, constant):
    g = Builder(Target.parse())
    result = -operation(abs(g.input("x", torch.float64, [2])), constant)
    x = torch.tensor([1e-60, 3.0], dtype=torch.float64)
    (actual,) = Session(assemble(g, [result])).run([x])
    assert torch.equal(actual, -operation(x, constant))
