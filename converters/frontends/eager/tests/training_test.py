"""A whole training step is a model with state: its parameters, and what the optimizer keeps."""

import functools

import pytest
import torch
from torch import nn, optim
from torch.nn import functional

import atenforge
from atenforge.converters.frontends.eager.tests.matching import assert_steps_match, op_types

_DRAWS = torch.Generator().manual_seed(0)
BATCHES = [(torch.randn(n, 4, generator=_DRAWS), torch.randint(3, [n], generator=_DRAWS)) for n in (5, 3, 8, 2, 4, 6)]


class Trainer(nn.Module):
    def __init__(self, optimizer=optim.SGD, *layers):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(4, 6, bias=not layers), *layers, nn.Tanh(), nn.Linear(6, 3))
        self.optimizer = optimizer(self.net.parameters(), lr=0.1)

    @torch.enable_grad()
    def forward(self, x, labels):
        self.optimizer.zero_grad()
        loss = functional.cross_entropy(self.net(x), labels)
        loss.backward()
        self.update()
        return loss

    def update(self):
        self.optimizer.step()


OPTIMIZERS = {
    "SGD": optim.SGD,
    "SGD with momentum": functools.partial(optim.SGD, momentum=0.9, dampening=0.1, weight_decay=0.01),
    "Adam": optim.Adam,
    "Adam over lists": functools.partial(optim.Adam, foreach=True),
    "SGD over lists": functools.partial(optim.SGD, foreach=True, momentum=0.9, nesterov=True),
    "AdamW over lists": functools.partial(optim.AdamW, foreach=True, amsgrad=True),
    "AdamW": functools.partial(optim.AdamW, amsgrad=True),
    "RMSprop": functools.partial(optim.RMSprop, centered=True, momentum=0.5),
    "Adagrad": functools.partial(optim.Adagrad, lr_decay=0.1),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_program_trains_as_its_model_does(name):
    model = Trainer(OPTIMIZERS[name])
    program = assert_steps_match(model, BATCHES)
    assert {f"state.{name}" for name, _ in model.named_parameters()} <= program.initial_state.keys()
    assert not any(name.endswith(".grad") for name in program.initial_state)


def test_an_optimizer_that_has_stepped_needs_no_if():
    model = Trainer(optim.Adam)
    model(*BATCHES[0])
    program = assert_steps_match(model, BATCHES)
    assert "If" not in op_types(program)
    assert program.initial_state["state.optimizer.state.net.0.weight.step"] == 1


class Clipping(Trainer):
    def update(self):
        nn.utils.clip_grad_norm_(self.net.parameters(), 0.3)
        self.optimizer.step()


class Scheduled(Trainer):
    def __init__(self):
        super().__init__()
        self.schedule = optim.lr_scheduler.StepLR(self.optimizer, 2, 0.5)

    def update(self):
        self.optimizer.step()
        self.schedule.step()


class ByHand(Trainer):
    @torch.no_grad()
    def update(self):
        for weight in self.net.parameters():
            weight -= 0.1 * weight.grad


class Accumulating(Trainer):
    turn = 0

    @torch.enable_grad()
    def forward(self, x, labels):
        loss = functional.cross_entropy(self.net(x), labels)
        loss.backward()
        self.turn = (self.turn + 1) % 2
        if self.turn == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()
        return loss


@pytest.mark.parametrize(
    "make", [Clipping, Scheduled, ByHand, Accumulating, lambda: Trainer(optim.SGD, nn.BatchNorm1d(6))]
)
def test_other_kinds_of_step(make):
    assert_steps_match(make(), BATCHES)


def test_a_step_need_not_return_anything():
    def step(x, labels):
        model(x, labels)

    model = Trainer()
    program = atenforge.export(step, BATCHES[0], state=True)
    assert program(*BATCHES[0]) == ()
    model(*BATCHES[0])
    trained = dict(zip(program.initial_state, program._state, strict=True))
    torch.testing.assert_close(trained, {f"state.model.{name}": w.detach() for name, w in model.named_parameters()})


def test_verify_trains_a_few_steps_and_undoes_them():
    model = Trainer(optim.Adam)
    before = model.net[0].weight.clone()
    assert atenforge.verify(model, BATCHES[0], dynamic_axes={"x": {0: "n"}, "labels": {0: "n"}}, state=True).ok
    assert model.net[0].weight.equal(before) and model.net[0].weight.grad is None and not model.optimizer.state


def test_without_state_a_training_step_is_refused():
    model = Trainer(optim.Adam)
    before = model.net[0].weight.clone()
    with pytest.raises(atenforge.ExportError, match=r"depend on .*net\.0\.weight.*state=True"):
        atenforge.export(model, BATCHES[0])
    assert model.net[0].weight.equal(before) and not model.optimizer.state


def test_a_gradient_through_an_earlier_call_is_refused():
    class Unrolled(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.hidden = nn.Linear(4, 4), torch.zeros(4)

        def forward(self, x):
            self.hidden = self.cell(x[0] + self.hidden).tanh()
            return torch.autograd.grad(self.hidden.sum(), self.cell.weight, retain_graph=True)

    with pytest.raises(atenforge.ExportError, match="an earlier call"):
        atenforge.export(Unrolled(), BATCHES[0][0], state=True)
