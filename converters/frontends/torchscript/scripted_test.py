"""Scripted and traced code, as TorchScript's compiler and tracer write it."""

from typing import Optional

import pytest
import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional as F

import atenforge
from atenforge import ExportError, Profile
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.errors import UnsupportedModelError

pytestmark = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch can't script or trace")

library = torch.library.Library("scripted_test", "DEF")
for name in ("first", "second"):
    library.define(f"{name}(Tensor x) -> Tensor")
    library.impl(name, lambda x: torch.from_numpy(-x.numpy()), "CPU")


def rand(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_matches(program, model, *inputs, **tolerance):
    with torch.no_grad():
        results = pytree.tree_leaves(model(*(x.clone() for x in inputs)))
    expected = [torch.as_tensor(x) for x in results if x is not None]
    torch.testing.assert_close(list(program(*inputs)), expected, **tolerance)


def early_return(x: Tensor):
    if x.size(0) == 1:
        return x * 2
    if bool(x.sum() > 0):
        return x - 1
    return x.flip(0)


def break_and_continue(x: Tensor):
    total, kept = torch.zeros(3), 0
    for i in range(x.size(0) - 1, -1, -1):
        if bool(x[i, 0] < -0.5):
            continue
        if kept == 3:
            break
        total += x[i]
        kept += 1
    return total, kept


def state_that_starts_as_none(x: Tensor):
    h: Optional[Tensor] = None  # noqa: UP045
    outputs: list[Tensor] = []
    for row in x.unbind(0):
        h = row if h is None else h * 0.5 + row
        outputs += [h]
    return torch.stack(outputs)


def reads_the_last_item(x: Tensor):
    outputs = [x[0] * 2]
    for i in range(x.size(0)):
        y = x[i] + 1
        y.mul_(outputs[-1])
        outputs.append(y)
    return torch.cat(outputs)


def swapping(x: Tensor):
    a, b, c = x[0], x[0] + 1, x[0] * 3
    for _ in range(x.size(0)):
        a, b, c = b, c, a + b
    return a, b, c


def writes_to_what_a_branch_chose(x: Tensor):
    y = x * 2 if x.size(0) > 2 else x + 1
    y[0] = 5.0
    y.view(-1)[-1] += 1
    return y.reshape(-1).neg_(), y


def hands_on_a_growing_list(x: Tensor):
    rows, other = [x[0]], [x[0] * 2, x[0] * 3]
    for i in range(x.size(0)):
        rows.append(x[i] + 1)
        other = rows
    return torch.stack(other)


def updates_a_dict(x: Tensor):
    table = {"sum": x[0], "last": x[0] * 0}
    for i in range(1, x.size(0)):
        table["sum"] = table["sum"] + x[i]
        if i % 2 == 1:
            table["last"] = x[i]
    return table


def indexes_lists_at_run_time(x: Tensor):
    parts, widths = [x, x[:, :1], x[:1]], [3, 1, 2]
    choice = int(x[0].argmax())
    return parts[choice], widths[choice], widths[-1 - choice]


def checks_inside_a_loop(x: Tensor):
    for i in range(x.size(0)):
        assert bool(x[i].abs().max() < 100), "a row is too large"
    return x + 1


def scalars_from_data(x: Tensor):
    first, count = float(x[0, 0]), int((x > 0).sum())
    values: list[float] = x[:, 0].tolist()
    return x * first + count / 2, max(count, 2), round(first), torch.tensor(values), count in [1, 2, 3] or first > 1


def in_no_grad_and_forked(x: Tensor):
    with torch.no_grad():
        future = torch.jit.fork(torch.neg, x)
    return torch.jit.wait(future), isinstance(x.shape, list), f"{x.dim()}d" == "2d"


def assigns_through_masks_and_indices(x: Tensor):
    y = x.t().clone()
    y[y > 1] = 1.0
    y[torch.tensor([0, 2]), -1] = x[0, :2]
    y[1, ::2] *= 2
    return x, y


def writes_to_a_view_taken_before_the_loop(x: Tensor):
    y = x.clone()
    column, seen = y[:, 1], x[:, 1] * 0
    for i in range(x.size(0)):
        y[i] += 1
        seen = seen + column
    return seen, column


FUNCTIONS = [
    assigns_through_masks_and_indices,
    break_and_continue,
    checks_inside_a_loop,
    early_return,
    hands_on_a_growing_list,
    in_no_grad_and_forked,
    indexes_lists_at_run_time,
    reads_the_last_item,
    scalars_from_data,
    state_that_starts_as_none,
    swapping,
    updates_a_dict,
    writes_to_a_view_taken_before_the_loop,
    writes_to_what_a_branch_chose,
]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions(function, dynamic):
    script = torch.jit.script(function)
    program = atenforge.export(script, rand(4, 3), dynamic_shapes=({0: Dim.AUTO},) if dynamic else None)
    for rows in (1, 2, 7) if dynamic else (4,):
        for seed in range(4):
            assert_matches(program, script, rand(rows, 3, seed=seed))


@pytest.mark.parametrize("function", [break_and_continue, early_return, state_that_starts_as_none, updates_a_dict])
def test_printed_graphs_are_read_back(function):
    script = torch.jit.script(function)
    program = atenforge.export(atenforge.parse_ir(str(script.graph)), rand(4, 3), dynamic_axes={"x": [0]})
    assert_matches(program, script, rand(6, 3))


def test_a_check_in_a_loop_fails_the_run():
    program = atenforge.export(torch.jit.script(checks_inside_a_loop), rand(4, 3), dynamic_axes={"x": [0]})
    with pytest.raises(Exception, match="a row is too large"):
        program(rand(5, 3).index_fill(0, torch.tensor(3), 1000))


def writes_to_one_of_two(x: Tensor):
    z = x + 1
    y = x if x.size(0) > 2 else z
    y += 1
    return z


def writes_to_an_appended_item(x: Tensor):
    h, outputs = x[0] * 1, [x[0]]
    for i in range(x.size(0)):
        h += x[i]
        outputs.append(h)
    return torch.stack(outputs)


def writes_next_pass_to_an_appended_item(x: Tensor):
    h, outputs = x[0] * 1, [x[0]]
    for i in range(x.size(0)):
        h += x[i]
        h = h * 2
        outputs.append(h)
    return torch.stack(outputs)


def writes_to_a_twin(x: Tensor):
    a, b = x + 1, x + 2
    for _ in range(x.size(0)):
        a += 1
        a = a * b
        b = a
    return b


def appends_to_one_of_two(x: Tensor):
    a, b = [x], [x + 1]
    chosen = a if x.size(0) > 2 else b
    chosen.append(x)
    return torch.cat(a)


def changes_rank(x: Tensor):
    return x[0] if x.size(0) > 2 else x


def returns_rows(x: Tensor):
    return x.unbind(0)


def writes_after_losing_the_strides(x: Tensor):
    y = x.t() * 2 if x.size(0) > 2 else x.t() * 3
    y.reshape(-1).add_(1)
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (writes_to_one_of_two, "under another name"),
        (writes_to_an_appended_item, "under another name"),
        (writes_next_pass_to_an_appended_item, "under another name"),
        (writes_to_a_twin, "under another name"),
        (appends_to_one_of_two, "under another name"),
        (changes_rank, "one dtype and rank"),
        (returns_rows, "whose length only the run can tell"),
        (writes_after_losing_the_strides, "can't tell whether"),
    ],
)
def test_what_only_the_run_could_decide_is_refused(function, message):
    script = torch.jit.script(function)
    assert_matches(atenforge.export(script, rand(4, 3)), script, rand(4, 3))
    with pytest.raises(ExportError, match=message):
        atenforge.export(script, rand(4, 3), dynamic_axes={"x": [0]})


def test_every_unsupported_call_is_listed_with_its_line():
    def function(x: Tensor):
        y = torch.ops.scripted_test.first(x) + 1
        for _ in range(x.size(0)):
            y = torch.ops.scripted_test.second(y)
        return y

    with pytest.raises(UnsupportedModelError) as raised:
        atenforge.export(torch.jit.script(function), rand(2))
    first, second = raised.value.problems
    assert (first.op, second.op) == ("scripted_test.first.default", "scripted_test.second.default")
    assert first.source == f"scripted_test.py:{function.__code__.co_firstlineno + 1}: " + (
        "y = torch.ops.scripted_test.first(x) + 1"
    )
    assert second.source.endswith("y = torch.ops.scripted_test.second(y)")


def test_a_model_that_raises_says_why():
    with pytest.raises(ExportError, match=r"ValueError: expected 4D input \(got 2D input\)\n  at batchnorm.py:\d+"):
        atenforge.export(torch.jit.script(nn.BatchNorm2d(3).eval()), rand(2, 3))


def test_arguments_are_bound_as_torchscript_binds_them():
    def function(pair: tuple[Tensor, Tensor], scale: float, extra: dict[str, Tensor], shift: int = 3):
        return pair[0] * scale - pair[1] + extra["a"] + shift, None

    script, x = torch.jit.script(function), rand(2, 3)
    shapes = (({0: "n"}, {0: Dim("n")}), None, {"a": None})
    program = atenforge.export(script, ((x, x), 2), kwargs={"extra": {"a": x[0]}}, dynamic_shapes=shapes, verify=True)
    assert [value.name for value in program.model.graph.inputs] == ["pair_0", "pair_1", "extra_a"]
    y = rand(5, 3)
    torch.testing.assert_close(program((y, -y), 2, extra={"a": x[1]}), (3 * y + x[1] + 3,))
    with pytest.raises(ExportError, match="extra is missing"):
        atenforge.export(script, ((x, x), 2))
    with pytest.raises(ExportError, match="scale is a Tensor"):
        atenforge.export(script, ((x, x), x), kwargs={"extra": {"a": x}})
    with pytest.raises(ExportError, match="one entry for each input"):
        atenforge.export(script, ((x, x), 2), kwargs={"extra": {"a": x}}, dynamic_shapes=({0: "n"},))


def test_an_automatic_dim_is_fixed_only_if_it_must_be():
    def function(x: Tensor):
        return F.avg_pool1d(x, [x.size(2)])

    script, x = torch.jit.script(function), rand(2, 3, 4)
    program = atenforge.export(script, x, dynamic_shapes=({0: Dim.AUTO, 2: Dim.AUTO},))
    assert [isinstance(size, int) for size in program.model.graph.inputs[0].shape] == [False, True, True]
    with pytest.raises(ExportError, match="needs a fixed value for dim 2 of x"):
        atenforge.export(script, x, dynamic_shapes=({2: Dim.DYNAMIC},))


class Stateful(nn.Module):
    def __init__(self, kind: str):
        super().__init__()
        self.kind, self.calls, self.previous = kind, 0, torch.zeros(3)
        self.history: list[int] = [0]
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x: Tensor):
        if self.kind == "total":
            self.total += x
            return self.total * 1
        if self.kind == "calls":
            self.calls += 1
            return x * self.calls
        if self.kind == "previous":
            y = x - self.previous
            self.previous = x
            return y
        if self.kind == "history":
            self.history.append(1)
            return x * len(self.history)
        self.total += x
        self.calls += 1
        self.previous = x * 2
        return self.previous + 1


@pytest.mark.parametrize("kind", ["total", "calls", "previous", "history"])
def test_state_that_is_updated_and_read_is_refused(kind):
    with pytest.raises(ExportError, match=f"depend on {kind}, which it also updates"):
        atenforge.export(torch.jit.script(Stateful(kind)), rand(3))


def test_state_that_no_result_depends_on_is_left_alone():
    script = torch.jit.script(Stateful("unread"))
    program = atenforge.export(script, rand(3))
    assert (script.calls, script.total.tolist()) == (0, [0, 0, 0])
    assert_matches(program, script, rand(3, seed=1))


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x: Tensor):
        return self.attention(x, x, x)


class Recurring(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor):
        return self.layer(x)


MODULES = {
    "norms": (lambda: nn.Sequential(nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.InstanceNorm2d(4)), (4, 5, 5)),
    "training-batch-norm": (lambda: nn.BatchNorm1d(4), (4, 5)),
    "convolutions": (
        lambda: nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"), nn.ConvTranspose2d(4, 2, 2)),
        (4, 5, 5),
    ),
    "resampling": (
        lambda: nn.Sequential(nn.Upsample(scale_factor=2.0), nn.MaxPool2d(3), nn.AdaptiveAvgPool2d(2), nn.Flatten()),
        (4, 6, 6),
    ),
    "perceptron": (lambda: nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.ReLU(True), nn.LayerNorm(8)), (8,)),
    "attention": (Attending, (5, 8)),
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (5, 8)),
    "lstm": (lambda: Recurring(nn.LSTM(8, 4, 2, batch_first=True)), (5, 8)),
    "gru": (lambda: Recurring(nn.GRU(8, 4, bidirectional=True)), (5, 8)),
}


@pytest.mark.parametrize("how", ["script", "trace", "freeze"])
@pytest.mark.parametrize("name", MODULES)
def test_modules(name, how):
    torch.manual_seed(0)
    make, shape = MODULES[name]
    module, x = make().train(name.startswith("training") and how != "freeze"), rand(2, *shape)
    script = torch.jit.trace(module, x, check_trace=False) if how == "trace" else torch.jit.script(module)
    script = torch.jit.freeze(script) if how == "freeze" else script
    program = atenforge.export(script, x, dynamic_shapes=({0: "batch"},))
    assert_matches(program, module, rand(3, *shape), rtol=1e-4, atol=1e-5)


def test_nodes_name_their_origin():
    module = nn.Sequential(nn.Identity(), nn.Sequential(Recurring(nn.ReLU())))
    for script in (torch.jit.script(module), torch.jit.trace(module, rand(3))):
        (node,) = atenforge.export(script, rand(3)).model.graph
        assert node.metadata_props["atenforge.op"] == "aten.relu.default"
        assert node.metadata_props["atenforge.module"] == "1.0.layer"
    assert (
        node.metadata_props["atenforge.source"] == f"scripted_test.py:{Recurring.forward.__code__.co_firstlineno + 1}"
    )


def test_a_traced_function_keeps_its_sizes_symbolic():
    def function(x):
        rows = x.size(0)
        y = x.reshape(rows * 2, x.size(1) // 2) * 0.5
        y[rows - 1 :] += torch.arange(x.size(1) // 2)
        return y / rows, x.long() * 0.5

    program = atenforge.export(torch.jit.trace(function, rand(3, 4)), rand(3, 4), dynamic_axes={"x": [0]})
    assert_matches(program, function, rand(5, 4))


def test_hooks_outside_the_graph_are_refused():
    def hook(module, inputs: tuple[Tensor], output: Tensor):
        return output + 1

    module = nn.ReLU()
    module.register_forward_hook(hook)
    with pytest.raises(ExportError, match="forward hooks"):
        atenforge.export(torch.jit.script(module), rand(3))
    assert_matches(atenforge.export(torch.jit.script(nn.Sequential(module)), rand(3)), module, rand(3))


@pytest.mark.parametrize("how", ["script", "trace"])
def test_resnet_archives_match_at_other_batch_sizes(tmp_path, how):
    torchvision = pytest.importorskip("torchvision")
    torch.manual_seed(0)
    model, x = torchvision.models.resnet18(num_classes=10).eval(), rand(2, 3, 32, 32)
    (torch.jit.script(model) if how == "script" else torch.jit.trace(model, x, check_trace=False)).save(tmp_path / "a")
    profile = Profile(min=[(1, 3, 32, 32)], opt=[x.shape], max=[(3, 3, 32, 32)])
    program = atenforge.export(tmp_path / "a", x, profile=profile, verify=True)
    assert_matches(program, model, rand(3, 3, 32, 32, seed=1), rtol=1e-4, atol=1e-5)
    assert not {"If", "Loop", "Shape"} & {node.op_type for node in program.model.graph}
