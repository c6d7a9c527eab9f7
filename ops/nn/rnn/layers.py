"""Stacks of recurrent layers: ONNX's own LSTM, GRU and RNN where they serve, and a Loop over the cell elsewhere."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Like, Tensor, Unpromoted, UnsupportedError, aten, lowers
from atenforge.ops.nn.rnn import cells, packing


@dataclasses.dataclass(frozen=True)
class _Kind:
    op: str
    cell: Callable[..., Any]
    gate_order: Sequence[int]  # ONNX's gates, by their positions in PyTorch's weights.
    activation: str | None = None


_LSTM = _Kind("LSTM", cells.lstm_cell, (0, 3, 1, 2))
_GRU = _Kind("GRU", cells.gru_cell, (1, 0, 2))
_TANH = _Kind("RNN", cells.tanh_cell, (0,), "Tanh")
_RELU = _Kind("RNN", cells.relu_cell, (0,), "Relu")


class _Weights(NamedTuple):
    """Those of one direction of one layer."""

    w_ih: Tensor
    w_hh: Tensor
    b_ih: Tensor | None
    b_hh: Tensor | None
    projection: Tensor | None


@lowers(aten.lstm.input, promotion=PROMOTE)
def lstm(g: Builder, x: Tensor, state: list[Tensor], parameters: list[Tensor], *options: Any) -> list[Tensor]:
    return _stack(g, _LSTM, x, state, parameters, *options)


@lowers(aten.gru.input, promotion=PROMOTE)
def gru(g: Builder, x: Tensor, hidden: Tensor, parameters: list[Tensor], *options: Any) -> list[Tensor]:
    return _stack(g, _GRU, x, [hidden], parameters, *options)


@lowers(aten.rnn_tanh.input, promotion=PROMOTE)
def rnn_tanh(g: Builder, x: Tensor, hidden: Tensor, parameters: list[Tensor], *options: Any) -> list[Tensor]:
    return _stack(g, _TANH, x, [hidden], parameters, *options)


@lowers(aten.rnn_relu.input, promotion=PROMOTE)
def rnn_relu(g: Builder, x: Tensor, hidden: Tensor, parameters: list[Tensor], *options: Any) -> list[Tensor]:
    return _stack(g, _RELU, x, [hidden], parameters, *options)


@lowers(aten.lstm.data, promotion=PROMOTE)
def packed_lstm(
    g: Builder, data: Tensor, batch_sizes: Unpromoted, state: list[Tensor], parameters: list[Tensor], *options: Any
) -> list[Tensor]:
    return _packed_stack(g, _LSTM, data, batch_sizes, state, parameters, options)


@lowers(aten.gru.data, promotion=PROMOTE)
def packed_gru(
    g: Builder, data: Tensor, batch_sizes: Unpromoted, hidden: Tensor, parameters: list[Tensor], *options: Any
) -> list[Tensor]:
    return _packed_stack(g, _GRU, data, batch_sizes, [hidden], parameters, options)


@lowers(aten.rnn_tanh.data, promotion=PROMOTE)
def packed_rnn_tanh(
    g: Builder, data: Tensor, batch_sizes: Unpromoted, hidden: Tensor, parameters: list[Tensor], *options: Any
) -> list[Tensor]:
    return _packed_stack(g, _TANH, data, batch_sizes, [hidden], parameters, options)


@lowers(aten.rnn_relu.data, promotion=PROMOTE)
def packed_rnn_relu(
    g: Builder, data: Tensor, batch_sizes: Unpromoted, hidden: Tensor, parameters: list[Tensor], *options: Any
) -> list[Tensor]:
    return _packed_stack(g, _RELU, data, batch_sizes, [hidden], parameters, options)


def _packed_stack(
    g: Builder,
    kind: _Kind,
    data: Tensor,
    batch_sizes: Tensor,
    state: list[Tensor],
    parameters: list[Tensor],
    options: Sequence[Any],
) -> list[Tensor]:
    """ONNX's layers take padded sequences with their lengths, so the data is padded, and the result packed again."""
    present = packing.presence(g, batch_sizes, state[0].shape[1])
    lengths = g.sum(present.to(torch.int64), 0)
    x, *final = _stack(g, kind, packing.padded(g, data, present), state, parameters, *options, lengths=lengths)
    return [packing.packed(g, x, present, data.shape[0]), *final]


def _stack(
    g: Builder,
    kind: _Kind,
    x: Tensor,
    state: list[Tensor],
    parameters: list[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool = False,
    *,
    lengths: Tensor | None = None,
) -> list[Tensor]:
    """With `lengths`, a sequence ends after that many steps, and its outputs beyond them mean nothing."""
    if train and dropout and layers > 1:
        raise UnsupportedError("dropout between recurrent layers is for training: call model.eval()")
    directions = 2 if bidirectional else 1
    weights = _grouped(parameters, layers * directions, has_biases)
    # The runtime lists float64 kernels for these ops, but they only raise. ONNX's LSTM has no projection.
    fused = x.dtype == torch.float32 and weights[0].projection is None
    x = g.transpose(x, 0, 1) if batch_first else x
    # The fused kernels abort the process on an empty batch, so that gets one row. A packed batch is never empty.
    batch = x.shape[1]
    if fused and lengths is None:
        x, *state = (g.pad(part, {1: (0, 1 - g.sizes.min(batch, 1))}) for part in (x, *state))
    layer, finals = _fused_layer if fused else _looped_layer, []
    for first in range(0, layers * directions, directions):
        initial = [g.narrow(part, 0, first, directions) for part in state]
        x, *final = layer(g, kind, x, initial, weights[first : first + directions], lengths)
        finals.append(final)
    x, *state = (g.narrow(part, 1, 0, batch) for part in (x, *(g.cat(parts, 0) for parts in zip(*finals, strict=True))))
    return [g.transpose(x, 0, 1) if batch_first else x, *state]


def _grouped(parameters: list[Tensor], count: int, has_biases: bool) -> list[_Weights]:
    size = len(parameters) // count
    groups = [parameters[start : start + size] for start in range(0, len(parameters), size)]
    return [
        _Weights(
            group[0],
            group[1],
            group[2] if has_biases else None,
            group[3] if has_biases else None,
            group[-1] if size % 2 else None,
        )
        for group in groups
    ]


def _fused_layer(
    g: Builder, kind: _Kind, x: Tensor, state: list[Tensor], weights: list[_Weights], lengths: Tensor | None
) -> list[Tensor]:
    (steps, batch, _), hidden, directions = x.shape, int(weights[0].w_hh.shape[1]), len(weights)

    def reordered(weight: Tensor) -> Tensor:
        gates = g.unflatten(weight, 0, [len(kind.gate_order), hidden])
        return g.flatten(g.take(gates, 0, g.tensor(list(kind.gate_order))), 0, 1)

    biases = [
        g.cat([reordered(w.b_ih), reordered(w.b_hh)], 0) for w in weights if w.b_ih is not None and w.b_hh is not None
    ]
    outputs, *final = getattr(g.op, kind.op)(
        x,
        g.stack([reordered(w.w_ih) for w in weights], 0),
        g.stack([reordered(w.w_hh) for w in weights], 0),
        g.stack(biases, 0) if biases else None,
        None if lengths is None else lengths.to(torch.int32),
        *state,
        hidden_size=hidden,
        direction="bidirectional" if directions == 2 else "forward",
        activations=[kind.activation] * directions if kind.activation else None,
        linear_before_reset=1 if kind is _GRU else None,
        out=[Like(x.dtype, [steps, directions, batch, hidden]), *(Like(x.dtype, part.shape) for part in state)],
    )
    return [g.flatten(g.transpose(outputs, 1, 2), 2), *final]


def _looped_layer(
    g: Builder, kind: _Kind, x: Tensor, state: list[Tensor], weights: list[_Weights], lengths: Tensor | None
) -> list[Tensor]:
    steps = x.shape[0]

    def run(initial: list[Tensor], w: _Weights, backward: bool) -> list[Tensor]:
        def step(index: Dim, *now: Tensor) -> list[Tensor]:
            time = steps - 1 - index if backward else index
            result = kind.cell(g, g.select(x, 0, time), list(now) if kind is _LSTM else now[0], *w[:4])
            hidden, *rest = result if kind is _LSTM else [result]
            hidden = hidden if w.projection is None else hidden @ g.transpose(w.projection)
            after = [hidden, *rest]
            if lengths is not None:  # In the padding, a sequence's state stands still.
                present = g.unsqueeze(lengths > time, 1)
                after = [g.where(present, new, old) for new, old in zip(after, now, strict=True)]
            return [*after, hidden]

        return g.loop(step, initial, count=steps)

    outputs, finals = [], []
    for backward, w in enumerate(weights):
        *final, output = run([g.select(part, 0, backward) for part in state], w, bool(backward))
        outputs.append(g.flip(output, 0) if backward else output)
        finals.append(final)
    return [g.cat(outputs, -1), *(g.stack(parts, 0) for parts in zip(*finals, strict=True))]
