"""What is assumed of torch's TorchScript machinery. A new torch that changes any of it fails here, by name."""

import zipfile

import pytest
import torch

from atenforge.converters.engine.torch_internals import find_overload
from atenforge.converters.frontends.torchscript import handlers, internals, source  # noqa: F401

TEXT = """graph(%x : Tensor, %sizes : int[]?):
  %one : int = prim::Constant[value=1]()
  %device : Device = prim::Constant[value="cuda:0"]()
  %two : Long(requires_grad=0, device=cpu) = prim::Constant[value={2}]()
  %y : Tensor = aten::add(%x, %two, %one) # marked
  %sum : int = aten::add(%one, %one)
  %a : Tensor, %b : Tensor, %c : Tensor = prim::ConstantChunk[chunks=3, dim=0](%y)
  %type : str = prim::type(%device)
  return (%b, %sum, %type)
"""
CODE = """class Outer(Module):
  __parameters__ = []
  __buffers__ = []
  inner : __torch__.Inner
  def forward(self: __torch__.Outer, x: Tensor, times: int=2) -> Tensor:
    inner = self.inner
    return torch.mul((inner).forward(x, ), times)
class Inner(Module):
  __parameters__ = []
  __buffers__ = []
  def forward(self: __torch__.Inner, x: Tensor) -> Tensor:
    return torch.neg(x)
"""


def test_parsed_nodes_have_overloads_attributes_and_lines():
    script = internals.script_of_graph(internals.parse_graph(TEXT), "abcdefg")
    one, device, two, add, total, chunk, _ = script.body.nodes
    assert [node.attributes["value"] for node in (one, device, two)] == [1, torch.device("cuda:0"), torch.tensor(2)]
    assert (add.op, total.op) == (torch.ops.aten.add.Tensor, torch.ops.aten.add.int)
    assert add.origin.source == "d"
    assert chunk.attributes == {"chunks": 3, "dim": 0, "needed": 2}
    optional = script.parameters[1].type
    assert (optional.kind, optional.contained[0].kind, optional.contained[0].contained[0].kind) == (
        "Optional",
        "List",
        "Int",
    )
    assert script(torch.arange(3), None) == (torch.tensor([3]), 2, "cuda")


def test_the_parser_underlines_what_it_rejects():
    with pytest.raises(RuntimeError) as raised:
        internals.parse_graph(TEXT.replace("%x, %two", "%x, %three"))
    assert internals.highlighted_line(str(raised.value)).endswith("# marked")


def test_archives_load_and_their_calls_are_inlined(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/code/__torch__.py", CODE)
        archive.writestr(
            "model/data.pkl", b"\x80\x02c__torch__\nOuter\n)\x81}(X\x05\0\0\0innerc__torch__\nInner\n)\x81}(ubub."
        )
        archive.writestr("model/constants.pkl", b"\x80\x02).")
        archive.writestr("model/version", "3\n")
    module = internals.load_module(tmp_path / "model.pt")
    script = internals.script_of(module)
    assert [(parameter.name, parameter.default) for parameter in script.parameters][1:] == [("times", 2)]
    assert [(node.kind, node.origin.module) for node in script.body.nodes[-2:]] == [
        ("aten::neg", "inner"),
        ("aten::mul", ""),
    ]
    assert script(torch.ones(())) == -2
    assert internals.submodule_names(module) == ["inner"]
    inner = internals.attribute(module, "inner")
    assert internals.is_object(inner)
    assert hash(inner) == hash(internals.attribute(module, "inner")) != hash(module)


def test_every_handled_operator_exists():
    names = [name for name in handlers._HANDLERS if name.startswith("aten::") and not name.endswith("*")]
    assert [name for name in names if find_overload(name) is None] == []
