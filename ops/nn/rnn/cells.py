"""One step of each kind of recurrence."""

from __future__ import annotations

from atenforge.ops import PROMOTE, Builder, Tensor, aten, lowers


def _affine(g: Builder, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = x @ g.transpose(weight)
    return product if bias is None else product + bias


def _gates(g: Builder, x: Tensor, count: int) -> list[Tensor]:
    return g.split(x, -1, [x.shape[-1] // count] * count)


@lowers(aten.lstm_cell.default, promotion=PROMOTE)
def lstm_cell(
    g: Builder, x: Tensor, state: list[Tensor], w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None, b_hh: Tensor | None
) -> list[Tensor]:
    hidden, cell = state
    enter, forget, candidate, leave = _gates(g, _affine(g, x, w_ih, b_ih) + _affine(g, hidden, w_hh, b_hh), 4)
    cell = g.op.Sigmoid(forget) * cell + g.op.Sigmoid(enter) * g.op.Tanh(candidate)
    return [g.op.Sigmoid(leave) * g.op.Tanh(cell), cell]


@lowers(aten.gru_cell.default, promotion=PROMOTE)
def gru_cell(
    g: Builder, x: Tensor, hidden: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None, b_hh: Tensor | None
) -> Tensor:
    reset_x, update_x, new_x = _gates(g, _affine(g, x, w_ih, b_ih), 3)
    reset_h, update_h, new_h = _gates(g, _affine(g, hidden, w_hh, b_hh), 3)
    new = g.op.Tanh(new_x + g.op.Sigmoid(reset_x + reset_h) * new_h)
    return new + g.op.Sigmoid(update_x + update_h) * (hidden - new)


@lowers(aten.rnn_tanh_cell.default, promotion=PROMOTE)
def tanh_cell(
    g: Builder, x: Tensor, hidden: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None, b_hh: Tensor | None
) -> Tensor:
    return g.op.Tanh(_affine(g, x, w_ih, b_ih) + _affine(g, hidden, w_hh, b_hh))


@lowers(aten.rnn_relu_cell.default, promotion=PROMOTE)
def relu_cell(
    g: Builder, x: Tensor, hidden: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None, b_hh: Tensor | None
) -> Tensor:
    return g.op.Relu(_affine(g, x, w_ih, b_ih) + _affine(g, hidden, w_hh, b_hh))
