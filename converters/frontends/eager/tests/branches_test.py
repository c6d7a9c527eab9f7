"""Python's conditions, on values and on sizes."""

import dataclasses
import traceback

import pytest
import torch
from torch import nn

import atenforge
from atenforge.converters.errors import CaptureError, CheckFailedError, UnsupportedModelError
from atenforge.converters.frontends.eager.tests.matching import assert_matches, matrices, op_types

MODELS = []


def model(function):
    MODELS.append(function)
    return function


@model
def early_returns(x):
    if x.min() > 0:
        return x.sqrt()
    elif x.max() < 0:
        return x[:1]
    y = x * 2
    if len(y) > 4:
        return y[::2]
    return y


@model
def logic(x):
    positive, tall = x.sum() > 0, x.shape[0] > 2
    if (positive and not tall) or (tall and x[2, 0] > 0):
        return x + 1
    return x - 1 if 1 < len(x) <= 3 else x


@model
def operands_as_results(x):
    return x * ((x > 1).sum().item() or 7) + (len(x) % 2 and 3)


@model
def writes_in_place(x):
    y = x.clone()
    row = y[0]
    if x.mean() > 0:
        y.mul_(2)
    else:
        row[1:] = 5
    return y, row


@model
def writes_to_an_input(x):
    if x[0, 0] > 0:
        x += 1
    return x * 2


@model
def numbers_and_flags(x):
    scale, flipped = 1, False
    if x.sum() > 0:
        scale, flipped = 0.5, True
    return (x.flip(0) if flipped else x) * scale


@model
def containers(x):
    found, parts = {"count": 0}, [x]
    if (x > 2).any():
        found["count"] += 1
        parts.append(x * 2)
    return torch.cat(parts) + found["count"]


@model
def objects(x):
    @dataclasses.dataclass
    class Pair:
        first: torch.Tensor
        second: torch.Tensor

    pair = Pair(x, -x) if x.sum() > 0 else Pair(x * 2, x)
    if len(x) > 2:
        pair.first = pair.first + 1
    return pair.first * pair.second


@model
def functions(x):
    activation = torch.relu if x.sum() > 0 else torch.tanh
    return activation(x)


@model
def assignment_expression(x):
    if (total := x.sum()) > 0 and x.max() > 1:
        return x / total
    return x


@model
def inside_with_and_try(x):
    with torch.no_grad():
        try:
            if x.sum() > 0:
                return x + 1
            x = x * 3
        finally:
            x = x - 1
    return x


@model
def nested_function(x):
    offset = 0

    def shift(y):
        nonlocal offset
        if y.sum() > 0:
            offset += 2
        return y + offset

    return shift(shift(x)) * offset


@model
def shapes_compared(x):
    y = x[:3]
    return y + x if y.shape == x.shape else y


@model
def the_untaken_side_would_fail(x):
    return x[7] if len(x) > 7 else x[0]


@model
def quantifiers(x):
    if any(row.sum() > 3 for row in x) and not all(n > 3 for n in x.shape):
        return x + 1
    return x if torch.equal(x, x.abs()) or torch.allclose(x, -x.abs()) else x * 2


@model
def flag_of_a_function(x):
    y = x[None, None]
    return nn.functional.scaled_dot_product_attention(y, y, y, is_causal=len(x) > 2)


@model
def ranks_that_differ_between_sides(x):
    y = x[0] if len(x) == 1 else x
    return y.reshape(-1, 4) * y.ndim


@model
def identity_of_a_flag(x):
    is_tall = x.shape[0] > 2
    return x + 1 if is_tall is True else x


@model
def exact_types(x):
    return x + 1 if type(x) is torch.Tensor and type(x.shape[0]) is int else x


@model
def looked_up(x):
    return x * {1: 2, 3: 5}.get(len(x), 7)


@model
def validated_distribution(x):
    joint = torch.distributions.MultivariateNormal(x, torch.eye(4) * 2)
    return torch.distributions.Normal(x, x.abs() + 1).log_prob(x * 0.5), joint.log_prob(x * 2)


@pytest.mark.parametrize("function", MODELS)
@pytest.mark.parametrize("first", [0, 6])
def test_every_path_matches(function, first):
    assert_matches(function, matrices()[first:] + matrices()[:first])


class Base(nn.Module):
    def forward(self, x):
        return x + 1 if x.sum() > 0 else x


class Router(Base):
    def __init__(self):
        super().__init__()
        self.__experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(4))

    @torch.no_grad()
    def forward(self, x):
        if x.max() > 0:
            x = super().forward(x)
        return self.__experts[x[0].argmax()](x)


def test_methods_keep_their_class_and_their_code():
    before = Router.forward.__wrapped__.__code__, Base.forward.__code__
    assert_matches(Router())
    assert (Router.forward.__wrapped__.__code__, Base.forward.__code__) == before


def test_a_side_that_raises_fails_the_run_with_its_message():
    def checked(x):
        assert len(x) < 10, "too many rows"
        if x.min() < -20:
            message = f"{x.min()} is too low"
            raise ValueError(message)
        return x + 1

    program = assert_matches(checked, matrices([5, 1])[:3])
    with pytest.raises(CheckFailedError, match=r"AssertionError: too many rows \(at branches_test.py:\d+\)"):
        program(torch.ones(10, 4))
    with pytest.raises(CheckFailedError, match=r"ValueError: .* is too low"):
        program(torch.full((2, 4), -30.0))


def test_weights_are_stored_once_and_the_graph_grows_linearly():
    layer = nn.Linear(4, 4)

    def exported(count):
        def stack(x):
            for _ in range(count):
                x = layer(x) if x.sum() > 0 else -layer(x.flip(1))
            return x

        return assert_matches(stack)

    sizes = [len(list(op_types(exported(count)))) for count in (4, 8, 12)]
    assert sizes[2] - sizes[1] == sizes[1] - sizes[0]
    graphs = [exported(8).model.graph, *exported(8).model.graph.subgraphs()]
    assert sum(x.shape == [4, 4] for graph in graphs for x in graph.initializers.values()) == 1


def test_sides_that_cannot_be_joined_are_refused_with_their_lines():
    def model(x):
        if x.sum() > 0:
            return x
        return None

    line = model.__code__.co_firstlineno
    with pytest.raises(UnsupportedModelError) as refusal:
        atenforge.export(model, torch.ones(3))
    assert f"lines {line + 2} and {line + 3}, can't be joined: one path gives Tensor and another None" in str(
        refusal.value
    )
    assert f"at branches_test.py:{line + 1}: if x.sum() > 0" in str(refusal.value)


@pytest.mark.parametrize(
    ("then", "otherwise", "reason"),
    [
        (lambda x: x[0], lambda x: x, "float32 of rank 0 and another float32 of rank 1"),
        (lambda x: x.double(), lambda x: x, "float64 of rank 1 and another float32"),
        (lambda x: "sum", lambda x: "max", "values of type str"),
    ],
)
def test_sides_of_different_kinds_are_refused(then, otherwise, reason):
    with pytest.raises(UnsupportedModelError, match=reason):
        atenforge.export(lambda x: (x, then(x) if x.sum() > 0 else otherwise(x)), torch.ones(3))


def test_a_side_effect_is_refused():
    def model(x):
        seen = set()
        if x.sum() > 0:
            seen.add("positive")
        return x * len(seen)

    with pytest.raises(UnsupportedModelError, match="a side effect"):
        atenforge.export(model, torch.ones(3))


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda x: x[3], "dim 0 of x"),
        (lambda x: x / (1 / (len(x) - 2)), "dim 0 of x"),
        (lambda x: torch.linalg.cholesky(x), "the values of a tensor"),
    ],
)
def test_catching_an_error_that_only_some_inputs_cause_is_refused(attempt, cause):
    def model(x):
        try:
            return attempt(x)
        except (IndexError, ZeroDivisionError, RuntimeError):
            return x

    with pytest.raises(UnsupportedModelError, match=f"catches its error, which depends on {cause}"):
        atenforge.export(model, -torch.eye(2), dynamic_axes={"x": [0]})


def test_a_recursion_without_a_bound_ends_in_a_check():
    def depth(x):
        return x if len(x) <= 1 else depth(x[: len(x) // 2]) + 1

    with pytest.warns(UserWarning, match="nest more than"):
        program = atenforge.export(depth, torch.zeros(4), dynamic_axes={"x": [0]})
    assert [program(torch.zeros(n))[0].item() for n in (1, 5, 1000)] == [0, 2, 9]


def test_a_traceback_points_at_the_users_line():
    def model(x):
        if x.sum() > 0:
            return x @ torch.ones(7)
        return x

    with pytest.raises(CaptureError, match=r"at branches_test.py:\d+: return x @ torch.ones\(7\)") as failure:
        atenforge.export(model, torch.ones(3))
    lines = [frame.line for frame in traceback.extract_tb(failure.value.__cause__.__traceback__)]
    assert "return x @ torch.ones(7)" in lines


def test_a_function_without_source_is_refused_at_its_branch():
    function = eval("lambda x: x + 1 if x.sum() > 0 else x")
    with pytest.raises(UnsupportedModelError, match=r"known only at run time\n +at <string>:1"):
        atenforge.export(function, torch.ones(3))
