import pytest
import torch

import atenforge
from atenforge import ExportError
from atenforge.converters.frontends.torchscript import text

X = torch.ones(2)
HUGE = "%huge : int = prim::Constant[value=1000000000000]()"
LIST, TEXT = "%v0 : Tensor[] = prim::ListConstruct(%x)", '%v0 : str = prim::Constant[value="ab"]()'


def export(*lines, result="%x"):
    return atenforge.export(atenforge.parse_ir("\n".join(["graph(%x : Tensor):", *lines, f"return ({result})"])), X)


def chain(pattern, count):
    return [pattern.format(new=f"%v{i + 1}", last=f"%v{i}") for i in range(count)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['%s : str = prim::Constant[value="' + '\\"' * 300_000], "a quote is not closed"),
        (['%s : str = prim::Constant[value="\u00e9' + '\\"' * 300_000 + "\\"], "a quote is not closed"),
        (["%s : int = prim::Constant[" + "value= " * 100_000 + "]()"], "malformed IR"),
        ([" " * (text.MAX_LINE_CHARACTERS + 1)], "a line has more than"),
        ([LIST, *chain("{new} = prim::TupleConstruct({last})", 3000)], "nest more than 32 deep"),
        ([LIST, *chain("{new} : Tensor[] = prim::ListConstruct({last})", 3000)], "nest more than 32 deep"),
        ([LIST, *chain("{new} = prim::TupleConstruct({last}, {last})", 30)], "more than 1048576 items"),
        ([LIST, *chain("{new} : Tensor[] = aten::add({last}, {last})", 60)], "more than 1048576 items"),
        ([LIST, *chain("{new} : Tensor[] = aten::add_({last}, {last})", 60)], "more than 1048576 items"),
        ([TEXT, *chain("{new} : str = aten::add({last}, {last})", 60)], "more than 1048576 items"),
        ([LIST, HUGE, "%v : Tensor[] = aten::mul(%v0, %huge)"], "more than 1048576 items"),
        ([LIST, HUGE, "%v : Tensor[] = aten::mul_(%v0, %huge)"], "more than 1048576 items"),
        ([TEXT, HUGE, "%v : str = aten::zfill(%v0, %huge)"], "more than 1048576 items"),
        (
            [LIST, "%n : int = prim::Constant[value=1000000]()", *chain("{new} : Tensor[] = aten::mul(%v0, %n)", 20)],
            "items in all",
        ),
    ],
)
def test_text_past_a_limit_is_refused(lines, message):
    with pytest.raises(ExportError, match=message):
        export(*lines)


def test_tuples_may_nest_up_to_the_limit():
    program = export(LIST, *chain("{new} = prim::TupleConstruct({last})", 31), result="%v31")
    assert program(X)[0].tolist() == [1, 1]
    with pytest.raises(ExportError, match="nest more than 32 deep"):
        export(LIST, *chain("{new} = prim::TupleConstruct({last})", 32), result="%v32")


@pytest.mark.parametrize("count", [100, 1000])
def test_a_list_that_a_loop_doubles_is_refused(count):
    with pytest.raises(ExportError, match="more than 1048576 items"):
        export(
            LIST,
            f"%count : int = prim::Constant[value={count}]()",
            "%true : bool = prim::Constant[value=1]()",
            "%all : Tensor[] = prim::Loop(%count, %true, %v0)",
            "block0(%i : int, %last : Tensor[]):",
            "%new : Tensor[] = aten::add(%last, %last)",
            "-> (%true, %new)",
            "%length : int = aten::len(%all)",
            result="%length",
        )
