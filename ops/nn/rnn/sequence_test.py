import pytest
import torch
from torch import nn

import atenforge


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
    profile = atenforge.Profile(min=[(1, 1, 3)], opt=[(2, 5, 3)], max=[(3, 40, 3)])
    program = atenforge.export(model, torch.randn(2, 5, 3), profile=profile, verify=True)
    assert [node.op_type for node in program.model.graph].count(op) == 2


def test_torch_is_left_as_it_was():
    kernels = dict(torch.ops.aten.lstm.input.py_kernels)
    atenforge.export(nn.LSTM(3, 4), torch.randn(5, 2, 3))
    assert torch.ops.aten.lstm.input.py_kernels == kernels
