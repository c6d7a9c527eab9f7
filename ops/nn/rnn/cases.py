from __future__ import annotations

from functools import partial

import torch

from atenforge.conformance import OpCase
from atenforge.ops import FLOATS, aten
from atenforge.ops.nn.rnn import cells, layers, packing, recurrence, samples

_ROUNDING = "PyTorch rounds each gate of each step to half precision"

CASES = [
    *(
        OpCase(
            op.__name__,
            lowering,
            op=op,
            samples=partial(samples.layers, gates),
            dtypes=FLOATS,
            resize=samples.with_fitting_weights,
            fixed_dims="the hidden size is an attribute",
        )
        .judged_in_float64(reason=_ROUNDING)
        .differentiated()
        for op, lowering, gates in (
            (torch.lstm, layers.lstm, 4),
            (torch.gru, layers.gru, 3),
            (torch.rnn_tanh, layers.rnn_tanh, 1),
            (torch.rnn_relu, layers.rnn_relu, 1),
        )
    ),
    *(
        OpCase(
            f"{op.__name__}.data",
            lowering,
            op=op,
            samples=partial(samples.packed_layers, gates),
            dtypes=FLOATS,
            resize=samples.with_fitting_batch_sizes,
            fixed_dims="the hidden size is an attribute",
        ).judged_in_float64(reason=_ROUNDING)
        for op, lowering, gates in (
            (torch.lstm, layers.packed_lstm, 4),
            (torch.gru, layers.packed_gru, 3),
            (torch.rnn_tanh, layers.packed_rnn_tanh, 1),
            (torch.rnn_relu, layers.packed_rnn_relu, 1),
        )
    ),
    OpCase(
        "_pack_padded_sequence",
        packing.pack_padded,
        op=aten._pack_padded_sequence.default,
        samples=samples.paddings,
        resize=samples.with_sorted_lengths,
    ),
    OpCase(
        "_pad_packed_sequence",
        packing.pad_packed,
        op=aten._pad_packed_sequence.default,
        samples=samples.packings,
        resize=samples.with_all_rows_counted,
    ),
    *(
        OpCase(
            op.__name__,
            lowering,
            op=op,
            samples=partial(samples.cells, gates),
            dtypes=FLOATS,
            resize=partial(samples.with_whole_gates, gates),
        )
        .judged_in_float64(reason=_ROUNDING)
        .differentiated()
        for op, lowering, gates in (
            (torch.lstm_cell, cells.lstm_cell, 4),
            (torch.gru_cell, cells.gru_cell, 3),
            (torch.rnn_tanh_cell, cells.tanh_cell, 1),
            (torch.rnn_relu_cell, cells.relu_cell, 1),
        )
    ),
    # The layers' `dynamic_backward` mode holds these two against PyTorch's own gradients.
    *(
        OpCase(
            str(op), lowering, op=op, samples=drawn, dtypes=[torch.float32, torch.float64], resize=samples.same_widths
        )
        for op, lowering, drawn in (
            (torch.ops.atenforge.recurrence.default, recurrence.recurrence, samples.recurrences),
            (torch.ops.atenforge.recurrence_backward.default, recurrence.recurrence_backward, samples.adjoints),
        )
    ),
]
next(case for case in CASES if case.name == "lstm").xfail(
    reason="under autograd an LSTM with projections is unrolled, so its length must be fixed",
    stage="convert",
    mode="dynamic_backward",
    matcher=lambda given: given.args[0][0].shape != given.args[0][1].shape,
)
