"""A sequence packed, run and padded again in one file, whose lengths only the run knows."""

import pytest
import torch
from torch import nn
from torch.nn.utils import rnn

from atenforge.converters.output.assembly import assemble
from atenforge.converters.output.loaded_model import LoadedModel
from atenforge.ops import Builder
from atenforge.ops.nn.rnn import layers, packing
from atenforge.ops.runtimes.choice import parse_target

KINDS = {
    "lstm": (nn.LSTM, layers.packed_lstm),
    "gru": (nn.GRU, layers.packed_gru),
    "tanh": (nn.RNN, layers.packed_rnn_tanh),
}


def built(kind, dtype):
    make, lowering = KINDS[kind]
    torch.manual_seed(0)
    layer = make(3, 4, num_layers=2, bidirectional=True, dtype=dtype).eval()
    g = Builder(parse_target())
    x, lengths = g.input("x", dtype, ["batch", "steps", 3]), g.input("lengths", torch.int64, ["batch"])
    total_length = g.size_from(g.input("total_length", torch.int64, []))
    data, batch_sizes = packing.pack_padded(g, x, lengths, True)
    zeros = g.full([4, x.shape[0], 4], 0, dtype)
    parameters = [g.constant(weight) for weight in layer.parameters()]
    state = [zeros, zeros] if kind == "lstm" else zeros
    data, hidden, *_ = lowering(g, data, batch_sizes, state, parameters, True, 2, 0.0, False, True)
    return layer, LoadedModel(
        assemble(g, [*packing.pad_packed(g, data, batch_sizes, True, -1.0, total_length), hidden])
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernel", "loop"])
@pytest.mark.parametrize("kind", KINDS)
def test_any_lengths(kind, dtype):
    layer, model = built(kind, dtype)
    for steps, lengths, total_length in [(5, [5, 3], 0), (8, [6, 6, 2, 1], 0), (1, [1], 0), (4, [3, 3, 1], 7)]:
        x, lengths = torch.randn(len(lengths), steps, 3, dtype=dtype), torch.tensor(lengths)
        output, state = layer(rnn.pack_padded_sequence(x, lengths, batch_first=True))
        padded = rnn.pad_packed_sequence(output, True, -1.0, total_length or None)
        expected = [*padded, state[0] if kind == "lstm" else state]
        torch.testing.assert_close(list(model.run([x, lengths, torch.tensor(total_length)])), expected)


@pytest.mark.parametrize(
    ("lengths", "total_length", "message"),
    [([2, 4], 0, "sorted in decreasing order"), ([4, 0], 0, "must be positive"), ([4, 2], 3, "total_length is less")],
)
def test_what_pytorch_rejects_fails(lengths, total_length, message):
    _, model = built("gru", torch.float32)
    with pytest.raises(Exception, match=message):
        model.run([torch.randn(2, 5, 3), torch.tensor(lengths), torch.tensor(total_length)])
