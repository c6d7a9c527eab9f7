import subprocess
import sys

import onnx
import pytest
import torch

from atenforge.cli.main import main
from atenforge.examples import classifier


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_factory_exports_and_verifies(capsys):
    assert main(["export", f"{classifier.__file__}:build", "-o", "out.onnx", "--verify"]) == 0
    assert "it matches PyTorch" in capsys.readouterr().out
    onnx.checker.check_model("out.onnx", full_check=True)


def test_a_saved_program_exports():
    torch.export.save(torch.export.export(*classifier.build()), "model.pt2")
    assert main(["export", "model.pt2", "-o", "out.onnx", "--verify", "--output-names", "scores"]) == 0
    assert onnx.load("out.onnx").graph.output[0].name == "scores"


def test_shapes_are_written_as_for_trtexec():
    shapes = ["--min-shapes=images:1x3x16x16", "--opt-shapes=images:2x3x16x32", "--max-shapes=images:4x3x16x64"]
    command = ["export", "atenforge.examples.classifier:Classifier", "--inputs", "1x3x16x16", "-o", "out.onnx"]
    assert main([*command, *shapes, "--verify"]) == 0
    dims = onnx.load("out.onnx").graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in dims] == ["images_dim0", 3, 16, "images_dim3"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.pt2"], "no such file"),
        (["corrupt.pt2"], "corrupt.pt2"),
        (["no_such_module:build"], "can't import no_such_module"),
        (["atenforge.examples.classifier:nothing"], "has no function nothing"),
        (["atenforge.examples.classifier:Classifier"], "missing a required argument: 'images'"),
        (["atenforge.examples.classifier:build", "--inputs", "1x5x8x8"], "example inputs"),
        (["atenforge.examples.classifier:build", "--min-shapes", "images:1x3x32x32"], "give all of"),
        (["atenforge.examples.classifier:build", "-o", "nowhere/out.onnx"], "no directory nowhere"),
        (["out.onnx"], "is the model itself"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(tmp_path, capfd, arguments, words):
    (tmp_path / "corrupt.pt2").write_bytes(b"PK\x03\x04\xff\xfe nothing more")
    (tmp_path / "out.onnx").write_bytes(b"precious")
    assert main(["export", "-o", "out.onnx", *arguments]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert words in line
    assert (tmp_path / "out.onnx").read_bytes() == b"precious"


def test_help_needs_no_torch():
    script = "import sys; sys.modules['torch'] = None; from atenforge.cli.main import main; main(['export', '--help'])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, "--verify" in result.stdout) == (0, True), result.stderr
