"""The indices of a triangle take memory for themselves, and not for their whole matrix."""

import pytest
import torch

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.creation import patterns
from atenforge.ops.runtimes.choice import parse_target


@pytest.mark.parametrize(("name", "offset"), [("tril_indices", -1950), ("triu_indices", 2950)])
def test_a_corner_of_a_large_matrix(name: str, offset: int) -> None:
    g = Builder(parse_target())
    indices = getattr(patterns, name)(g, 2000, 3000, offset, torch.int64)
    expected = getattr(torch, name)(2000, 3000, offset)
    assert torch.equal(LoadedModel(assemble(g, [indices])).run([])[0], expected)
    assert max(x.numel for node in g.main.nodes for x in node.outputs) <= expected.numel()
