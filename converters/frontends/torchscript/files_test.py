import pickle
import zipfile

import pytest
import torch

import atenforge
from atenforge import ExportError

CODE = """class Scaling(Module):
  __parameters__ = []
  __buffers__ = []
  training : bool
  scale : float
  def forward(self: __torch__.Scaling, x: Tensor) -> Tensor:
    return torch.mul(torch.relu(x), self.scale)
"""
# A pickle of an instance of that class, with training=False and scale=2.5.
DATA = b"\x80\x02c__torch__\nScaling\n)\x81}(X\x08\0\0\0training\x89X\x05\0\0\0scaleG@\x04\0\0\0\0\0\0ub."
X = torch.tensor([-2.0, 4.0])


def write_archive(path, code=CODE, data=DATA):
    """By hand, as torch 2.16 has no torch.jit.save. No Python class stands behind it."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", data)
        archive.writestr("model/code/__torch__.py", code)
        archive.writestr("model/constants.pkl", b"\x80\x02).")
        archive.writestr("model/version", "3\n")
    return path


@pytest.mark.parametrize("name", ["model.pt", "model.pt2", "model"])
def test_an_archive_converts_without_its_source(tmp_path, name):
    program = atenforge.export(str(write_archive(tmp_path / name)), X, verify=True)
    assert program(X)[0].tolist() == [0, 10]


def test_enums_and_scripted_classes_need_no_python_class(tmp_path):
    code = """class Mode(Enum):
  PLAIN = 1
  TRIPLED = 3
class Box:
  shift : float
class Scaling(Module):
  __parameters__ = []
  __buffers__ = []
  mode : __torch__.Mode
  box : __torch__.Box
  def forward(self: __torch__.Scaling, x: Tensor) -> Tensor:
    if torch.eq(self.mode, __torch__.Mode.TRIPLED):
      y = torch.mul(x, self.mode.value)
    else:
      y = x
    return torch.add(y, self.box.shift)
"""
    data = (
        b"\x80\x02c__torch__\nScaling\n)\x81}(X\x04\0\0\0modec__torch__\nMode\nK\x03R"
        b"X\x03\0\0\0boxc__torch__\nBox\n)\x81}(X\x05\0\0\0shiftG@\x04\0\0\0\0\0\0ubub."
    )
    program = atenforge.export(write_archive(tmp_path / "model.pt", code, data), X, verify=True)
    assert program(X)[0].tolist() == [-3.5, 14.5]


def test_an_archive_needs_example_inputs(tmp_path):
    with pytest.raises(ExportError, match=r"don't fit forward\(x: Tensor\): x is missing"):
        atenforge.export(write_archive(tmp_path / "model.pt"))


def zip_of_notes(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.mkdir(), "can't read"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(bytes(range(256))), "is not a TorchScript archive"),
        (lambda path: path.write_bytes(write_archive(path).read_bytes()[:300]), "cut short"),
        (
            lambda path: path.write_bytes(write_archive(path).read_bytes().replace(b"__buffers__", b"(" * 11)),
            "is damaged",
        ),
        (lambda path: write_archive(path, CODE.replace("__buffers__", "(")), "can't load"),
        (lambda path: torch.save({"weight": X}, path), "written by torch.save"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "is a pickle"),
        (zip_of_notes, "is a zip file, but neither"),
        (
            lambda path: write_archive(path, CODE.replace("torch.relu", "ops.elsewhere.op")),
            "calls elsewhere::op; first import the package",
        ),
        (lambda path: path.write_text("graph(%x : Tensor):\n  return (%y)"), r"malformed IR: .*\n  at line 2"),
    ],
)
def test_a_file_that_is_no_model_is_named_as_such(tmp_path, write, message):
    write(tmp_path / "model.pt")
    with pytest.raises(ExportError, match=message) as raised:
        atenforge.export(tmp_path / "model.pt", X)
    assert "model.pt" in str(raised.value)
