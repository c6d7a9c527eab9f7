"""What a runtime engineer does: tests a device of their own, or takes the cases away as files."""

import json
import subprocess
import sys
import unittest
from pathlib import Path

import onnx
import onnx.backend.test.runner
import onnxruntime.backend
import pytest
import torch
from onnx.backend.test.loader import load_model_tests

from atenforge.cli.main import main
from atenforge.conformance.devices.choice import DeviceChoice
from atenforge.conformance.harness.device_process import DeviceProcess
from atenforge.conformance.results_file import read_results
from atenforge.converters.api import export
from atenforge.converters.output.reproduction import write_reproduction

TOY = """
import onnx.reference
from atenforge.conformance import Device

class Toy(Device):
    description = "Toy 1.0"

    def __init__(self, options):
        if "unplugged" in options:
            raise RuntimeError("no cable")
        super().__init__(options)

    def load(self, model):
        self.model = onnx.load_from_string(model)

    def run(self, inputs):
        feeds = {declared.name: x for declared, x in zip(self.model.graph.input, inputs)}
        outputs = onnx.reference.ReferenceEvaluator(self.model).run(None, feeds)
        return [-x if "negates" in self.options else x for x in outputs]

    def fallbacks(self):
        return {node.op_type for node in self.model.graph.node} & {self.options.get("lacks")}
"""


@pytest.fixture(autouse=True)
def with_toy_installed(tmp_path, monkeypatch):
    (info := tmp_path / "site" / "toy-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[atenforge.devices]\ntoy = toy:Toy\nbroken = toy:onnx\n")
    (info.parent / "toy.py").write_text(TOY)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("option", "status", "outcomes"),
    [
        ("a=b=c", 0, {("sin", "passed"), ("cos", "passed")}),
        ("lacks=Cos", 0, {("sin", "passed"), ("cos", "fallback")}),
        ("negates=1", 1, {("sin", "failed"), ("cos", "failed")}),
    ],
)
def test_a_device_is_found_by_its_entry_point(option, status, outcomes):
    command = ["conform", "--device=toy", f"--device-option={option}", "--only=^(sin|cos)-bfloat16$", "--mode=static"]
    assert main(command) == status
    rows = read_results([Path("results.jsonl")])
    assert {(row.op, row.outcome) for row in rows if row.sample == 0} == outcomes
    assert {(row.device, row.device_version) for row in rows} == {("toy", "Toy 1.0")}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--device=toi"], "unknown device 'toi': choose from cpu, "),
        (["--device=broken"], "no subclass of atenforge.conformance.Device"),
        (["--device=toy", "--device-option=unplugged=1"], "the device toy is not available: no cable"),
        (["--device=toy", "--device-option=lacks=Relu"], "hands even a Relu to another provider"),
        (["--device=toy", "--device-option=fast"], "'fast' is not of the form KEY=VALUE"),
        (["--device=toy", "--runtime=toy"], "unknown runtime 'toy'"),
        (["--provider-library=toy.so"], "name its provider in full"),
    ],
)
def test_a_device_that_cannot_start_says_why(capsys, arguments, words):
    assert main(["conform", *arguments]) == 1
    assert words in capsys.readouterr().err
    assert not Path("results.jsonl").exists()


@pytest.mark.parametrize(
    ("choice", "status"), [(("toy", {"negates": "1"}), 1), (("toy",), 0), (("reference",), 0), (("cpu",), 0)]
)
def test_a_reproduction_runs_on_the_device(choice, status, monkeypatch):
    x = torch.tensor([1.0, 2.0])
    model = export(torch.sin, (x,)).model_proto.SerializeToString()
    process = DeviceProcess(DeviceChoice(*choice))
    script = write_reproduction(Path("case"), model, [x], [x.sin()], process.recipe(model))
    process.close()
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (result.returncode, "DIFFERS" in result.stdout) == (status, bool(status)), result.stderr


def run_backend_tests(folder, monkeypatch):
    """ONNX's runner has no argument for a folder, so ours takes the place of one kind of its own."""
    ours = load_model_tests(str(folder.parent), folder.name)
    monkeypatch.setattr(onnx.backend.test.runner, "load_model_tests", lambda kind: ours if kind == "simple" else [])
    result = unittest.TestResult()
    onnx.backend.test.BackendTest(onnxruntime.backend, __name__).exclude("_cuda$").test_suite.run(result)
    assert not result.errors
    return result.testsRun - len(result.skipped), len(result.failures)


def test_onnx_s_backend_test_runner_consumes_the_test_data(capsys, monkeypatch):
    only = r"^((softmax|topk|randn_like|nn\.functional\.avg_pool1d)-float32|mul-(int64|complex64))$"
    assert main(["test-data", "cases", "--only", only, "--mode=static", "--mode=dynamic", "--mode=backward"]) == 0
    folders = sorted(Path("cases").iterdir())
    printed = capsys.readouterr().out
    assert f"Wrote {len(folders)} tests to cases." in printed
    assert "random, or with more than one right answer" in printed
    assert run_backend_tests(Path("cases").absolute(), monkeypatch) == (len(folders), 0)
    assert any((folder / "test_data_set_2").is_dir() for folder in folders)

    static = next(folder for folder in folders if folder.name.startswith("test_softmax_float32_static"))
    assert json.loads((static / "data.json").read_text()) == {"rtol": 1.3e-6, "atol": 1e-5}
    stored = static / "test_data_set_0" / "output_0.pb"
    onnx.save_tensor(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(onnx.load_tensor(stored)) + 1), stored)
    assert run_backend_tests(Path("cases").absolute(), monkeypatch) == (len(folders), 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["site"], "it is not empty"),
        (["cases", "--only=^randn-float32$"], "no sample could be written"),
        (["cases", "--runtime=toy"], "unknown runtime 'toy'"),
        (["missing/cases"], "No such file or directory"),
    ],
)
def test_test_data_that_cannot_be_written_leaves_nothing(capsys, arguments, words):
    before = sorted(Path().rglob("*"))
    assert main(["test-data", *arguments]) == 1
    assert words in capsys.readouterr().err
    assert sorted(Path().rglob("*")) == before
