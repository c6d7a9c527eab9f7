"""What `state=True` refuses, how it names and stores state, and how that is verified."""

import collections
import itertools
import json
import random

import onnx_ir as ir
import pytest
import torch

import atenforge
from atenforge.converters.errors import StatefulModelError
from atenforge.converters.frontends.eager.tests.keeper import Keeper
from atenforge.converters.output import stored_state

X = torch.arange(8.0).reshape(2, 4) - 3


def counter(self, x):
    self.count += 1
    return x * self.count


def starts_as_none(self, x):
    self.past = x if self.past is None else torch.cat([self.past, x])
    return x @ self.past.T


def shared_memory(self, x):
    self.a.add_(x[0])
    y = self.a + self.b
    self.a = self.b = x[1] * 2
    return y


def reset_to_another_tensor(self, x):
    self.a.add_(x[0])
    y, self.a = self.a * 2, self.b
    return y


def none_by_the_data(self, x):
    y = x if self.last is None else x + self.last
    self.last = None if x.sum() > 0 else x
    return y


def reads_an_object(self, x):
    y = x if self.last is None else x + self.last.mean
    self.last = torch.distributions.Normal(x, 1.0, validate_args=False)
    return y


def long_deque(self, x):
    self.recent.append(x)
    return self.recent[0] if len(self.recent) == 100 else x


def results_of_two_ranks(self, x):
    y = x.sum() if self.last is None else x
    self.last = x
    return y


def iterator(self, x):
    return x + next(self.numbers)


def pythons_generator(self, x):
    return x + random.random()


def size_as_text(self, x):
    self.a = torch.cat([self.a, x[0]])
    return x * len(str(len(self.a) // 3))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (shared_memory, "a can't be carried from call to call: it shares memory with b"),
        (reset_to_another_tensor, "a can't be carried from call to call: it shares memory"),
        (none_by_the_data, "one path gives None and another Tensor"),
        (reads_an_object, "it reads the Normal that an earlier call left there"),
        (long_deque, "recent can't be carried from call to call: it takes over 33 forms"),
        (results_of_two_ranks, "the first call returns float32 of rank 0 and a later one float32 of rank 2"),
        (iterator, "numbers can't be carried"),
        (pythons_generator, "Python's random generator can't be carried"),
        (size_as_text, "its size changes from call to call"),
    ],
)
def test_what_cant_be_carried_exactly_is_refused_with_a_line(step, message):
    start = {"a": torch.zeros(4), "b": torch.ones(4), "last": None, "numbers": itertools.count()}
    model = Keeper(step, recent=collections.deque(maxlen=100), **start)
    with pytest.raises(atenforge.ExportError, match=message) as refusal:
        atenforge.export(model, X, state=True)
    assert "at state_option_test.py:" in str(refusal.value)
    assert not (model.a.any() or model.recent) and model.b.eq(1).all() and model.last is None


def test_without_the_option_the_message_points_to_it():
    with pytest.raises(StatefulModelError, match="export it with state=True"):
        atenforge.export(Keeper(counter, count=0), X)


def test_names_count_only_the_models_own_inputs_and_results():
    model = Keeper(counter, count=0)
    program = atenforge.export(model, X, input_names=["x"], output_names=["y"], state=True)
    assert [x.name for x in program.model.graph.outputs] == ["y", "new_state.count"]
    with pytest.raises(atenforge.ExportError, match="got 2 output names, but the model has 1"):
        atenforge.export(model, X, output_names=["y", "z"], state=True)
    with pytest.raises(atenforge.ExportError, match="is the name of the model's state"):
        atenforge.export(model, X, output_names=["new_state.count"], state=True)


def test_a_call_that_fails_leaves_the_state_as_it_was():
    def limited(self, x):
        self.count += 1
        assert x.sum() < 100
        return x * self.count

    program = atenforge.export(Keeper(limited, count=0), X, state=True)
    program(X)
    with pytest.raises(atenforge.ExportError, match="AssertionError"):
        program(X + 1000)
    torch.testing.assert_close(program(X), (X * 2,))


@pytest.mark.parametrize("room", [1 << 20, 0])
def test_the_file_stores_the_initial_state(tmp_path, monkeypatch, room):
    def step(self, x):
        self.zeros, self.halves, self.count = self.zeros + x[0], self.halves * 2, self.count + 1
        return self.zeros + self.halves + self.count

    monkeypatch.setattr(stored_state, "_MOST_IN_METADATA", room)
    start = {"zeros": torch.zeros(4), "halves": torch.full([4], 0.5, dtype=torch.bfloat16), "count": 7}
    program = atenforge.export(Keeper(step, **start), X, tmp_path / "model.onnx", state=True, verify=True)
    expected = {f"state.{name}": torch.as_tensor(value) for name, value in start.items()}
    model = ir.load(tmp_path / "model.onnx")
    torch.testing.assert_close([program.initial_state, stored_state.load(model)], [expected] * 2, rtol=0, atol=0)
    document = json.loads(model.metadata_props["atenforge.state"])
    assert (document["version"], document["inputs"]["state.zeros"]) == (1, {"type": 1, "shape": [4]})
    assert ("data" if room else "initializer") in document["inputs"]["state.count"]


def test_verify_compares_several_calls():
    model = Keeper(starts_as_none, past=None)
    report = atenforge.verify(model, X, dynamic_axes={"x": [0]}, state=True)
    assert report.ok and len(report.matched) > 1 and all("over 7 calls" in label for label in report.matched)
    assert model.past is None and atenforge.check(model, X, state=True).ok


def test_verify_finds_a_mismatch_in_a_later_call(tmp_path):
    def differs_when_exported(self, x):
        self.count += 1
        return x + (self.count > 2) * torch.compiler.is_exporting()

    report = atenforge.verify(Keeper(differs_when_exported, count=0), X, state=True, reproduction_dir=tmp_path)
    assert "in call 3, output differs" in report.mismatch and report.script.exists()
