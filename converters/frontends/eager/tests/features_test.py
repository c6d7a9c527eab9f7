"""What models are built with, besides plain calls of ops."""

import functools

import numpy as np
import pytest
import torch
from torch import nn
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true
from torch.nn.utils import parametrizations, rnn
from torch.utils.checkpoint import checkpoint

import atenforge
from atenforge.converters.errors import CaptureError, UnsupportedModelError
from atenforge.converters.frontends.eager.tests.matching import assert_matches, matrices

torch.manual_seed(0)
LINEAR, LSTM = nn.Linear(4, 4), nn.LSTM(1, 3, batch_first=True)


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context, x, scale):
        context.save_for_backward(x)
        return (x * scale).floor() if x.sum() > 0 else x.clone()


def packed(x):
    lengths = (x > 0).sum(1).clamp(min=1)
    output, (state, _) = LSTM(rnn.pack_padded_sequence(x[..., None], lengths, batch_first=True, enforce_sorted=False))
    return rnn.pad_packed_sequence(output, batch_first=True, total_length=4)[0], state


def through_data(x):
    y = x.clone()
    y.data.mul_(2)
    y.data = y.data + LINEAR.weight.data[0]
    return y


def with_hooks():
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    model[0].register_forward_pre_hook(lambda module, args: (args[0] / len(args[0]),))
    model[1].register_forward_hook(lambda module, args, result: result + 1 if result.sum() > 0 else result)
    return model


def transposed_copy_that_is_written(x):
    y = (x.T * 2 if x.sum() > 0 else x.T.contiguous()).contiguous()
    y[0] = 1
    return y


def forces(x):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        energy = (LINEAR(x).sin() * x).sum() + x.contiguous().square().sum()
        return torch.autograd.grad(energy, x)[0]


def asks_torch_about_sizes(x):
    count = (x > 0).sum().item()
    torch._check(count <= x.numel(), lambda: f"{count} of {x.shape}")
    y = x * 1 if statically_known_true(x.shape[0] == 3) else x
    return (y + 1 if guard_or_false(x.shape[0] == 2) else y) * count


class Labelled(torch.Tensor):
    pass


FEATURES = {
    "autograd": lambda: forces,
    "torch's helpers for sizes": lambda: asks_torch_about_sizes,
    "subclass": lambda: functools.partial(torch.add, other=torch.ones(4).as_subclass(Labelled)),
    "compile region": lambda: torch.compiler.nested_compile_region(lambda x: x.sin()),
    "numpy on constants": lambda: lambda x: x * torch.from_numpy(np.sin(torch.arange(4.0).numpy())),
    "data": lambda: through_data,
    "vmap": lambda: lambda x: torch.vmap(lambda row: torch.outer(row, row).sum(0))(x),
    "packed sequences": lambda: packed,
    "autograd function": lambda: lambda x: StraightThrough.apply(x, 2),
    "hooks": with_hooks,
    "weight norm": lambda: parametrizations.weight_norm(nn.Linear(4, 4)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(4, 4)).eval(),
    "checkpoint": lambda: lambda x: checkpoint(LINEAR, x, use_reentrant=False),
    "inference mode": lambda: torch.inference_mode()(lambda x: LINEAR(x).add_(1)),
    "gradients on": lambda: torch.enable_grad()(lambda x: LINEAR(x).detach()),
    "functional call": lambda: lambda x: torch.func.functional_call(LINEAR, {"bias": x[0]}, (x,)),
    "seeded draw": lambda: lambda x: x + torch.randn(4, generator=torch.Generator().manual_seed(1)),
    "unknown strides": lambda: transposed_copy_that_is_written,
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8).eval(),
}


@pytest.mark.parametrize("make", FEATURES.values(), ids=FEATURES)
def test_a_feature(make):
    assert_matches(make())


def test_compiled_modules_are_exported_as_they_were_written():
    def backend(graph, examples):
        raise AssertionError("it was compiled")

    plain = nn.Sequential(LINEAR, nn.ReLU())
    (x,) = matrices()[0]
    for model in (torch.compile(plain, backend=backend), nn.Sequential(torch.compile(plain, backend=backend))):
        torch.testing.assert_close(atenforge.export(model, x)(x)[0], plain(x))


def test_weights_on_the_meta_device_become_inputs():
    with torch.device("meta"):
        hollow, example = nn.Linear(4, 4), torch.ones(2, 4)
    with pytest.warns(UserWarning, match="2 weights hold no data"):
        program = atenforge.export(hollow, example, dynamic_axes={"input": [0]})
    assert [x.name for x in program.model.graph.inputs] == ["input", "weight", "bias"]
    (x,) = matrices()[0]
    torch.testing.assert_close(program(x, LINEAR.weight, LINEAR.bias)[0], LINEAR(x))


def test_a_model_is_told_that_it_is_being_exported():
    flags = (
        torch.compiler.is_compiling,
        torch.compiler.is_exporting,
        torch.onnx.is_in_onnx_export,
        torch.jit.is_tracing,
    )
    program = atenforge.export(lambda x: x * torch.tensor([flag() for flag in flags]), torch.ones(4))
    assert program(torch.ones(4))[0].tolist() == [1, 1, 1, 0]
    assert not any(flag() for flag in flags)


@torch.library.custom_op("features_test::unknown", mutates_args=())
def unknown(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


class Leaky(nn.Module):
    def forward(self, x):
        first = unknown(x)
        text = str(x.sum().item())
        return first + torch.from_numpy(np.sort(x.numpy())) * len(text)


def test_every_problem_is_listed_with_its_line_and_module():
    with pytest.raises(UnsupportedModelError) as refusal:
        atenforge.export(nn.Sequential(LINEAR, Leaky()), torch.ones(4, 4))
    first = Leaky.forward.__code__.co_firstlineno
    places = [(problem.module, problem.source.partition(": ")[0]) for problem in refusal.value.problems]
    assert places == [("1", f"features_test.py:{first + line}") for line in (1, 2, 3)]


def test_the_models_own_error_names_its_line_and_module():
    with pytest.raises(CaptureError, match=r"shapes cannot be multiplied .*\(in 1 at linear.py:\d+"):
        atenforge.export(nn.Sequential(LINEAR, nn.Linear(5, 2)), torch.ones(2, 4))


@pytest.mark.parametrize("leak", [torch.Tensor.numpy, lambda x: x.data_ptr(), lambda x: hash(x.sum().item())])
def test_no_value_leaks_to_python(leak):
    with pytest.raises(UnsupportedModelError, match=r"at features_test.py:\d+"):
        atenforge.export(lambda x: x + torch.as_tensor(leak(x)), torch.ones(3))
