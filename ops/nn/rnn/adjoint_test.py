"""The backward op's kernel and its lowering share their formulas, so the kernel is held against autograd."""

import pytest
import torch

from atenforge.ops.nn.rnn.recurrence import TORCH, step


@pytest.mark.parametrize(("kind", "gates"), [("lstm", 4), ("gru", 3), ("tanh", 1), ("relu", 1)])
def test_a_step_back_is_the_gradient_of_a_step(kind, gates):
    torch.manual_seed(0)
    from_input, hidden, cell = (torch.randn(2, width, requires_grad=True) for width in (3 * gates, 3, 3))
    weight, arriving = torch.randn(3 * gates, 3), torch.randn(2, 2, 3)
    from_hidden = hidden @ weight.T
    after = torch.stack(step(TORCH, kind, from_input, from_hidden, hidden, cell))
    expected = torch.autograd.grad(after, (hidden, cell, from_input, from_hidden), arriving)
    given = [x.detach()[None] for x in (from_input, from_hidden, hidden, cell)]
    d_hidden, d_cell, *d_gates = torch.ops.atenforge.recurrence_backward(kind, given, weight, *arriving[:, None])
    torch.testing.assert_close((d_hidden, d_cell, *(x[0] for x in d_gates)), expected)
