"""Recurrent layers and cells under autograd, whose definitions in C++ fix the batch size and the length.

A fixed length is unrolled, so autograd can take any derivative. A dynamic one is a loop, which has only a first
derivative, by `torch.autograd`. Forward mode, `torch.func` and an LSTM with projections need a fixed length.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.gradients.composites import defines
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import as_scalar, forced
from atenforge.ops import aten
from atenforge.ops.nn.rnn.recurrence import TORCH, step

_SECOND_DERIVATIVE = "a second derivative through a recurrent layer needs a sequence of fixed length"


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(kind: str, *tensors: torch.Tensor) -> Any:
        return torch.ops.atenforge.recurrence(kind, *tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor]) -> None:
        ctx.kind = inputs[0]
        ctx.save_for_backward(*inputs[1:], *output)

    @staticmethod
    def backward(ctx: Any, *of_results: torch.Tensor) -> Any:
        from_inputs, weight, bias, hidden, cell, hiddens, cells = ctx.saved_tensors
        hiddens, cells = _before_each_step(hidden, hiddens), _before_each_step(cell, cells)
        given = from_inputs, functional.linear(hiddens, weight, bias), hiddens, cells
        d_hidden, d_cell, d_from_inputs, d_from_hiddens = _Adjoint.apply(ctx.kind, weight, *of_results, *given)
        d_weight = d_from_hiddens.flatten(0, 1).T @ hiddens.flatten(0, 1)
        return None, d_from_inputs, d_weight, d_from_hiddens.sum((0, 1)), d_hidden, d_cell


class _Adjoint(torch.autograd.Function):
    """Without a formula of its own, autograd would take the op's derivative for zero."""

    @staticmethod
    def forward(kind: str, weight: Any, d_hiddens: Any, d_cells: Any, *given: torch.Tensor) -> Any:
        return torch.ops.atenforge.recurrence_backward(kind, given, weight, d_hiddens, d_cells)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[torch.Tensor]) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *of_results: torch.Tensor) -> Any:
        raise NotImplementedError(_SECOND_DERIVATIVE)


def _before_each_step(first: torch.Tensor, after_each: torch.Tensor) -> torch.Tensor:
    return torch.cat([first.unsqueeze(0), after_each]).narrow(0, 0, after_each.shape[0])


def _one_direction(
    kind: str, x: torch.Tensor, hidden: torch.Tensor, cell: torch.Tensor, weights: Sequence[Any], *, has_biases: bool
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each step's output, and the last hidden state and cell."""
    w_ih, w_hh, *rest = weights
    b_ih, b_hh, *projection = rest if has_biases else (None, w_hh.new_zeros(w_hh.shape[0]), *rest)
    from_inputs, steps = functional.linear(x, w_ih, b_ih), as_scalar(x.shape[0])
    if type(steps) is not int and not (projection or internals.is_in_forward_mode() or internals.is_in_transform()):
        hiddens, cells = _Recurrence.apply(kind, from_inputs, w_hh, b_hh, hidden, cell)
        return hiddens, hiddens.select(0, -1), cells.select(0, -1)
    outputs: list[torch.Tensor] = []
    for t in range(forced(steps)):
        hidden, cell = step(TORCH, kind, from_inputs.select(0, t), functional.linear(hidden, w_hh, b_hh), hidden, cell)
        hidden = functional.linear(hidden, *projection) if projection else hidden
        outputs.append(hidden)
    return torch.stack(outputs), hidden, cell


def _layers(kind: str, trace: Trace, x: torch.Tensor, state: Any, parameters: Sequence[Any], *options: Any) -> Any:
    has_biases, layers, dropout, is_training, is_bidirectional, is_batch_first = options
    directions = 2 if is_bidirectional else 1
    each = len(parameters) // (layers * directions)
    hidden, cell = state if kind == "lstm" else (state, torch.zeros_like(state))
    x, finals = x.transpose(0, 1) if is_batch_first else x, []
    for layer in range(layers):
        x, outputs = functional.dropout(x, dropout, is_training) if layer else x, list[torch.Tensor]()
        for i in range(layer * directions, (layer + 1) * directions):
            is_reversed, first = i % directions == 1, (hidden.select(0, i), cell.select(0, i))
            own = parameters[i * each : (i + 1) * each]
            output, *last = _one_direction(kind, x.flip(0) if is_reversed else x, *first, own, has_biases=has_biases)
            outputs.append(output.flip(0) if is_reversed else output)
            finals.append(last)
        x = torch.cat(outputs, -1)
    hidden, cell = (torch.stack(parts) for parts in zip(*finals, strict=True))
    x = x.transpose(0, 1) if is_batch_first else x
    return (x, hidden, cell) if kind == "lstm" else (x, hidden)


def _cell(
    kind: str, trace: Trace, x: torch.Tensor, state: Any, w_ih: Any, w_hh: Any, b_ih: Any = None, b_hh: Any = None
) -> Any:
    hidden, cell = state if kind == "lstm" else (state, None)
    after = step(TORCH, kind, functional.linear(x, w_ih, b_ih), functional.linear(hidden, w_hh, b_hh), hidden, cell)
    return after if kind == "lstm" else after[0]


for _kind, _name in {"lstm": "lstm", "gru": "gru", "tanh": "rnn_tanh", "relu": "rnn_relu"}.items():
    defines(getattr(aten, _name).input)(functools.partial(_layers, _kind))
    defines(getattr(aten, f"{_name}_cell").default)(functools.partial(_cell, _kind))
