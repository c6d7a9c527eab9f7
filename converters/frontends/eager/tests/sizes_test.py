"""Sizes and numbers read from tensors stay symbolic through ordinary Python."""

import functools
import math

import numpy as np
import pytest
import torch
from torch.nn import functional

import atenforge
from atenforge.converters.errors import CheckFailedError, UnsupportedModelError
from atenforge.converters.frontends.eager.tests.matching import assert_matches, matrices, op_types

NUMBERS = {
    "round": lambda n: round(0.7 * n),
    "round to tens": lambda n: round(n * 5, -1),
    "int": lambda n: int(n * 1.5),
    "float": lambda n: float(n) ** -0.5,
    "ceil": lambda n: math.ceil(n / 3),
    "next power of two": lambda n: 2 ** math.ceil(math.log2(n)),
    "bit length": lambda n: 1 << (n - 1).bit_length(),
    "square root": lambda n: int(math.sqrt(n)) + int(n**0.5) + math.isqrt(n),
    "min and max": lambda n: min(max(n, 3), 7, 2 * n),
    "divmod": lambda n: divmod(-n, 3)[0] * 10 + divmod(n, -3)[1],
    "product": lambda n: math.prod([n, n, 2]) + sum([n, 1]),
    "pow": lambda n: pow(n, 2) + abs(4 - n),
    "bool": lambda n: (n > 2) + int(n == 1) + bool(n % 2),
    "gcd": lambda n: math.gcd(n, 12) + math.lcm(n, 4),
    "trigonometry": lambda n: math.atan2(n, 3) + math.radians(n) + math.log1p(n) + math.copysign(2, 3 - n),
    "isclose": lambda n: int(math.isclose(n / 10, 0.3, abs_tol=0.15)),
    "numpy": lambda n: int(np.ceil(n / 2)) + np.sqrt(n).item(),
    "numpy's reductions": lambda n: int(np.prod([n, 3])),
    "membership": lambda n: int(n in (1, 3)) + 2 * int(n in range(2, 10**9, 3)) + 4 * int(n not in {8}),
    "table": lambda n: [3, 1, 4][n % 3] + {0: 10, 1: 20}[n % 2],
    "sorted": lambda n: sorted([n, 4, 2 * n - 5])[1],
    "isinstance": lambda n: n + 1 if isinstance(n, int) else 0,
}


@pytest.mark.parametrize("number", NUMBERS.values(), ids=NUMBERS)
def test_arithmetic_on_a_size(number):
    assert_matches(lambda x: x * number(x.shape[0]))


@functools.lru_cache
def ramp(n):
    return torch.arange(n)[:, None]


USES = {
    "len": lambda x: x.reshape(len(x), 2, 2) / len(x),
    "tensor of sizes": lambda x: torch.tensor(x.shape) + torch.tensor([[x.size(0), 1]]),
    "legacy constructor": lambda x: torch.FloatTensor([x.shape[0], 2]) + x.new_tensor([len(x)]),
    "numel of a size": lambda x: x.reshape(x.shape.numel()) / x.shape[:1].numel(),
    "scale factor": lambda x: functional.interpolate(x.T[None], scale_factor=16 / x.shape[0]),
    "pool over everything": lambda x: functional.avg_pool1d(x.T, x.shape[0]) + functional.max_pool1d(x.T, x.shape[:1]),
    "item": lambda x: x[: (x[:, 0] > 0).sum().item()] * x.max().item(),
    "tensor as a size": lambda x: torch.ones((x > 0).sum()),
    "mask": lambda x: x[x > 0].reshape(-1, 1).expand(-1, x.shape[0]),
    "nonzero": lambda x: x.new_zeros(len(x.gt(0).nonzero())),
    "topk": lambda x: x.topk(min(3, x.shape[0]), dim=0).values,
    "chunk": lambda x: torch.cat([x, x]).chunk(2)[1],
    "split": lambda x: torch.cat(x.split(3)[::-1]),
    "cache": lambda x: x + ramp(x.shape[0]),
    "returned size": lambda x: (x, x.shape[0] * 2, x.sum().item()),
    "strides": lambda x: x.as_strided((x.shape[0], 2), (x.stride(0), 2)),
    "trace": lambda x: (x @ x.T).trace(),
    "linspace": lambda x: torch.linspace(0, len(x), len(x) + 1),
    "eye": lambda x: torch.eye(len(x)) @ x,
    "layer norm over a dynamic axis": lambda x: functional.layer_norm(x, x.shape),
    "adaptive pool": lambda x: functional.adaptive_avg_pool1d(x.T, (x.shape[0] + 1) // 2),
}


@pytest.mark.parametrize("model", USES.values(), ids=USES)
def test_a_use_of_a_size(model):
    assert_matches(model)


@pytest.mark.parametrize("example_rows", [0, 1, 2])
def test_no_size_is_special(example_rows):
    def model(x):
        y = torch.cat([x, x.new_ones(1, 4)]).T.reshape(-1)
        return y + 1 if x.size(0) == 1 else y, x + x.sum(0, keepdim=True)

    assert_matches(model, matrices([example_rows, 0, 1, 2, 7]))


def test_a_complex_number_is_one_result():
    (result,) = atenforge.export(lambda x: x.sum().item() * 2, torch.ones(2) * 1j)(torch.tensor([1 + 2j, 3j]))
    assert result.item() == 2 + 10j


def test_a_condition_that_the_sizes_decide_costs_no_node():
    def model(x):
        y = torch.cat([x, x])
        assert y.shape[0] % 2 == 0
        return y.relu() if len(y) == 2 * len(x) else y.tanh()

    assert list(op_types(assert_matches(model))) == ["Concat", "Relu"]


def test_outputs_get_the_users_axis_names():
    axes = {"past": {0: "past"}, "new": {0: "seq"}}
    program = atenforge.export(
        lambda past, new: torch.cat([past, new]), (torch.ones(0), torch.ones(1)), dynamic_axes=axes
    )
    assert str(program.model.graph.outputs[0].shape[0]) == "past + seq"


def test_a_size_that_python_must_have_is_checked_or_refused():
    def model(x):
        return x * len(str(x.shape[0] // 4 * 4))

    with pytest.warns(UserWarning, match=r"holds only for sizes .* at sizes_test.py:\d+: return x \* len"):
        program = atenforge.export(model, torch.ones(5), dynamic_axes={"x": [0]})
    torch.testing.assert_close(program(torch.ones(7))[0], model(torch.ones(7)))
    with pytest.raises(CheckFailedError, match="holds only for sizes"):
        program(torch.ones(12))
    with pytest.raises(UnsupportedModelError, match=r"known only at run time\n +at sizes_test.py"):
        atenforge.export(lambda x: x * len(str(x.sum().item())), torch.ones(5))


def test_a_function_without_source_keeps_len_min_and_max_symbolic():
    namespace = {}
    assert_matches(eval("lambda x: x[: min(len(x) // 2, 3)] * max(x.shape)", namespace))
    assert list(namespace) == ["__builtins__"]


def test_a_batch_of_vectors_is_solved_for_at_every_size():
    def draw(count):
        return torch.rand(count, 3, 3) + 3 * torch.eye(3), torch.rand(count, 3)

    torch.manual_seed(0)
    with pytest.warns(UserWarning, match="another rank"):
        program = atenforge.export(lambda a, b: torch.linalg.solve(a, b), draw(2), dynamic_axes={"a": [0], "b": [0]})
    for args in map(draw, (1, 3, 5)):
        torch.testing.assert_close(program(*args)[0], torch.linalg.solve(*args))
