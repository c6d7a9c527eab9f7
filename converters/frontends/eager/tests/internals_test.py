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


def test_a_composite_op_can_be_defined_again_for_a_while():
    def kernel(x, shape):
        return internals.as_torch_defines(aten.reshape.default, x, shape) + 1

    x, kernels = torch.zeros(2, 2), {aten.reshape.default: kernel}
    with internals.with_kernels(before_autograd=kernels, before_transforms={}):
        assert x.reshape(4).eq(1).all()
    with internals.with_kernels(before_autograd={}, before_transforms=kernels):
        assert torch.vmap(lambda row: row.reshape(1, 2))(x).eq(1).all() and not x.reshape(4).any()
    assert not torch.vmap(lambda row: row.reshape(1, 2))(x).any()


def test_the_formula_that_is_running_is_known():
    class Watcher(internals.DispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if node := internals.running_formula(sys._getframe(1)):
                seen.add((node.name(), internals.saved(node, "correction")))
            return op(*args, **kwargs or {})

    seen, x = set(), torch.arange(3.0, requires_grad=True)
    variance = x.var(correction=2)
    with Watcher():
        torch.autograd.grad(variance, x)
    assert seen == {("VarBackward0", 2)}


def test_wrappers_and_tangents_are_seen():
    x, seen = torch.ones(2), []
    torch.func.jvp(lambda z: seen.extend([internals.unwrapped(z), internals.is_in_forward_mode()]) or z, (x,), (x,))
    assert seen[0].data_ptr() == x.data_ptr() and seen[1] and not internals.is_in_forward_mode()


def test_batched_gradients_can_go_through_the_newer_vmap():
    x, unused, seen = torch.ones(2, requires_grad=True), torch.ones(1, requires_grad=True), []
    x.register_hook(lambda _: seen.append(internals.is_in_transform()))
    with internals.without_legacy_vmap():
        found = torch.autograd.grad(x * 2, [x, unused], torch.eye(2), is_grads_batched=True, allow_unused=True)
    assert found[0].equal(torch.eye(2) * 2) and found[1] is None and seen == [True]


def test_a_compiled_module_holds_its_original():
    module = torch.nn.ReLU()
    assert internals.uncompiled(torch.compile(module, backend="eager")) is module
