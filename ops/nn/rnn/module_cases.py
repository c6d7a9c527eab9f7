"""torch's ModuleInfos of this family."""

from __future__ import annotations

from typing import Any

from atenforge.conformance.spec.modules import module_case
from atenforge.ops.nn.rnn import cells, layers

_LAYERS: dict[str, list[Any]] = {"GRU": [layers.gru], "LSTM": [layers.lstm], "RNN": [layers.rnn_tanh, layers.rnn_relu]}

CASES = [
    *(
        module_case(name, *reached, training=training)
        for name, reached in _LAYERS.items()
        for training in (False, True)
    ),
    module_case("GRUCell", cells.gru_cell),
    module_case("LSTMCell", cells.lstm_cell),
    module_case("RNNCell", cells.tanh_cell, cells.relu_cell),
]
