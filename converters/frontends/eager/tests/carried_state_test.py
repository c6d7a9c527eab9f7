"""With `state=True`, a program steps as its model does, wherever and in whatever form that keeps its state."""

import collections
import dataclasses

import pytest
import torch
from torch import nn

import atenforge
from atenforge.converters.frontends.eager.tests.keeper import Keeper
from atenforge.converters.frontends.eager.tests.matching import assert_steps_match, op_types

_DRAWS = torch.Generator().manual_seed(0)
VARYING = [(torch.randn(n, 4, generator=_DRAWS),) for n in (3, 2, 1, 5, 1, 4, 2, 6, 3, 1)]
FIXED = [(torch.randn(2, 4, generator=_DRAWS),) for _ in range(10)]
X = FIXED[0][0]
CASES = []


def case(*names, dynamic=True, start=dict):
    """`names` are those of the state that the file should have, and `start` makes the model's attributes."""
    return lambda step: CASES.append(pytest.param(step, start, names, dynamic, id=step.__name__)) or step


@case("count", start=lambda: {"count": 0})
def counter(self, x):
    self.count += 1
    return x * self.count


@case("count", start=lambda: {"count": 0})
def rare_counter(self, x):
    self.count += 1
    return x * 2 if self.count % 7 == 0 else x


@case("gain", start=lambda: {"gain": 1.0})
def float_from_the_data(self, x):
    self.gain = 0.9 * self.gain + 0.1 * x.abs().max().item()
    return x / self.gain


@case("first", start=lambda: {"first": True})
def flag(self, x):
    if self.first is True:
        self.first = False
        return x * 0
    return x


@case("position", start=lambda: {"position": 0})
def position_from_the_sizes(self, x):
    places = torch.arange(self.position, self.position + len(x))
    self.position += len(x)
    return x + places[:, None]


@case("total", start=lambda: {"total": nn.Buffer(torch.ones(4))})
def buffer_in_place(self, x):
    self.total.mul_(0.5).add_(x.sum(0))
    return x + self.total


@case("window", start=lambda: {"window": nn.Buffer(torch.ones(3, 4))})
def buffer_written_and_then_replaced(self, x):
    self.window[0] = x.mean(0)
    self.window = self.window.roll(-1, 0)
    return x + self.window.cumsum(0)[1]


@case("weight", start=lambda: {"weight": nn.Parameter(torch.ones(4))})
def parameter_through_data(self, x):
    self.weight.data += 0.1 * x.mean(0)
    return x * self.weight


@case("ring", "slot", start=lambda: {"ring": torch.zeros(3, 4), "slot": 0})
def ring_with_a_python_index(self, x):
    self.ring[self.slot] = x.sum(0)
    self.slot = (self.slot + 1) % 3
    return self.ring * torch.arange(3.0)[:, None]


@case("cache", "used", start=lambda: {"cache": torch.zeros(64, 4), "used": 0})
def cache_of_a_fixed_size(self, x):
    self.cache[self.used : self.used + len(x)] = x
    self.used += len(x)
    return x @ self.cache[: self.used].T


@case("cache", start=lambda: {"cache": torch.zeros(0, 4)})
def cache_that_grows_and_slides(self, x):
    self.cache = torch.cat([self.cache, x])
    if len(self.cache) > 6:
        self.cache = self.cache[-6:]
    return x @ self.cache.T


@case("cache", "phase", start=lambda: {"cache": torch.empty(0)})
def cache_that_starts_as_an_empty_vector(self, x):
    self.cache = torch.cat([self.cache, x])
    return self.cache.mean(0)


@case("past", "phase", start=lambda: {"past": None})
def starts_as_none(self, x):
    self.past = x if self.past is None else torch.cat([self.past, x])
    return x @ self.past.T


@case("mean", "phase")
def starts_absent(self, x):
    if not hasattr(self, "mean"):
        self.mean = torch.zeros(4)
    self.mean += 0.5 * (x.mean(0) - self.mean)
    return x - self.mean


@case("total", "phase", start=lambda: {"total": 0})
def starts_as_a_number(self, x):
    self.total = self.total + x.sum(0)
    return x + self.total


@case("last", "phase", start=lambda: {"last": None, "started": False})
def none_behind_a_flag(self, x):
    y = x - self.last if self.started else x
    self.started, self.last = True, x[-1]
    return y


@case("last", "phase", start=lambda: {"last": None, "turn": 0})
def none_again_every_third_call(self, x):
    y = x if self.last is None else x + self.last
    self.turn = (self.turn + 1) % 3
    self.last = None if self.turn == 0 else y[0]
    return y


@case("phase", start=lambda: {"last": None})
def only_whether_it_is_none(self, x):
    y = x if self.last is None else x + 1
    self.last = x
    return y


@case("phase", start=lambda: {"mode": "up"})
def string(self, x):
    self.mode = {"up": "down", "down": "level", "level": "up"}[self.mode]
    return {"up": x + 1, "down": x - 1, "level": x}[self.mode]


@case("pair.0", "pair.1", dynamic=False, start=lambda: {"cell": nn.LSTMCell(4, 3), "pair": (torch.ones(2, 3),) * 2})
def lstm_cell(self, x):
    self.pair = self.cell(x, self.pair)
    return self.pair[0]


@case("pair.0", "pair.1", "phase", start=lambda: {"lstm": nn.LSTM(4, 3), "pair": None})
def lstm_from_none(self, x):
    y, self.pair = self.lstm(x, self.pair)
    return y


@case("line.0", "line.1", "line.2", start=lambda: {"line": [torch.zeros(4) for _ in range(3)]})
def delay_line(self, x):
    self.line.append(x.sum(0))
    return x + self.line.pop(0)


@case("ring.0", "ring.1", "slot", start=lambda: {"ring": [torch.zeros(4), torch.ones(4)], "slot": 0})
def list_with_a_python_index(self, x):
    oldest = self.ring[self.slot]
    self.ring[self.slot] = x.sum(0)
    self.slot = 1 - self.slot
    return x + oldest


@case("history", start=lambda: {"history": []})
def list_that_grows(self, x):
    self.history.append(x.mean(0))
    return x + torch.stack(self.history).mean(0) * len(self.history)


@case("history", "history.sizes", start=lambda: {"history": [torch.ones(2, 4)]})
def list_of_chunks(self, x):
    self.history.append(x)
    return torch.cat(self.history).cumsum(0)


@case("history", start=lambda: {"history": []})
def list_that_is_summed(self, x):
    self.history.append(x.mean(0))
    return x + sum(self.history)


@case("history", start=lambda: {"history": []})
def list_that_slides(self, x):
    self.history.append(x.mean(0))
    if len(self.history) > 3:
        self.history.pop(0)
    return x + torch.stack(self.history).sum(0)


@case("history", start=lambda: {"history": []})
def list_that_is_sliced(self, x):
    self.history = [*self.history[-2:], x.mean(0)]
    return x + self.history[0]


@case("peaks", start=lambda: {"peaks": []})
def list_of_numbers(self, x):
    self.peaks.append(x.max().item())
    return x / max(self.peaks)


@case("kept", start=lambda: {"kept": []})
def list_that_grows_with_the_data(self, x):
    if x.sum() > 0:
        self.kept.append(x[0])
    return x * len(self.kept)


@case("recent.0", "recent.1", "recent.2", "phase", start=lambda: {"recent": collections.deque(maxlen=3)})
def deque_that_fills(self, x):
    self.recent.append(x.mean(0))
    return x + torch.stack(list(self.recent)).sum(0) * self.recent[0]


@case("table.sum", "table.calls", "phase", start=lambda: {"table": {}})
def dictionary(self, x):
    self.table["sum"] = self.table.get("sum", 0) + x.sum(0)
    self.table["calls"] = self.table.get("calls", 0) + 1
    return x - self.table["sum"] / self.table["calls"]


@dataclasses.dataclass
class Memory:
    hidden: torch.Tensor
    steps: int = 0
    decay: float = 0.5


@case("memory.hidden", "memory.steps", start=lambda: {"memory": Memory(torch.zeros(4))})
def dataclass_replaced(self, x):
    self.memory = Memory(self.memory.hidden * self.memory.decay + x.sum(0), self.memory.steps + 1)
    return self.memory.hidden / self.memory.steps


@case("memory.hidden", start=lambda: {"memory": Memory(torch.zeros(4))})
def object_changed_in_place(self, x):
    self.memory.hidden = self.memory.hidden.tanh() + x.sum(0)
    return self.memory.hidden


@case("peak", start=lambda: {"peak": torch.zeros(4)})
def updated_in_a_branch(self, x):
    if x.sum() > 0:
        self.peak = torch.maximum(self.peak, x.amax(0))
    return x - self.peak


@case("hidden", start=lambda: {"hidden": torch.zeros(4)})
def updated_in_a_loop(self, x):
    rows = []
    for row in x:
        self.hidden = (self.hidden + row).tanh()
        rows.append(self.hidden)
    return torch.stack(rows)


@case("count", "late", start=lambda: {"count": 0, "late": torch.zeros(4)})
def state_that_the_first_call_leaves_alone(self, x):
    self.count += 1
    if self.count > 4:
        self.late.add_(x.sum(0))
    return x + self.late


@case("spectrum", start=lambda: {"spectrum": torch.ones(3, dtype=torch.complex64)})
def complex_tensor(self, x):
    self.spectrum = self.spectrum * 0.5j + torch.fft.rfft(x.sum(0))
    return self.spectrum


@case(
    *(f"norm.{name}" for name in ("num_batches_tracked", "running_mean", "running_var")),
    dynamic=False,
    start=lambda: {"norm": nn.BatchNorm1d(4)},
)
def statistics_that_no_result_reads(self, x):
    return self.norm(x)


@case(
    *(f"norm.{name}" for name in ("num_batches_tracked", "running_mean", "running_var")),
    dynamic=False,
    start=lambda: {"norm": nn.BatchNorm1d(4, momentum=None)},
)
def statistics_of_all_batches(self, x):
    return self.norm(x) + self.norm.running_mean * self.norm.running_var


@case("count", start=lambda: {"count": 0, "last": None, "log": [], "spread": None})
def scratch_and_logs_beside_state(self, x):
    self.count += 1
    self.last = x * 2
    self.spread = torch.distributions.Normal(x, 1.0, validate_args=False)
    self.log.append({"mean": x.mean(), "note": "a call"})
    return self.last * self.count + self.spread.mean


@case("count", start=lambda: {"count": 0, "ramp": None})
def table_of_constants_beside_state(self, x):
    if self.ramp is None:
        self.ramp = torch.linspace(0, 1, 4).exp()
    self.count += 1
    return x * self.count + self.ramp


@case(start=lambda: {"ramp": None})
def cache_that_is_no_state(self, x):
    if self.ramp is None or len(self.ramp) < len(x):
        self.ramp = torch.arange(2 * len(x))[:, None]
    return x + self.ramp[: len(x)]


@case()
def no_state(self, x):
    return x + 1


@pytest.mark.parametrize(("step", "start", "names", "dynamic"), CASES)
def test_a_program_steps_as_its_model_does(step, start, names, dynamic):
    torch.manual_seed(0)
    program = assert_steps_match(Keeper(step, **start()), VARYING if dynamic else FIXED, dynamic=dynamic)
    assert sorted(program.initial_state) == sorted(f"state.{name}" for name in names)
    graph = program.model.graph
    assert [x.name for x in graph.inputs] == ["input_0", *program.initial_state]
    assert [x.name for x in graph.outputs] == ["output", *(f"new_{name}" for name in program.initial_state)]


def test_a_model_that_has_been_called_needs_no_if():
    model = Keeper(starts_as_none, past=None)
    model(X)
    program = assert_steps_match(model, VARYING)
    assert "If" not in op_types(program)
    torch.testing.assert_close(program.initial_state, {"state.past": X})
    assert str(program.model.graph.outputs[1].shape) == "[rows + state.past_dim0,4]"


def test_a_closure_keeps_state_too():
    total = torch.zeros(4)

    def add(x):
        nonlocal total
        total = total + x.sum(0)
        return total

    program = atenforge.export(add, X, state=True)
    assert not total.any()
    for (x,) in FIXED:
        torch.testing.assert_close(program(x), (add(x),))
