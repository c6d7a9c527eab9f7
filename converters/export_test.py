import json
import os
import subprocess
import sys
import threading

import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim

import atenforge
from atenforge import ExportError, Profile
from atenforge.converters.errors import VerificationError
from atenforge.converters.output import saving
from atenforge.ops import lowers
from atenforge.ops.runtimes.choice import parse_target

library = torch.library.Library("export_test", "DEF")
for name in ("first", "second", "wrong"):
    library.define(f"{name}(Tensor x) -> Tensor")
    library.impl(name, torch.neg, "CompositeExplicitAutograd")
lowers("export_test::wrong")(lambda g, x: x)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.block = nn.Sequential(nn.Linear(32, 32), nn.ReLU())

    def forward(self, x):
        return self.block(x) + 1


X = torch.linspace(-1, 1, 96).reshape(3, 32)


def dims(value):
    return [size if isinstance(size, int) else size.value for size in value.shape]


@pytest.mark.parametrize("opset", parse_target().opsets)
def test_the_file_is_valid_at_every_opset(tmp_path, opset):
    atenforge.export(Net(), (X,), tmp_path / "net.onnx", opset_version=opset, verify=True)
    onnx.checker.check_model(tmp_path / "net.onnx", full_check=True)
    assert onnx.load(tmp_path / "net.onnx").opset_import[0].version == opset


def test_any_callable_exports():
    torch.testing.assert_close(atenforge.export(torch.relu, X)(X)[0], X.relu())


def test_nodes_name_their_origin():
    relu = next(node for node in atenforge.export(Net(), X).model.graph if node.op_type == "Relu")
    assert relu.metadata_props["atenforge.op"] == "aten.relu.default"
    assert relu.metadata_props["atenforge.module"] == "block.1"
    assert relu.metadata_props["atenforge.source"].startswith("export_test.py:")
    assert relu.metadata_props["atenforge.source"].endswith("return self.block(x) + 1")


def test_inputs_and_outputs_are_the_flattened_tensors():
    def model(pair, unused, count, *, extra):
        return {"sum": pair[0] + pair[1] * count, "none": None, "more": [extra["a"], pair[0].shape[0]]}

    args, kwargs = ((X, X), X, 2), {"extra": {"a": X[0]}}
    program = atenforge.export(model, args, kwargs=kwargs, verify=True)
    assert (len(program.model.graph.inputs), len(program.model.graph.outputs)) == (4, 3)
    # The example passed one tensor twice, but they are two inputs.
    torch.testing.assert_close(program((X, -X), X, 2, **kwargs), (-X, X[0], torch.tensor(3)))


def test_names_may_collide_with_inner_ones():
    program = atenforge.export(Net(), X, input_names=["block.0.weight"], output_names=["Relu_1"], verify=True)
    onnx.checker.check_model(program.model_proto, full_check=True)
    assert [value.name for value in (*program.model.graph.inputs, *program.model.graph.outputs)] == [
        "block.0.weight",
        "Relu_1",
    ]


@pytest.mark.parametrize(
    "request_",
    [
        {"dynamic_shapes": ({0: Dim("batch")},)},
        {"dynamic_shapes": {"x": {0: "batch"}}},
        {"dynamic_axes": {"x": {0: "batch"}}},
        {"dynamic_axes": {"rows": {-2: "batch"}, "y": [0]}, "input_names": ["rows"], "output_names": ["y"]},
    ],
)
def test_dynamic_dims_keep_their_names(request_):
    program = atenforge.export(Net(), (X,), **request_)
    assert dims(program.model.graph.inputs[0]) == dims(program.model.graph.outputs[0]) == ["batch", 32]
    torch.testing.assert_close(program(X[:1])[0], Net()(X[:1]))


@pytest.mark.parametrize("request_", [{"dynamic_axes": {"x": [0]}}, {"dynamic_shapes": ({0: "batch"},)}])
def test_an_example_of_one_may_stand_for_a_dynamic_axis(request_):
    torch.testing.assert_close(atenforge.export(Net(), (X[:1],), **request_)(X)[0], Net()(X))


def test_sizes_are_not_baked_in_below_torch_s_range():
    program = atenforge.export(lambda x: x[:2].mean(0), (X,), dynamic_axes={"x": [0]})
    torch.testing.assert_close(program(X[:1])[0], X[0])


def test_a_profile_is_stored_and_verified():
    profile = Profile(min=[(1, 32)], opt=[(4, 32)], max=[(9, 32)])
    model = atenforge.export(Net(), X, profile=profile, verify=True).model
    assert dims(model.graph.inputs[0]) == ["x_dim0", 32]
    assert json.loads(model.metadata_props["atenforge.profile"]) == {
        "version": 1,
        "inputs": {"x": {"min": [1, 32], "opt": [4, 32], "max": [9, 32]}},
    }


def test_verifying_finds_a_fault_at_the_end_of_a_profile_s_range():
    def model(x):
        return x + (1 if torch.compiler.is_exporting() else x.shape[0] > 1)

    profile = Profile(min=[(1, 32)], opt=[(4, 32)], max=[(9, 32)])
    with pytest.raises(ExportError, match="min shapes"):
        atenforge.export(model, X, profile=profile, verify=True)


def test_an_axis_that_cannot_vary_is_named_with_the_call_that_fixes_it():
    with pytest.raises(ExportError, match=r"dim 1 of x can't vary: it must be 32\n +at export_test.py.*\n +in block.0"):
        atenforge.export(Net(), X, dynamic_axes={"x": [1]})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"args": (X, X)}, "don't fit Net.forward"),
        ({"args": (X.T,)}, "can't run the model on the example inputs"),
        ({"opset_version": 10}, "choose 11 to 28"),
        ({"opset_version": 22, "runtime": "onnxruntime==1.20"}, "can't load opset 22: choose 11 to 21"),
        ({"runtime": "tvm"}, "unknown runtime"),
        ({"input_names": ["a", "b"]}, "2 input names"),
        ({"output_names": ["a", "b"]}, "2 output names"),
        ({"input_names": ["a"], "output_names": ["a"]}, "repeated: a"),
        ({"input_names": "images"}, "lists of non-empty strings"),
        ({"dynamic_axes": {"y": [0]}}, "the inputs are x"),
        ({"profile": Profile(min=[(4, 32)], opt=[(3, 32)], max=[(9, 32)])}, "axis 0 of x"),
        ({"profile": Profile(min=[(1,)], opt=[(3, 32)], max=[(9, 32)])}, "has 2 axes"),
        ({"model": "missing.pt2"}, "no such file"),
        ({"model": 3}, "can't export"),
    ],
)
def test_bad_input_is_named_in_one_line_and_loses_nothing(tmp_path, options, words):
    path = tmp_path / "net.onnx"
    path.write_bytes(b"precious")
    with pytest.raises(ExportError, match=words) as raised:
        atenforge.export(**{"model": Net(), "args": (X,), "f": path} | options)
    assert "\n" not in str(raised.value)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["net.onnx"], b"precious")


def test_one_error_lists_every_unsupported_op_with_its_line():
    class Model(nn.Module):
        def forward(self, x):
            y = torch.ops.export_test.first(x)
            z = torch.ops.export_test.second(y.relu())
            return torch.ops.export_test.first(z)

    with pytest.raises(ExportError) as raised:
        atenforge.export(Model(), X)
    lines = [line.strip() for line in str(raised.value).splitlines()]
    assert lines[0] == "3 calls can't be converted to ONNX:"
    assert [lines[1], lines[4]] == [
        "export_test.first.default: no lowering (2 calls)",
        "export_test.second.default: no lowering",
    ]
    assert lines[2].endswith("y = torch.ops.export_test.first(x)")
    assert lines[5].startswith("at export_test.py:")


def test_a_failed_verification_writes_nothing(tmp_path):
    with pytest.raises(VerificationError, match="output differs from PyTorch's: 96 of 96 elements"):
        atenforge.export(lambda x: torch.ops.export_test.wrong(x), X, tmp_path / "net.onnx", verify=True)
    assert os.listdir(tmp_path) == []


def test_a_failed_write_leaves_both_files(tmp_path, monkeypatch):
    path = tmp_path / "net.onnx"
    for file in (path, tmp_path / "net.onnx.data"):
        file.write_bytes(b"precious")
    replace = os.replace

    def full_disk(source, destination):
        if destination == path:
            raise OSError(28, "No space left on device")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(ExportError, match="No space left"):
        atenforge.export(Net(), X, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"precious"] * 2


def test_weights_go_to_external_data_when_asked_or_too_large(tmp_path, monkeypatch):
    atenforge.export(Net(), X, tmp_path / "asked.onnx")
    atenforge.export(Net(), X, tmp_path / "embedded.onnx", external_data=False)
    monkeypatch.setattr(saving, "EMBEDDING_LIMIT", 2000)
    atenforge.export(Net(), X, tmp_path / "large.onnx", external_data=False, verify=True)
    assert sorted(path.name for path in tmp_path.glob("*.data")) == ["asked.onnx.data", "large.onnx.data"]
    weights = {tensor.name: tensor for tensor in onnx.load(tmp_path / "large.onnx").graph.initializer}
    assert (onnx.numpy_helper.to_array(weights["block.0.weight"]) == Net().block[0].weight.detach().numpy()).all()


def test_a_saved_program_exports_with_its_own_examples(tmp_path):
    torch.export.save(torch.export.export(Net(), (X,), dynamic_shapes=({0: Dim("n")},)), tmp_path / "net.pt2")
    torch.testing.assert_close(atenforge.export(tmp_path / "net.pt2", verify=True)(X[:2])[0], Net()(X[:2]))
    with pytest.raises(ExportError, match="don't fit"):
        atenforge.export(tmp_path / "net.pt2", (X.T,))
    (tmp_path / "cut.pt2").write_bytes((tmp_path / "net.pt2").read_bytes()[:500])
    with pytest.raises(ExportError, match="cut short"):
        atenforge.export(tmp_path / "cut.pt2")


def test_exports_are_reproducible_in_any_thread():
    models, results = [Net() for _ in range(3)], []

    def work(model):
        results.append(atenforge.export(model, X, dynamic_axes={"x": [0]}).model_proto.SerializeToString())

    threads = [threading.Thread(target=work, args=(model,)) for model in models[1:]]
    work(models[0])
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [results[0]] * 3


def test_exporting_loads_neither_test_code_nor_the_peer():
    script = "import sys, torch, atenforge; atenforge.export(torch.nn.ReLU(), torch.ones(1)); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    unwanted = (
        "atenforge.conformance",
        "onnxscript",
        "torch.testing._internal.common_methods_invocations",
        "torch.testing._internal.opinfo",
    )
    assert "atenforge.ops.shape.views" in modules
    assert not [name for name in modules if name.startswith(unwanted)]
