"""RNN, GRU and LSTM step by step, so that autograd can follow at any batch size. The formulas are torch.nn's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from atenforge.converters.engine.torch_internals import OpOverload
from atenforge.converters.frontends.eager.gradients.composites import defines
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import forced
from atenforge.ops import aten

Tensors = Sequence[torch.Tensor]
# (the input's share of the gates, the hidden state's share, the state) -> the next state, whose first is the output
Cell = Callable[[torch.Tensor, torch.Tensor, Tensors], Tensors]


def _gru(of_input: torch.Tensor, of_hidden: torch.Tensor, state: Tensors) -> Tensors:
    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = of_input.chunk(3, -1), of_hidden.chunk(3, -1)
    new = torch.tanh(x_new + torch.sigmoid(x_reset + h_reset) * h_new)
    return [new + torch.sigmoid(x_update + h_update) * (state[0] - new)]


def _lstm(of_input: torch.Tensor, of_hidden: torch.Tensor, state: Tensors) -> Tensors:
    entering, kept, new, leaving = (of_input + of_hidden).chunk(4, -1)
    memory = kept.sigmoid() * state[1] + entering.sigmoid() * new.tanh()
    return [leaving.sigmoid() * memory.tanh(), memory]


def _one_direction(
    cell: Cell, x: torch.Tensor, state: Tensors, weights: Tensors, *, has_biases: bool, is_reversed: bool
) -> tuple[torch.Tensor, Tensors]:
    input_bias, hidden_bias = weights[2:4] if has_biases else (None, None)
    projections = weights[4 if has_biases else 2 :]
    of_inputs, outputs = functional.linear(x, weights[0], input_bias), []
    steps = range(forced(x.shape[0]))  # Autograd can't follow a Loop.
    for step in reversed(steps) if is_reversed else steps:
        output, *rest = cell(of_inputs.select(0, step), functional.linear(state[0], weights[1], hidden_bias), state)
        state = [functional.linear(output, projections[0]) if projections else output, *rest]
        outputs.append(state[0])
    return torch.stack(outputs[::-1] if is_reversed else outputs), state


def _define(op: OpOverload, cell: Cell) -> None:
    @defines(op)
    def layers(trace: Trace, x: torch.Tensor, first: Any, weights: Tensors, *options: Any) -> Any:
        has_biases, depth, dropout, is_training, is_bidirectional, is_batch_first = options
        directions = 2 if is_bidirectional else 1
        count = len(weights) // (depth * directions)
        x, lasts = x.transpose(0, 1) if is_batch_first else x, list[Tensors]()
        for layer in range(depth):
            x, outputs = functional.dropout(x, dropout, is_training) if layer else x, []
            for position in range(layer * directions, (layer + 1) * directions):
                state = [part.select(0, position) for part in (first if cell is _lstm else [first])]
                own = weights[position * count : (position + 1) * count]
                output, last = _one_direction(cell, x, state, own, has_biases=has_biases, is_reversed=bool(outputs))
                outputs.append(output)
                lasts.append(last)
            x = torch.cat(outputs, -1)
        return x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, zip(*lasts, strict=True))


def _define_cell(op: OpOverload, cell: Cell) -> None:
    @defines(op)
    def one_step(trace: Trace, x: Any, first: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None) -> Any:
        state = first if cell is _lstm else [first]
        last = cell(functional.linear(x, w_ih, b_ih), functional.linear(state[0], w_hh, b_hh), state)
        return tuple(last) if cell is _lstm else last[0]


_CELLS: dict[str, Cell] = {
    "gru": _gru,
    "lstm": _lstm,
    "rnn_tanh": lambda of_input, of_hidden, state: [torch.tanh(of_input + of_hidden)],
    "rnn_relu": lambda of_input, of_hidden, state: [torch.relu(of_input + of_hidden)],
}
for _name, _cell in _CELLS.items():
    _define(getattr(aten, _name).input, _cell)
    _define_cell(getattr(aten, f"{_name}_cell").default, _cell)
