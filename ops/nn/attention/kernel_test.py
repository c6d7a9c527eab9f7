"""ONNX's own Attention, which the family's cases don't reach at the default opset."""

import pytest
import torch
from torch.nn import functional

from atenforge.conformance.exporting import export
from atenforge.ops.runtimes.choice import parse_target


@pytest.mark.skipif(23 not in parse_target().opsets, reason="this ONNX Runtime can't load opset 23")
@pytest.mark.parametrize("queries", [2, 4, 5])
def test_a_causal_mask_starts_at_the_first_key(queries):
    def attend(query, key, value):
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True, scale=0.75)

    torch.manual_seed(0)
    heads = tuple(torch.randn(1, 2, length, 8) for length in (queries, 4, 4))
    program = export(attend, heads, opset_version=23)
    assert "Attention" in {node.op_type for node in program.model.graph}
    torch.testing.assert_close(program(*heads)[0], attend(*heads))
