import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree

from atenforge.conformance.exporting import export


@pytest.mark.parametrize(
    ("layer", "options", "op"),
    [
        (nn.LSTM, {"bidirectional": True}, "LSTM"),
        (nn.LSTM, {"proj_size": 2}, "Loop"),
        (nn.GRU, {}, "GRU"),
        (nn.RNN, {"nonlinearity": "relu"}, "RNN"),
    ],
)
def test_any_length_and_batch(layer, options, op):
    torch.manual_seed(0)
    model = layer(3, 4, num_layers=2, batch_first=True, **options).eval()
    program = export(model, (torch.randn(2, 5, 3),), dynamic_shapes=({0: "batch", 1: "steps"},))
    for x in (torch.randn(1, 1, 3), torch.randn(2, 5, 3), torch.randn(3, 40, 3)):
        torch.testing.assert_close(list(program(x)), pytree.tree_leaves(model(x)))
    assert [node.op_type for node in program.model.graph].count(op) == 2
