"""In-place ops and writes through views, against eager PyTorch at two sizes."""

import pytest
import torch
from torch import nn

import atenforge


def base_through_views(x):
    y = x * 2
    y[1].sub_(5)
    y.t()[::2].mul_(3)
    return y


def view_after_a_write_to_its_base(x):
    y = x.clone()
    row, snapshot = y[0], y[0].clone()
    y.add_(1)
    return row, snapshot


def sibling_views(x):
    y = x.clone()
    left, right = y[:, :3], y[:, 1:]
    left.zero_()
    return right


def reshape_that_is_a_view(x):
    y = x.clone()
    y.reshape(-1)[1:3] = 7
    return y


def reshape_that_copies(x):
    y = x.clone()
    flat = y.t().reshape(-1)
    flat.mul_(3)
    y.add_(1)
    return y, flat


def cast_that_is_no_copy(x):
    y = x.clone()
    y.to(torch.float32).add_(1)
    y.to(torch.float64).add_(10)
    return y


def piece_of_a_cast_that_is_no_copy(x):
    y = x.clone()
    y.float().chunk(2, 1)[0].mul_(2)
    return y


def more_positions_than_the_dtype_holds(x):
    y = (x > 0).to(torch.uint8).repeat(1, 64)
    y.to(torch.uint8).chunk(2, 1)[1].add_(3)
    return y


def diagonal_of_a_conjugate(x):
    z = torch.complex(x[:2], x[:2])
    z.diagonal().conj().add_(1j)
    z.real.diagonal().add_(1)
    return z


def dropout_returns_its_input(x):
    y = x.clone()
    nn.functional.dropout(y, training=False).neg_()
    return y


def diagonal(x):
    y = x.clone()
    y.diagonal()[1:].fill_(9)
    return y


def one_copy_of_an_expanded_view(x):
    y = x[:1].clone()
    y.expand(3, 4)[1].add_(1)
    return y


def pieces_of_a_split(x):
    y = x.clone()
    first, second = y.split([1, 3], dim=1)
    second.mul_(first)
    return y


def shape_changes_in_place(x):
    y = x.clone()
    before = y[0]
    y.unsqueeze_(0).transpose_(1, 2).add_(1)
    return y, before


def parts_of_a_complex_tensor(x):
    z = torch.complex(x, x)
    z.imag[0].neg_()
    torch.view_as_real(z)[..., 0].add_(1)
    return z


def result_keeps_the_target_s_dtype(x):
    return x.half().add_(x)


def out_argument(x):
    y = torch.zeros_like(x)
    torch.add(x[0], 1, out=y[1])
    return y


def masked_assignment(x):
    y = x.clone()
    y[:, 1:][y[:, 1:] > 0] = -1
    return y


def the_input_itself(x):
    x[0].mul_(2)
    return x.sum(0)


@pytest.mark.parametrize(
    "function",
    [
        base_through_views,
        view_after_a_write_to_its_base,
        sibling_views,
        reshape_that_is_a_view,
        reshape_that_copies,
        cast_that_is_no_copy,
        piece_of_a_cast_that_is_no_copy,
        more_positions_than_the_dtype_holds,
        diagonal_of_a_conjugate,
        dropout_returns_its_input,
        diagonal,
        one_copy_of_an_expanded_view,
        pieces_of_a_split,
        shape_changes_in_place,
        parts_of_a_complex_tensor,
        result_keeps_the_target_s_dtype,
        out_argument,
        masked_assignment,
        the_input_itself,
    ],
)
def test_writes_reach_every_alias(function):
    torch.manual_seed(0)
    program = atenforge.export(function, (torch.randn(3, 4),), dynamic_axes={"x": [0]})
    for x in (torch.randn(3, 4), torch.randn(6, 4)):
        expected = function(x.clone())
        torch.testing.assert_close(program(x), expected if isinstance(expected, tuple) else (expected,))


@pytest.mark.parametrize("view", [lambda y: y[0], lambda y: y[1:2], lambda y: y[1:, 2], lambda y: y])
def test_an_out_argument_that_is_resized_fills_the_memory_behind_it(view):
    def model(x):
        y = x.clone()
        column, out = y[:, 0], view(y)
        torch.add(x[:2], 100, out=out)
        column.neg_()
        return column, out

    x = torch.arange(16.0).reshape(4, 4)
    torch.testing.assert_close(atenforge.export(model, x)(x), model(x))


@pytest.mark.parametrize("view", [lambda y: y[:0], lambda y: y.t().clone()[0]])
def test_an_out_argument_whose_place_in_memory_is_unclear_is_refused(view):
    def model(x):
        y = x.clone()
        torch.add(x[:2], 1, out=view(y))
        return y

    with pytest.raises(atenforge.ExportError, match="resizes a tensor that shares its memory"):
        atenforge.export(model, torch.ones(4, 4))


@pytest.mark.parametrize("divide", [torch.remainder, torch.fmod, torch.floor_divide])
def test_nothing_may_be_divided_by_zero(divide):
    program = atenforge.export(lambda x: divide(x, x.shape[0]), torch.ones(3, 2).long(), dynamic_axes={"x": [0]})
    for x in (torch.ones(0, 2).long(), torch.arange(8).reshape(4, 2)):
        torch.testing.assert_close(program(x)[0], divide(x, x.shape[0]))


def test_a_saved_program_keeps_its_aliasing(tmp_path):
    class Model(nn.Module):
        def forward(self, x):
            return reshape_that_is_a_view(x), *reshape_that_copies(x)

    x = torch.arange(12.0).reshape(3, 4)
    torch.export.save(torch.export.export(Model(), (x,)), tmp_path / "model.pt2")
    torch.testing.assert_close(atenforge.export(tmp_path / "model.pt2")(x), Model()(x))


class Counter(nn.Module):
    def __init__(self, used):
        super().__init__()
        self.used = used
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls.add_(1)
        return x * self.calls if self.used else x + 1


@pytest.mark.parametrize("functional", [False, True])
def test_state_that_reaches_the_result_is_refused(functional):
    x = torch.ones(2)
    programs = [torch.export.export(Counter(used), (x,)) for used in (False, True)]
    harmless, stateful = [program.run_decompositions({}) if functional else program for program in programs]
    torch.testing.assert_close(atenforge.export(harmless)(x)[0], x + 1)
    with pytest.raises(atenforge.ExportError, match="depend on calls, which it also updates"):
        atenforge.export(stateful)


def test_a_reshape_to_the_same_shape_is_a_view_whatever_the_strides():
    def model(x):
        first = x.clone()[:1]
        same = first.reshape(first.shape)
        first.add_(1)
        return same

    program = atenforge.export(model, torch.zeros(3, 2), dynamic_axes={"x": [0]})
    assert program(torch.zeros(5, 2))[0].tolist() == [[1, 1]]
