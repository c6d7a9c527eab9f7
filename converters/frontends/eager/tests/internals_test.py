"""What the capture assumes of torch's private APIs. A new torch that changes one fails here, by name."""

import sys

import torch

from atenforge.converters.frontends.eager import internals

aten = torch.ops.aten


class Log(internals.DispatchMode):
    def __init__(self):
        super().__init__()
        self.ops, self.autocast_devices = [], []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.ops.append(op)
        self.autocast_devices = internals.autocast_devices(in_dispatch=True)
        return 7 if op is aten.dim.default else op(*args, **kwargs or {})


def test_composite_ops_reach_a_mode_whole():
    x = torch.ones(2, 2)
    with internals.without_autograd(), Log() as log:
        result = torch.nn.functional.linear(x, x)
    assert log.ops == [aten.linear.default]
    assert not result.is_inference()


def test_a_wrapper_asks_the_mode_for_its_sizes():
    class Hollow(torch.Tensor):
        __torch_function__ = internals.NO_TORCH_FUNCTION
        __torch_dispatch__ = classmethod(lambda *args: NotImplemented)

    wrapper = internals.make_wrapper(Hollow, 2, torch.int32, torch.device("cpu"))
    with Log():
        assert (wrapper.dim(), wrapper.dtype) == (7, torch.int32)


def test_modes_can_be_lifted_and_put_back():
    x = torch.ones(2)
    with Log() as log, torch.device("meta"):
        modes = internals.pop_modes()
        assert not torch.ones(1).is_meta
        internals.push_modes(modes)
        x.neg()
    assert log.ops == [aten.neg.default]


def test_a_mode_can_tell_that_autocast_is_on():
    x = torch.ones(2)
    with torch.autocast("cpu"), Log() as log:
        x.neg()
    assert log.autocast_devices == ["cpu"]
    assert internals.autocast_devices(in_dispatch=False) == []


def test_transforms_are_seen():
    assert not internals.is_in_transform()
    assert torch.vmap(lambda x: x * internals.is_in_transform())(torch.ones(1)).item() == 1


def test_a_modules_call_is_on_the_stack_and_its_parts_in_registries():
    class Caller(torch.nn.Module):
        def forward(self):
            return sys._getframe(1).f_code

    assert Caller()() is internals.MODULE_CALL
    assert set(internals.MODULE_REGISTRIES) <= vars(Caller()).keys()


def test_a_compiled_module_holds_its_original():
    module = torch.nn.ReLU()
    assert internals.uncompiled(torch.compile(module, backend="eager")) is module
