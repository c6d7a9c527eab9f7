"""Dynamically quantized recurrent layers. They round the state to a new grid at each step, so they become a Loop."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from atenforge.ops import Builder, Dim, Tensor, UnsupportedError, aten, lowers
from atenforge.ops.quantized_tensors.layers import dynamic_linear

# (what the input adds to the gates, what the hidden state adds, *state) -> new state
Cell = Callable[..., list[Tensor]]


@dataclasses.dataclass(frozen=True)
class _Weights:
    for_input: Any
    for_state: Any
    reduce_range: bool

    @staticmethod
    def of(parameters: Any) -> _Weights:
        (kind, _, _, flags, packed), _ = parameters.__getstate__()
        if kind not in ("quantized_dynamic", "quantized_fp16"):
            raise UnsupportedError(f"its weights are of the old kind {kind!r}: quantize the model again")
        return _Weights(packed[0], packed[1], any(flags))

    def from_input(self, x: Tensor) -> Tensor:
        return dynamic_linear(x.g, x, self.for_input, self.reduce_range)

    def step(self, cell: Cell, from_input: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        return cell(from_input, dynamic_linear(from_input.g, state[0], self.for_state, self.reduce_range), *state)


def _gates(x: Tensor, count: int) -> list[Tensor]:
    return x.g.split(x, -1, [x.shape[-1] // count] * count)


def _lstm(from_input: Tensor, from_state: Tensor, hidden: Tensor, memory: Tensor) -> list[Tensor]:
    op = hidden.g.op
    admit, keep, candidate, show = _gates(from_input + from_state, 4)
    memory = op.Sigmoid(keep) * memory + op.Sigmoid(admit) * op.Tanh(candidate)
    return [op.Sigmoid(show) * op.Tanh(memory), memory]


def _gru(from_input: Tensor, from_state: Tensor, hidden: Tensor) -> list[Tensor]:
    op, fresh, held = hidden.g.op, _gates(from_input, 3), _gates(from_state, 3)
    reset, keep = (op.Sigmoid(fresh[i] + held[i]) for i in (0, 1))
    candidate = op.Tanh(fresh[2] + reset * held[2])
    return [(hidden - candidate) * keep + candidate]


def _sweep(cell: Cell, x: Tensor, state: list[Tensor], weights: _Weights, *, backwards: bool) -> list[Tensor]:
    """The final state, and the hidden state of each step. All the steps' inputs share one grid."""
    g, from_inputs = x.g, weights.from_input(x)
    from_inputs = g.flip(from_inputs, 0) if backwards else from_inputs

    def step(i: Dim, *before: Tensor) -> list[Tensor]:
        after = weights.step(cell, g.select(from_inputs, 0, i), before)
        return [*after, after[0]]

    *final, outputs = g.loop(step, state, count=x.shape[0])
    return [*final, g.flip(outputs, 0) if backwards else outputs]


def _layers(
    cell: Cell,
    x: Tensor,
    initial: list[Tensor],
    parameters: list[Any],
    has_biases: bool,
    count: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Tensor]:
    if train and dropout and count > 1:
        raise UnsupportedError("it has dropout between its layers: call .eval() on the model")
    g, directions, finals = x.g, 1 + bidirectional, []
    x = g.transpose(x, 0, 1) if batch_first else x
    for layer in range(count):
        outputs = []
        for i in range(layer * directions, (layer + 1) * directions):
            state, weights = [g.select(part, 0, i) for part in initial], _Weights.of(parameters[i])
            *final, output = _sweep(cell, x, state, weights, backwards=bool(i % directions))
            finals.append(final)
            outputs.append(output)
        x = g.cat(outputs, -1)
    return [g.transpose(x, 0, 1) if batch_first else x, *(g.stack(parts, 0) for parts in zip(*finals, strict=True))]


@lowers(aten.quantized_lstm.input)
def lstm(g: Builder, x: Tensor, initial: list[Tensor], *rest: Any, dtype: Any, use_dynamic: bool) -> list[Tensor]:
    """The packed weights say what `dtype` and `use_dynamic` do."""
    return _layers(_lstm, x, initial, *rest)


@lowers(aten.quantized_gru.input)
def gru(g: Builder, x: Tensor, initial: Tensor, *rest: Any) -> list[Tensor]:
    return _layers(_gru, x, [initial], *rest)


def _one_step(
    cell: Cell, x: Tensor, state: list[Tensor], for_input: Any, for_state: Any, *_biases: Any
) -> list[Tensor]:
    """The packed weights hold the biases too."""
    weights = _Weights(for_input, for_state, reduce_range=True)
    return weights.step(cell, weights.from_input(x), state)


@lowers("quantized::quantized_lstm_cell_dynamic")
def lstm_cell(g: Builder, x: Tensor, state: list[Tensor], *weights: Any) -> list[Tensor]:
    return _one_step(_lstm, x, state, *weights)


@lowers("quantized::quantized_gru_cell_dynamic")
def gru_cell(g: Builder, x: Tensor, hidden: Tensor, *weights: Any) -> Tensor:
    return _one_step(_gru, x, [hidden], *weights)[0]


@lowers("quantized::quantized_rnn_tanh_cell_dynamic")
def tanh_cell(g: Builder, x: Tensor, hidden: Tensor, *weights: Any) -> Tensor:
    return _one_step(lambda a, b, _: [g.op.Tanh(a + b)], x, [hidden], *weights)[0]


@lowers("quantized::quantized_rnn_relu_cell_dynamic")
def relu_cell(g: Builder, x: Tensor, hidden: Tensor, *weights: Any) -> Tensor:
    return _one_step(lambda a, b, _: [g.op.Relu(a + b)], x, [hidden], *weights)[0]
