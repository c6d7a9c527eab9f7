import inspect
import io
import os
import pstats
import warnings
from pathlib import Path

import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from atenforge import ExportError, check, export, verify

X = torch.linspace(-1, 1, 2 * 3 * 8 * 8).reshape(2, 3, 8, 8)
EVAL, TRAINING, PRESERVE = (getattr(torch.onnx.TrainingMode, name) for name in ("EVAL", "TRAINING", "PRESERVE"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def convnet():
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(2), nn.Dropout(), nn.Linear(36, 4)
    return nn.Sequential(*layers).eval()


def run(file, *inputs, **named):
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    feeds = dict(zip((x.name for x in session.get_inputs()), inputs, strict=False)) | named
    return torch.from_numpy(session.run(None, {name: x.detach().numpy() for name, x in feeds.items()})[0])


def test_each_keyword_of_the_installed_exporter_is_taken_at_its_default():
    keywords = [p for p in inspect.signature(torch.onnx.export).parameters.values() if p.kind == p.KEYWORD_ONLY]
    assert len(keywords) > 10
    model = convnet()
    export(model, (X,), "m.onnx", **{p.name: p.default for p in keywords})
    torch.testing.assert_close(run("m.onnx", X), model(X))


def test_the_legacy_order_of_arguments():
    model, axes = convnet(), {"image": {0: "batch"}}
    export(model, X, "m.onnx", True, False, EVAL, ["image"], ["scores"], None, 11, True, axes)
    proto = onnx.load("m.onnx")
    assert (proto.graph.output[0].name, proto.opset_import[0].version, proto.ir_version) == ("scores", 11, 6)
    torch.testing.assert_close(run("m.onnx", image=X[:1]), model(X[:1]))
    with pytest.raises(TypeError, match=r"multiple values.*verbose"):
        export(model, X, "m.onnx", True, False, verbose=True)


@pytest.mark.parametrize(
    "option",
    [
        {"export_modules_as_functions": True},
        {"dump_exported_program": True},
        {"operator_export_type": torch.onnx.OperatorExportTypes.ONNX_ATEN},
        {"training": "eval"},
        {"custom_translation_table": {"relu": print}},
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(option):
    with pytest.raises(ExportError, match=next(iter(option))):
        export(convnet(), (X,), "m.onnx", **option)
    assert not os.listdir()


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match=r"export\(\).*opset_verison"):
        export(convnet(), (X,), opset_verison=17)


def test_check_and_verify_take_the_same_options():
    assert check(convnet().train(), (X,), training=EVAL, do_constant_folding=False).ok
    assert verify(convnet().train(), (X,), training=EVAL, export_params=False).ok


def test_an_open_file_gets_the_whole_model_or_nothing():
    model, buffer = convnet(), io.BytesIO()
    with pytest.raises(ExportError):
        export(model, (X[:, :2],), buffer)
    assert not buffer.getvalue()
    export(model, (X,), buffer)
    torch.testing.assert_close(run(buffer.getvalue(), X), model(X))
    with pytest.raises(ExportError, match="'wb'"):
        export(model, (X,), io.StringIO())


@pytest.mark.parametrize(
    ("options", "files"),
    [({}, 2), ({"dynamo": False}, 1), ({"dynamo": False, "use_external_data_format": True}, 2)],
)
def test_the_legacy_exporter_writes_one_file(options, files):
    export(convnet(), (X,), "m.onnx", **options)
    assert len(os.listdir()) == files


class Gated(nn.Module):
    """Small weights, which would be folded, and a buffer that decides a branch."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.layer = nn.Linear(8, 3)
        self.register_buffer("gate", torch.tensor(seed))

    def forward(self, x):
        y = self.layer(x) * self.layer.bias.exp()
        return y if self.gate > 0 else -y


@pytest.mark.parametrize("option", [{"export_params": False}, {"keep_initializers_as_inputs": True}])
def test_weights_as_inputs_can_be_another_models(option):
    model, other = Gated(0), Gated(1)
    export(model, (X,), "m.onnx", verify=True, **option)
    graph = onnx.load("m.onnx").graph
    assert [x.name for x in graph.input] == ["x", *model.state_dict()]
    assert ("layer.weight" in [x.name for x in graph.initializer]) == ("export_params" not in option)
    torch.testing.assert_close(run("m.onnx", X, **other.state_dict()), other(X))


def test_without_constant_folding_weights_keep_their_names_and_layouts():
    model = Gated(1)
    export(model, (X,), "m.onnx", do_constant_folding=False, verify=True)
    stored = {x.name: list(x.dims) for x in onnx.load("m.onnx").graph.initializer}
    assert stored.items() >= {name: list(x.shape) for name, x in model.state_dict().items()}.items()


def test_input_names_past_the_inputs_name_the_weights():
    export(nn.Linear(8, 3), (X,), "m.onnx", input_names=["x", "learned_0", "learned_1"], verify=True)
    assert {x.name for x in onnx.load("m.onnx").graph.initializer} == {"learned_0", "learned_1"}


@pytest.mark.parametrize("copies", [False, True])
def test_tied_weights(copies):
    model = nn.Sequential(nn.Embedding(64, 32), nn.Linear(32, 64, bias=False))
    model[1].weight = model[0].weight
    program = export(model, (torch.tensor([[1, 2]]),), copy_tied_weights=copies, verify=True)
    assert len(program.model.graph.initializers) == 1 + copies


class Scaled(nn.Module):
    def forward(self, x, scale=None, shift=None):
        return x * (1 if scale is None else scale) + (0 if shift is None else shift)


def test_a_trailing_dict_is_keywords_in_the_order_of_the_signature():
    a, b, c = torch.randn(3, 4).clone().unbind()
    export(Scaled(), (a, {"shift": c, "scale": b}), "m.onnx", input_names=["a", "b", "c"])
    torch.testing.assert_close(run("m.onnx", a=a, b=b, c=c), a * b + c)


def test_a_trailing_dict_that_the_model_takes_stays_an_argument():
    def model(x, options=None, scale=2):
        return x * (options["scale"] if options else -scale)

    with pytest.warns(UserWarning, match="as one argument"):
        assert export(model, (X, {"scale": 3}))(X, {"scale": 3})[0].equal(X * 3)
    assert export(model, (X, {"scale": 3}), dynamo=False)(X, scale=3)[0].equal(X * -3)


def test_an_empty_dict_after_a_dict_argument():
    assert export(lambda batch: batch["x"] + 1, ({"x": X}, {}))({"x": X})[0].equal(X + 1)


def test_a_model_left_training_is_named_in_a_warning():
    with pytest.warns(UserWarning, match="batch norm in 1, the dropout in 4") as caught:
        export(convnet().train(), (X,))
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="dropout in self_attn"):
        export(nn.TransformerEncoderLayer(8, 2, 8), (X[0],))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        export(nn.Sequential(nn.Linear(8, 2), nn.Dropout(0.0)), (X,))
        export(convnet(), (X,), training=TRAINING)


@pytest.mark.parametrize("option", [{"training": EVAL}, {"dynamo": False}])
def test_the_mode_is_switched_and_each_modules_own_restored(option):
    model = convnet().train()
    model[1].eval()
    with pytest.raises(ExportError):
        export(model, (X[:, :2],), **option)
    program = export(model, (X,), **option)
    assert [module.training for module in model.modules()] == [True, True, False, True, True, True, True]
    torch.testing.assert_close(program(X)[0], model.eval()(X))


def test_report_and_profile():
    export(convnet(), (X,), report=True, profile=True, artifacts_dir="out")
    assert "| Conv | 1 |" in Path("out/atenforge_export.md").read_text()
    assert pstats.Stats("out/atenforge_export.prof").total_calls
    with pytest.raises(ExportError):
        export(convnet(), (X[:, :2],), report=True, artifacts_dir="out")
    assert "channels" in Path("out/atenforge_export.md").read_text()
