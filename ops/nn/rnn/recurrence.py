"""One direction of one recurrent layer as an op of our own, with a second op for its gradient.

Autograd unrolls a recurrent layer, which fixes its length. These two are loops instead. Each takes the input's part
of the gates for all steps at once, since that is an ordinary product. A step and its adjoint are written once, over
`Functions`, and serve both as the ops' kernels and as their lowerings.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from atenforge.ops import PROMOTE, Builder, Dim, Tensor, lowers


class Functions(NamedTuple):
    """What a step needs beyond operators. `split` and `cat` work along the last dim."""

    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]
    relu: Callable[[Any], Any]
    if_positive: Callable[[Any, Any], Any]
    split: Callable[[Any, int], Sequence[Any]]
    cat: Callable[[Sequence[Any]], Any]


TORCH = Functions(
    torch.sigmoid,
    torch.tanh,
    torch.relu,
    lambda test, x: torch.where(test <= 0, 0, x),
    lambda x, count: x.chunk(count, -1),
    lambda parts: torch.cat(list(parts), -1),
)


def _of_builder(g: Builder) -> Functions:
    return Functions(
        g.op.Sigmoid,
        g.op.Tanh,
        g.op.Relu,
        lambda test, x: g.where(test <= 0, 0, x),
        lambda x, count: g.split(x, -1, [x.shape[-1] // count] * count),
        lambda parts: g.cat(parts, -1),
    )


def step(f: Functions, kind: str, from_input: Any, from_hidden: Any, hidden: Any, cell: Any) -> tuple[Any, Any]:
    """The next hidden state and cell. Only an LSTM has a cell: the other kinds pass it on."""
    if kind == "lstm":
        enter, forget, candidate, leave = f.split(from_input + from_hidden, 4)
        cell = f.sigmoid(forget) * cell + f.sigmoid(enter) * f.tanh(candidate)
        return f.sigmoid(leave) * f.tanh(cell), cell
    if kind == "gru":
        _, update, new, _ = _gru_gates(f, from_input, from_hidden)
        return new + update * (hidden - new), cell
    total = from_input + from_hidden
    return f.tanh(total) if kind == "tanh" else f.relu(total), cell


def _gru_gates(f: Functions, from_input: Any, from_hidden: Any) -> tuple[Any, Any, Any, Any]:
    (reset_x, update_x, new_x), (reset_h, update_h, new_h) = f.split(from_input, 3), f.split(from_hidden, 3)
    reset = f.sigmoid(reset_x + reset_h)
    return reset, f.sigmoid(update_x + update_h), f.tanh(new_x + reset * new_h), new_h


def _step_back(f: Functions, kind: str, given: Sequence[Any], weight: Any, d_hidden: Any, d_cell: Any) -> list[Any]:
    """From the gradients of a step's results, those of its hidden state and cell, and of the gates' two parts."""
    from_input, from_hidden, hidden, cell = given
    if kind == "gru":
        reset, update, new, new_h = _gru_gates(f, from_input, from_hidden)
        d_new = d_hidden * (1 - update) * (1 - new * new)
        shared = [d_new * new_h * reset * (1 - reset), d_hidden * (hidden - new) * update * (1 - update)]
        d_from_hidden = f.cat([*shared, d_new * reset])
        return [d_from_hidden @ weight + d_hidden * update, d_cell, f.cat([*shared, d_new]), d_from_hidden]
    total = from_input + from_hidden
    if kind == "lstm":
        gates = f.split(total, 4)
        enter, forget, candidate, leave = *map(f.sigmoid, gates[:2]), f.tanh(gates[2]), f.sigmoid(gates[3])
        squashed = f.tanh(forget * cell + enter * candidate)
        d_cell = d_cell + d_hidden * leave * (1 - squashed * squashed)
        d_total = f.cat(
            [
                d_cell * candidate * enter * (1 - enter),
                d_cell * cell * forget * (1 - forget),
                d_cell * enter * (1 - candidate * candidate),
                d_hidden * squashed * leave * (1 - leave),
            ]
        )
        return [d_total @ weight, d_cell * forget, d_total, d_total]
    d_total = d_hidden * (1 - f.tanh(total) * f.tanh(total)) if kind == "tanh" else f.if_positive(total, d_hidden)
    return [d_total @ weight, d_cell, d_total, d_total]


_LIBRARY = torch.library.Library("atenforge", "FRAGMENT")
_LIBRARY.define(
    "recurrence(str kind, Tensor from_inputs, Tensor weight, Tensor bias, Tensor hidden, Tensor cell)"
    " -> (Tensor hiddens, Tensor cells)"
)
# Takes each step's arguments and its results' gradients. Gives the first state's gradients, then each step's gates'.
_LIBRARY.define(
    "recurrence_backward(str kind, Tensor[] given, Tensor weight, Tensor d_hiddens, Tensor d_cells)"
    " -> (Tensor, Tensor, Tensor, Tensor)"
)


def _unrolled(kind: str, from_inputs: Any, weight: Any, bias: Any, hidden: Any, cell: Any) -> tuple[Any, Any]:
    hiddens, cells = [], []
    for from_input in from_inputs.unbind():
        hidden, cell = step(TORCH, kind, from_input, torch.nn.functional.linear(hidden, weight, bias), hidden, cell)
        hiddens.append(hidden)
        cells.append(cell)
    return torch.stack(hiddens), torch.stack(cells)


def _unrolled_back(kind: str, given: Sequence[Any], weight: Any, d_hiddens: Any, d_cells: Any) -> tuple[Any, ...]:
    d_hidden, d_cell, d_gates = 0, 0, []
    for t in reversed(range(len(d_hiddens))):
        arriving = d_hidden + d_hiddens[t], d_cell + d_cells[t]
        d_hidden, d_cell, *of_gates = _step_back(TORCH, kind, [x[t] for x in given], weight, *arriving)
        d_gates.append(of_gates)
    return d_hidden, d_cell, *(torch.stack(part[::-1]) for part in zip(*d_gates, strict=True))


_LIBRARY.impl("recurrence", _unrolled, "CompositeExplicitAutograd")
_LIBRARY.impl("recurrence_backward", _unrolled_back, "CompositeExplicitAutograd")


@lowers("atenforge::recurrence", promotion=PROMOTE)
def recurrence(
    g: Builder, kind: str, from_inputs: Tensor, weight: Tensor, bias: Tensor, hidden: Tensor, cell: Tensor
) -> list[Tensor]:
    transposed = g.transpose(weight)

    def one_step(t: Dim, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        return [*step(_of_builder(g), kind, g.select(from_inputs, 0, t), hidden @ transposed + bias, hidden, cell)] * 2

    return g.loop(one_step, [hidden, cell], count=from_inputs.shape[0])[2:]


@lowers("atenforge::recurrence_backward", promotion=PROMOTE)
def recurrence_backward(
    g: Builder, kind: str, given: list[Tensor], weight: Tensor, d_hiddens: Tensor, d_cells: Tensor
) -> list[Tensor]:
    steps = d_hiddens.shape[0]

    def one_step(index: Dim, d_hidden: Tensor, d_cell: Tensor) -> list[Tensor]:
        *now, of_hidden, of_cell = (g.select(x, 0, steps - 1 - index) for x in (*given, d_hiddens, d_cells))
        return _step_back(_of_builder(g), kind, now, weight, d_hidden + of_hidden, d_cell + of_cell)

    d_hidden, d_cell, *d_gates = g.loop(one_step, [g.full(x.shape[1:], 0, x.dtype) for x in given[2:]], count=steps)
    return [d_hidden, d_cell, *(g.reshape(g.flip(x, 0), given[0].shape) for x in d_gates)]
