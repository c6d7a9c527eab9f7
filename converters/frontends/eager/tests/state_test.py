"""A model whose next call depends on this one is refused, wherever it keeps that state. Any model is left as it was."""

import copy
import itertools
import random

import pytest
import torch
from torch import nn

import atenforge
from atenforge.converters.errors import StatefulModelError
from atenforge.converters.frontends.eager.tests.matching import assert_matches

CALLS = 0
X = torch.arange(8.0).reshape(2, 4)


class Keeper(nn.Module):
    shared = 0

    def __init__(self, step):
        super().__init__()
        self.step, self.count, self.previous, self.history, self.table = step, 0, None, [], {}
        self.numbers = itertools.count()
        self.register_buffer("total", torch.zeros(4))
        self.register_buffer("large", torch.tensor(1e6))

    def forward(self, x):
        return self.step(self, x)


def counter(self, x):
    self.count += 1
    return x * self.count


def rare_counter(self, x):
    self.count += 1
    return x * 2 if self.count % 100 == 0 else x


def previous_input(self, x):
    before, self.previous = self.previous, x
    return x if before is None else x + before


def history(self, x):
    self.history.append(x)
    return sum(self.history)


def running_total(self, x):
    self.total += x[0]
    return x + self.total


def slow_drift(self, x):
    self.large.add_(1)
    return x * self.large


def class_attribute(self, x):
    Keeper.shared += 1
    return x + Keeper.shared


def global_variable(self, x):
    globals()["CALLS"] = CALLS + 1
    return x + CALLS


def iterator(self, x):
    number = next(self.numbers)
    return x + number


def pythons_generator(self, x):
    number = random.random()
    return x + number


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (counter, "count"),
        (rare_counter, "count"),
        (previous_input, "previous"),
        (history, "history"),
        (running_total, "total"),
        (slow_drift, "large"),
        (class_attribute, "Keeper.shared"),
        (global_variable, "CALLS"),
        (iterator, "numbers"),
        (pythons_generator, "Python's random generator"),
    ],
)
def test_state_is_refused_with_its_name_and_line(step, name):
    model = Keeper(step)
    with pytest.raises(StatefulModelError, match=f"depend on \\S*{name}") as refusal:
        atenforge.export(model, X)
    assert f"at state_test.py:{step.__code__.co_firstlineno + 1}" in str(refusal.value)
    assert "eval" not in str(refusal.value)
    assert (model.count, model.previous, model.history, Keeper.shared, CALLS) == (0, None, [], 0, 0)
    assert not model.total.any()


def test_eval_is_advised_where_it_helps():
    with pytest.raises(StatefulModelError, match=r"call model.eval\(\)"):
        atenforge.export(Keeper(lambda self, x: counter(self, x) if self.training else x), X)


def scratch(self, x):
    self.previous = x * 2
    return self.previous + 1


def statistics(self, x):
    self.count += 1
    self.history.append(x.mean())
    return x + 1


def cache_of_constants(self, x):
    if "ramp" not in self.table:
        self.table["ramp"] = torch.arange(4.0)
    return x + self.table["ramp"]


def cache_that_grows(self, x):
    if self.previous is None or len(self.previous) < len(x):
        self.previous = torch.arange(2 * len(x))[:, None]
    return x + self.previous[: len(x)]


def scratch_in_a_branch(self, x):
    self.count = 1
    if x.sum() > 0:
        self.count = 3
    return x * self.count


def scratch_from_a_loop(self, x):
    self.previous = [row * 2 for row in x]
    return torch.stack(self.previous)


@pytest.mark.parametrize(
    "step", [scratch, statistics, cache_of_constants, cache_that_grows, scratch_in_a_branch, scratch_from_a_loop]
)
def test_what_no_later_call_depends_on_is_not_state(step):
    model = Keeper(step)
    atenforge.export(model, X)
    assert (model.count, model.previous, model.history, model.table) == (0, None, [], {})
    assert_matches(model)


def test_a_failed_export_leaves_the_model_and_the_generators_as_they_were():
    def step(self, x):
        self.count, self.extra = 5, torch.rand(3)
        self.total.add_(1)
        raise ValueError("late")

    model = Keeper(step)
    before = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with pytest.raises(atenforge.ExportError, match="late"):
        atenforge.export(model, X)
    torch.testing.assert_close((model.state_dict(), torch.get_rng_state()), before)
    assert model.count == 0 and not hasattr(model, "extra")
