import pytest
import torch

import atenforge
from atenforge import ExportError
from atenforge.converters.errors import UnsupportedModelError
from atenforge.converters.frontends.torchscript import evaluator, text
from atenforge.ops.runtimes.choice import parse_target

CLEAN = """graph(%x.1 : Tensor,
      %y.1 : Tensor):
  %one : int = prim::Constant[value=1]()
  %mode : str = prim::Constant[value="floor"]()
  %rank : int = aten::dim(%x.1)
  %c : bool = aten::eq(%rank, %one)
   = prim::If(%c)
    block0():
      %z : Tensor = aten::add_(%x.1, %y.1, %one)
      -> ()
    block1():
      -> ()
  %out : Tensor = aten::div(%x.1, %y.1, %mode)
  return (%out)
"""
X, Y = torch.tensor([5.0, -7.0]), torch.tensor([2.0, 3.0])
ANNOTATED = "Float(9, *, strides=[4, 1], requires_grad=0, device=cuda:0)"
PASTED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "indented": "\n\n" + "".join(f"\t  {line}\n" for line in CLEAN.splitlines()),
    "indented but for the first line": CLEAN.replace("\n", "\n        "),
    "flush left": "\n".join(line.strip() for line in CLEAN.splitlines()),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "blank lines": CLEAN.replace("\n", "\n \n"),
    "comments": "# The model.\n" + CLEAN.replace(")\n", ') # C:\\my (old) "code"/é.py:12:4\n'),
    "scopes": CLEAN.replace("%mode)", "%mode), scope: __module.a/__module.a.b # a.py:1:0"),
    "shapes": CLEAN.replace("Tensor", ANNOTATED),
    "an unused self": CLEAN.replace("graph(", "graph(%self : __torch__.___torch_mangle_3.Net,\n      "),
}


@pytest.mark.parametrize("form", PASTED)
def test_pasted_text_gives_the_same_model(form, tmp_path):
    (tmp_path / "graph.txt").write_bytes(PASTED[form].encode())
    for model in (atenforge.parse_ir(PASTED[form]), tmp_path / "graph.txt"):
        program = atenforge.export(model, (X, Y), verify=True)
        assert program(X, Y)[0].tolist() == [3, -2]
        assert [value.name for value in program.model.graph.inputs] == ["x", "y"]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("aten::dim(%x.1)", "aten::dim(%w)", 5, "cannot find a variable with name 'w'"),
        ("aten::dim(%x.1)", "aten::dim(%x.1", 6, "a bracket before this line is not closed"),
        ("aten::dim(%x.1)", "aten::dim(%x.1))", 5, r"\) closes nothing"),
        ("%one : int", "%one : Tensr", 3, "unknown type specifier"),
        ("%rank : int", "%rank : float", 5, "annotated type float does not match"),
        ("int = prim::Constant[value=1]", "Tensor = prim::Constant[value={1}]", 3, "names its dtype"),
        ("%rank : int =", "%rank : int", 5, "expected"),
        ("value=1]", "value=99999999999999999999]", 3, "too big"),
        ('"floor"', '"floor', 4, "quote"),
        ("graph(", "def graph(", 1, "should start with graph"),
        ("  return (%out)\n", "", 13, "stops before"),
        ("  return (%out)\n", "  return (%out)\ngraph():", 15, "the graph has ended"),
        ("    block1():\n      -> ()\n", "", 7, "has two blocks"),
        ("    block1():\n      -> ()\n", "    block1():\n", 13, "must end with one ->"),
        ("div(%x.1", "div(%z", 13, "from inside a block that has ended"),
        ("int = prim::Constant[value=1]", "Float(2) = prim::Constant[value=<Tensor>]", 3, "does not keep the values"),
        ("int = prim::Constant[value=1]", "Float(2) = prim::Constant[value= 1  2 [ CPUFloatType{2} ]]", 3, "values"),
        ("int = prim::Constant[value=1]", 'Function = prim::Constant[name="relu"]', 3, "print `inlined_graph`"),
        ("%rank : int", "%rank : __torch__.Net", 5, "export the module or its archive"),
    ],
)
def test_malformed_text_gets_its_line_and_cause(old, new, line, cause):
    with pytest.raises(ExportError, match=f"malformed IR: .*{cause}.*\n  at line {line}: "):
        atenforge.parse_ir(CLEAN.replace(old, new))


def test_what_is_not_text_is_named():
    with pytest.raises(ExportError, match="empty"):
        atenforge.parse_ir(" \n# nothing\n")
    with pytest.raises(ExportError, match="not a bytes"):
        atenforge.parse_ir(CLEAN.encode())
    with pytest.raises(ExportError, match="parse_ir"):
        atenforge.export(CLEAN, (X, Y))


def test_unknown_ops_and_wrong_arguments_are_all_listed():
    broken = CLEAN.replace("aten::add_", "aten::ad_").replace("%y.1, %mode", "%mode")
    with pytest.raises(UnsupportedModelError) as raised:
        atenforge.export(atenforge.parse_ir(broken), (X, Y))
    assert [(problem.op, problem.source[:8], problem.reason) for problem in raised.value.problems] == [
        ("aten.ad_", "line 9: ", "torch has no such op that takes (Tensor, Tensor, int)"),
        ("aten.div", "line 13:", "torch has no such op that takes (Tensor, str)"),
    ]


def test_a_device_is_not_needed_to_convert_for_it():
    script = atenforge.parse_ir(
        """graph(%x : Tensor):
          %gpu : Device = prim::Constant[value="cuda:0"]()
          %none : None = prim::Constant()
          %no : bool = prim::Constant[value=0]()
          %size : int[] = prim::Constant[value=[2]]()
          %one : int = prim::Constant[value=1]()
          %ones : Tensor = aten::ones(%size, %none, %none, %gpu, %none)
          %moved : Tensor = aten::to(%x, %gpu, %none, %no, %no)
          %y : Tensor = aten::add_(%ones, %moved, %one)
          return (%y)"""
    )
    assert atenforge.export(script, X)(X)[0].tolist() == [6, -6]


def nested_ifs(depth):
    opening, closing = "= prim::If(%c)\nblock0():\n", "-> ()\nblock1():\n-> ()\n"
    return f"graph(%x : Tensor):\n%c : bool = aten::Bool(%x)\n{opening * depth}%y : Tensor = aten::neg_(%x)\n{closing * depth}return (%x)"  # noqa: E501


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: CLEAN + " " * text.MAX_CHARACTERS, "the limit is"),
        (lambda: nested_ifs(100_000), "blocks nest more than 100 deep"),
        (lambda: CLEAN.replace(": int", ": " + "(" * 100_000, 1), "brackets nest more than 32 deep"),
        (lambda: CLEAN.replace(": int", ": int" + "[]" * 100_000, 1), "a type nests"),
    ],
)
def test_text_past_the_limits_is_refused(make, message):
    content = make()
    with pytest.raises(ExportError, match=message):
        atenforge.parse_ir(content)


def test_the_deepest_nesting_of_run_time_branches():
    x = torch.tensor(3.0)
    deepest = parse_target().max_nesting
    assert atenforge.export(atenforge.parse_ir(nested_ifs(deepest)), x, verify=True)(x)[0] == -3
    with pytest.raises(ExportError, match="run-time branches and loops nest more than"):
        atenforge.export(atenforge.parse_ir(nested_ifs(100)), x)


def test_unrolling_has_a_limit(monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_STEPS", 1000)
    opening = "= prim::Loop(%n, %c)\nblock0(%i : int):\n"
    header = "graph(%x : Tensor):\n%n : int = prim::Constant[value=8]()\n%c : bool = prim::Constant[value=1]()\n"
    with pytest.raises(ExportError, match="more than 1000 steps"):
        atenforge.export(atenforge.parse_ir(header + opening * 20 + "-> (%c)\n" * 20 + "return (%x)"), X)
