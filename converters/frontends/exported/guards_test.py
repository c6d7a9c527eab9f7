"""A captured program's file is right, or fails with a reason, at the sizes that the capture does not hold for."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import atenforge
from atenforge import Profile
from atenforge.converters.errors import CheckFailedError


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, *rest):
        return self.function(x, *rest)


def rows(count):
    return torch.arange(count * 2.0).reshape(count, 2)


def mean_of_the_first(x, limit=16):
    y = x[:limit]
    return y.sum(0) / y.shape[0]


def zero_the_tail(x):
    y = x.clone()
    y[x.shape[0] - 6 :] = 0
    return y


@pytest.fixture(params=["in memory", "saved", "decomposed", "strict"])
def captured(request, tmp_path):
    def capture(function, args, shapes):
        shapes = shapes if len(args) == 1 else (shapes[0], shapes[1:])
        program = torch.export.export(Call(function), args, dynamic_shapes=shapes, strict=request.param == "strict")
        if request.param == "saved":
            torch.export.save(program, tmp_path / "model.pt2")
            return tmp_path / "model.pt2"
        return program.run_decompositions({}) if request.param == "decomposed" else program

    return capture


@pytest.mark.parametrize(
    ("function", "example", "inside", "outside"),
    [
        (mean_of_the_first, 8, 11, 40),
        (lambda x: mean_of_the_first(x, 2), 8, 3, 1),
        (lambda x: x[-(x.shape[0] % 4) :].mean(0), 10, 7, 8),
        (zero_the_tail, 10, 13, 4),
        (lambda x: torch.ones(x[:-4].shape[0]), 10, 9, 3),
        pytest.param(
            *(lambda x: x + 1 if x.shape[0] % 2 else x, 4, 6, 5),
            marks=pytest.mark.skipif(torch.__version__ < "2.10", reason="this torch fails to decompose such a guard"),
        ),
    ],
)
def test_outside_the_capture_a_run_is_right_or_fails(captured, function, example, inside, outside):
    program = atenforge.export(captured(function, (rows(example),), ({0: Dim.AUTO},)))
    torch.testing.assert_close(program(rows(inside))[0], function(rows(inside)))
    try:
        (result,) = program(rows(outside))
    except CheckFailedError as error:
        assert "captured" in str(error) or "another path" in str(error)
    else:
        torch.testing.assert_close(result, function(rows(outside)))


def test_a_declared_range_is_checked(captured):
    program = atenforge.export(captured(torch.neg, (rows(5),), ({0: Dim("n", min=3, max=9)},)))
    for count, words in ((2, "dim 0 of x from 3"), (10, "dim 0 of x up to 9")):
        with pytest.raises(CheckFailedError, match=words):
            program(rows(count))


def test_dims_that_the_program_ties_are_checked(captured):
    half = Dim("half")
    shapes = ({0: 2 * half}, {0: 2 * half})
    program = atenforge.export(captured(lambda x, y: x.sum() + y.shape[0], (rows(4), rows(4)), shapes))
    assert program(rows(6), rows(6))[0] == rows(6).sum() + 6
    for counts in ((6, 8), (5, 5)):
        with pytest.raises(CheckFailedError, match="captured"):
            program(*map(rows, counts))


def test_a_check_of_a_value_is_kept():
    def first(x):
        count = x[0, 1].long().item()
        torch._check(count >= 0)
        torch._check(count <= 4)
        return x.new_ones(count)

    program = atenforge.export(torch.export.export(Call(first), (rows(3),)))
    assert program(rows(3) + 2)[0].shape == (3,)
    with pytest.raises(CheckFailedError):
        program(rows(3) + 5)


def test_a_wider_profile_is_refused():
    program = torch.export.export(Call(mean_of_the_first), (rows(8),), dynamic_shapes=({0: Dim.AUTO},))
    atenforge.export(program, profile=Profile(min=[(2, 2)], opt=[(8, 2)], max=[(15, 2)]), verify=True)
    with pytest.raises(atenforge.ExportError, match=r"wider than the model: it allows \[100, 2\]"):
        atenforge.export(program, profile=Profile(min=[(2, 2)], opt=[(8, 2)], max=[(100, 2)]))


def test_a_saved_guard_is_never_run_as_code(tmp_path):
    program = torch.export.export(Call(torch.neg), (rows(8),), dynamic_shapes=({0: Dim.AUTO},))
    program._guards_code = [f"open({str(tmp_path / 'made')!r}, 'w')"]
    with pytest.raises(atenforge.ExportError, match="is not understood"):
        atenforge.export(program)
    assert not (tmp_path / "made").exists()
