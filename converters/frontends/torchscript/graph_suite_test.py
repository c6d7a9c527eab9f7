"""IR text, run by TorchScript's own interpreter and by the converted model: static, and at a profile's three shapes."""

import dataclasses
import re

import onnx
import pytest
import torch

import atenforge

# Every graph may use these: %0 to %8, %m1 to %m4 for -1 to -4, and the named ones.
CONSTANTS = {
    **{str(n): f"int = prim::Constant[value={n}]()" for n in range(9)},
    **{f"m{n}": f"int = prim::Constant[value={-n}]()" for n in range(1, 5)},
    "none": "NoneType = prim::Constant()",
    "true": "bool = prim::Constant[value=1]()",
    "false": "bool = prim::Constant[value=0]()",
    "half": "float = prim::Constant[value=0.5]()",
    "max": "int = prim::Constant[value=9223372036854775807]()",
}
# The axes that vary under the profile, at its min, opt and max.
SIZES = {"n": (1, 4, 7), "z": (0, 3, 6), "w": (4, 5, 9), "c": (5, 6, 8)}
POINTS = {"min": 0, "opt": 1, "max": 2}
SEEDS = range(8)  # Enough for a condition on the data to go both ways.


@dataclasses.dataclass
class Graph:
    """An input is written `name:n,3` for floats, or `name:n,3:bool`, or `name:n,3:<5` for integers below 5."""

    inputs: str
    body: str

    def text(self):
        names = [entry.split(":")[0] for entry in self.inputs.split()]
        used = [name for name in CONSTANTS if re.search(rf"%{name}\b", self.body)]
        header = f"graph({', '.join(f'%{name} : Tensor' for name in names)}):"
        return "\n".join([header, *(f"%{name} : {CONSTANTS[name]}" for name in used), self.body])

    def tensors(self, point, seed=0):
        generator = torch.Generator().manual_seed(seed)
        tensors = []
        for entry in self.inputs.split():
            _, dims, kind = (*entry.split(":"), "")[:3]
            shape = [SIZES[dim][POINTS[point]] if dim in SIZES else int(dim) for dim in dims.split(",") if dim]
            if kind.startswith("<"):
                tensors.append(torch.randint(int(kind[1:]), shape, generator=generator))
            else:
                x = torch.randn(shape, generator=generator)
                tensors.append(x > 0 if kind == "bool" else x)
        return tuple(tensors)


def returning(inputs, call, before=""):
    return Graph(inputs, f"{before}\n%y : Tensor = {call}\nreturn (%y)")


def unpacking(inputs, count, call, before=""):
    names = [f"%y{i}" for i in range(count)]
    declared = ", ".join(f"{name} : Tensor" for name in names)
    steps = f"%all : Tensor[] = {call}\n{declared} = prim::ListUnpack(%all)"
    steps = f"{declared} = {call}" if call.startswith("prim::") else steps
    return Graph(inputs, f"{before}\n{steps}\nreturn ({', '.join(names)})")


def ints(name, *values):
    return f"%{name} : int[] = prim::Constant[value={list(values)}]()"


def arange(name, end):
    return f"%{name} : Tensor = aten::arange(%{end}, %4, %none, %none, %none)"


HALVES = """%size : int = aten::size(%x, %0)
    %mid : int = aten::floordiv(%size, %2)
    %last : int = aten::sub(%size, %1)"""
BOUNDS = {"none": ("none", "none"), "negative": ("m3", "m1"), "computed": ("mid", "last")}
SLICES = {
    f"slice-{axis}-{start}-to-{end}-step-{step}": returning(
        "x:n,6", f"aten::slice(%x, %{dim}, %{BOUNDS[start][0]}, %{BOUNDS[end][1]}, %{step})", HALVES
    )
    for axis, dim in (("dynamic", 0), ("fixed", 1))
    for start in BOUNDS
    for end in BOUNDS
    for step in (1, 2)
}

GRID = f"""%size : int = aten::size(%x, %0)
    {arange("r", "size")}
    %rows : Tensor = aten::unsqueeze(%r, %1)
    {arange("columns", "2")}"""
SELECTING = {
    "select": returning("x:n,3", "aten::select(%x, %1, %2)"),
    "select-negative-dim": returning("x:n,3,2", "aten::select(%x, %m2, %1)"),
    "select-negative-index": returning("x:n,3", "aten::select(%x, %m2, %m1)"),
    "select-computed-index": returning("x:n,3", "aten::select(%x, %0, %mid)", HALVES),
    "slice-step-3-to-the-end": returning("x:z,7", "aten::slice(%x, %m1, %1, %max, %3)"),
    "narrow": returning("x:w,3", "aten::narrow(%x, %0, %1, %2)"),
    "narrow-negative-start": returning("x:w,3", "aten::narrow(%x, %0, %m3, %2)"),
    "narrow-negative-dim": returning("x:n,5", "aten::narrow(%x, %m1, %m4, %3)"),
    "narrow-tensor-start": returning("x:w,3 start::<3", "aten::narrow(%x, %0, %start, %2)"),
    "embedding": returning("table:5,3 ids:n,2:<5", "aten::embedding(%table, %ids, %m1, %false, %false)"),
    "gather": returning("x:n,4 index:n,2:<4", "aten::gather(%x, %1, %index, %false)"),
    "gather-negative-dim": returning("x:3,4 index:n,2:<3", "aten::gather(%x, %m2, %index, %false)"),
    "index": returning("x:4,3 i:n:<4", "aten::index(%x, %at)", "%at : Tensor?[] = prim::ListConstruct(%i)"),
    "index-after-none": returning(
        "x:n,4,3 i:w:<4", "aten::index(%x, %at)", "%at : Tensor?[] = prim::ListConstruct(%none, %i)"
    ),
    "index-around-none": returning(
        "x:4,n,3 i:w:<4 j:w:<3", "aten::index(%x, %at)", "%at : Tensor?[] = prim::ListConstruct(%i, %none, %j)"
    ),
    "index-list-without-nones": returning(
        "x:4,3 i:n,1:<4 j:2:<3", "aten::index(%x, %at)", "%at : Tensor[] = prim::ListConstruct(%i, %j)"
    ),
    "index-mask": returning("x:n,3 m:n:bool", "aten::index(%x, %at)", "%at : Tensor?[] = prim::ListConstruct(%m)"),
    "masked_fill-scalar": returning("x:n,3 m:n,3:bool", "aten::masked_fill(%x, %m, %half)"),
    "masked_fill-tensor": returning("x:n,3 m:n,3:bool v:", "aten::masked_fill(%x, %m, %v)"),
    "masked_fill-broadcast": returning("x:n,2,3 m:1,3:bool", "aten::masked_fill(%x, %m, %m2)"),
    "index_put-broadcast-aranges": returning(
        "x:n,3 v:n,2",
        "aten::index_put(%x, %at, %v, %false)",
        f"{GRID}\n%at : Tensor?[] = prim::ListConstruct(%rows, %columns)",
    ),
    "index_put-three-aranges-in-place": returning(
        "x:n,3,4 v:2",
        "aten::index_put_(%x, %at, %v, %false)",
        f"{GRID}\n%at : Tensor[] = prim::ListConstruct(%rows, %columns, %columns)",
    ),
    "index_put-single-value": returning(
        "x:n,3",
        "aten::index_put(%x, %at, %v, %false)",
        f"""{GRID}
        %at : Tensor?[] = prim::ListConstruct(%rows, %columns)
        %v : Tensor = aten::tensor(%half, %none, %none, %false)""",
    ),
    "scatter-scalar": returning("x:n,4 i:n,4:<4", "aten::scatter(%x, %1, %i, %half)"),
    "scatter-scalar-into-ints": returning("x:n,4:<9 i:n,2:<4", "aten::scatter(%x, %m1, %i, %m3)"),
    "scatter-smaller-index": returning("x:w,4 i:2,1:<4 v:3,3", "aten::scatter(%x, %1, %i, %v)"),
    "scatter-scalar-smaller-index": returning("x:w,4 i:1,3:<4", "aten::scatter(%x, %0, %i, %7)"),
}

REVERSED = """%copy : Tensor[] = aten::list(%all)
    %tail : Tensor = aten::__getitem__(%all, %m1)
    %longer : Tensor[] = aten::append(%copy, %tail)"""
SPLITTING = {
    "split-even": unpacking("x:n,6", 3, "aten::split(%x, %2, %1)"),
    "split-uneven": unpacking("x:n,7", 3, "aten::split(%x, %3, %m1)"),
    "split-dynamic-axis-unpacked": unpacking("x:c,2", 2, "aten::split(%x, %4, %0)"),
    "split-by-a-list": unpacking("x:n,6", 2, "aten::split(%x, %sizes, %1)", ints("sizes", 1, 5)),
    "split_with_sizes": unpacking("x:n,6", 3, "aten::split_with_sizes(%x, %sizes, %1)", ints("sizes", 1, 3, 2)),
    "split_with_sizes-computed": unpacking(
        "x:n,2",
        2,
        "aten::split_with_sizes(%x, %sizes, %0)",
        f"{HALVES}\n%rest : int = aten::sub(%size, %mid)\n%sizes : int[] = prim::ListConstruct(%mid, %rest)",
    ),
    "split-dynamic-axis-joined": returning(
        "x:2,n", "aten::cat(%longer, %1)", f"%all : Tensor[] = aten::split(%x, %3, %1)\n{REVERSED}"
    ),
    "chunk-dynamic-axis-joined": returning(
        "x:z,2", "aten::cat(%longer, %0)", f"%all : Tensor[] = aten::chunk(%x, %4, %0)\n{REVERSED}"
    ),
    "unbind": unpacking("x:3,n", 3, "aten::unbind(%x, %0)"),
    "unbind-negative-dim": unpacking("x:n,2", 2, "aten::unbind(%x, %m1)"),
    "unbind-dynamic-axis": returning(
        "x:n,3", "aten::stack(%longer, %m1)", f"%all : Tensor[] = aten::unbind(%x, %0)\n{REVERSED}"
    ),
    "ConstantChunk-2": unpacking("x:n,5", 2, "prim::ConstantChunk[chunks=2, dim=1](%x)"),
    "ConstantChunk-3": unpacking("x:n,7", 3, "prim::ConstantChunk[chunks=3, dim=-1](%x)"),
    "ConstantChunk-4": unpacking("x:11,n", 4, "prim::ConstantChunk[chunks=4, dim=0](%x)"),
    "ConstantChunk-dynamic-axis": unpacking("x:c,2", 3, "prim::ConstantChunk[chunks=3, dim=0](%x)"),
}

VALUES = {
    "only-the-shape-matters": returning(
        "x:n,3", "aten::ones(%shape, %none, %none, %none, %none)", "%shape : int[] = aten::size(%x)"
    ),
    "a-size-as-the-result": Graph("x:n,3", f"{HALVES}\nreturn (%mid, %last)"),
    "the-input-as-the-result": Graph("x:n,3 unused:2", "return (%x, %x)"),
    "zeros-from-a-slice-of-the-shape": returning(
        "x:2,n,3",
        "aten::zeros(%tail, %dtype, %none, %none, %none)",
        """%shape : int[] = aten::size(%x)
        %tail : int[] = aten::slice(%shape, %1, %none, %1)
        %dtype : int = prim::dtype(%x)""",
    ),
    "view-from-a-slice-of-the-shape": returning(
        "x:n,z,6",
        "aten::view(%x, %new)",
        f"""%shape : int[] = aten::size(%x)
        %head : int[] = aten::slice(%shape, %none, %m1, %1)
        {ints("tail", 2, 3)}
        %new : int[] = aten::add(%head, %tail)""",
    ),
    "arange-of-a-quotient": returning("x:n,3", "aten::arange(%mid, %size, %none, %none, %none, %none)", HALVES),
    "negative-floordiv-and-remainder": Graph(
        "x:n,3",
        """%size : int = aten::size(%x, %0)
        %below : int = aten::sub(%2, %size)
        %q : int = aten::floordiv(%below, %3)
        %r : int = aten::remainder(%below, %3)
        %least : int = prim::min(%q, %r)
        return (%q, %r, %least)""",
    ),
    "float-arithmetic-on-a-size": returning(
        "x:n,3",
        "aten::slice(%x, %0, %none, %end, %1)",
        """%size : int = aten::size(%x, %0)
        %root : float = aten::sqrt(%size)
        %scaled : float = aten::add(%root, %half)
        %end : int = aten::floor(%scaled)""",
    ),
    "traced-size-arithmetic": returning(
        "x:n,6",
        "aten::view(%x, %shape)",
        """%size : int = aten::size(%x, %0)
        %t : Long(device=cpu) = prim::NumToTensor(%size)
        %six : Long(requires_grad=0, device=cpu) = prim::Constant[value={6}]()
        %two : Long(requires_grad=0, device=cpu) = prim::Constant[value={2}]()
        %all : Tensor = aten::mul(%t, %six)
        %rows : Tensor = aten::floor_divide(%all, %two)
        %count : int = aten::Int(%rows)
        %shape : int[] = prim::ListConstruct(%count, %2)""",
    ),
    "tensor-of-sizes": returning(
        "x:n,3", "aten::tensor(%shape, %none, %none, %false)", "%shape : int[] = aten::size(%x)"
    ),
    "tensor-of-nested-floats": returning(
        "x:n",
        "aten::tensor(%rows, %none, %none, %false)",
        """%size : int = aten::size(%x, %0)
        %real : float = aten::Float(%size)
        %row : float[] = prim::ListConstruct(%half, %real)
        %rows : float[][] = prim::ListConstruct(%row, %row)""",
    ),
    "as_tensor-of-a-float": returning("x:n", "aten::as_tensor(%half, %none, %none)"),
    "cast-to-another-dtype": returning(
        "x:n,3 i:2:<4", "aten::to(%x, %dtype, %false, %false, %none)", "%dtype : int = prim::dtype(%i)"
    ),
    "device-constant": returning(
        "x:n,3", "aten::to(%x, %cpu, %7, %false, %false)", '%cpu : Device = prim::Constant[value="cpu"]()'
    ),
    "string-constant": returning(
        "x:n,3:<9", "aten::div(%x, %2, %mode)", '%mode : str = prim::Constant[value="floor"]()'
    ),
    "tuples": Graph(
        "a:n b:2",
        """%pair : (Tensor, Tensor) = prim::TupleConstruct(%a, %b)
        %first : Tensor, %second : Tensor = prim::TupleUnpack(%pair)
        %again : Tensor = prim::TupleIndex(%pair, %1)
        %out : (Tensor, (Tensor, Tensor), Tensor) = prim::TupleConstruct(%again, %pair, %first)
        return (%out)""",
    ),
    "an-op-with-two-results": Graph(
        "x:n,3", "%values : Tensor, %indices : Tensor = aten::max(%x, %1, %false)\nreturn (%values, %indices)"
    ),
}

WRITING = {
    "write-through-a-slice": Graph(
        "x:n,5 v:2",
        """%part : Tensor = aten::slice(%x, %1, %1, %none, %2)
        %done : Tensor = aten::copy_(%part, %v, %false)
        return (%x)""",
    ),
    "write-through-a-slice-of-a-row": Graph(
        "x:n,5",
        f"""{HALVES}
        %column : Tensor = aten::select(%x, %1, %3)
        %row : Tensor = aten::select(%x, %0, %mid)
        %part : Tensor = aten::slice(%row, %0, %2, %none, %1)
        %done : Tensor = aten::fill_(%part, %7)
        return (%x, %column)""",
    ),
    "write-to-a-reshape-that-is-a-view": Graph(
        "x:n,3",
        f"""{ints("flat", -1)}
        %y : Tensor = aten::reshape(%x, %flat)
        %done : Tensor = aten::neg_(%y)
        return (%x, %y)""",
    ),
    "write-to-a-reshape-that-is-a-copy": Graph(
        "x:w,3",
        """%t : Tensor = aten::t(%x)
        %twice : Tensor = aten::mul(%t, %2)
        %size : int = aten::numel(%x)
        %flat : int[] = prim::ListConstruct(%size)
        %y : Tensor = aten::reshape(%twice, %flat)
        %done : Tensor = aten::neg_(%y)
        return (%twice, %y)""",
    ),
    "write-to-a-piece-of-a-dynamic-axis": Graph(
        "x:n,2",
        """%all : Tensor[] = aten::split(%x, %2, %0)
        %piece : Tensor = aten::__getitem__(%all, %m1)
        %done : Tensor = aten::zero_(%piece)
        return (%x)""",
    ),
}

POSITIVE = """%total : Tensor = aten::sum(%x, %none)
    %above : Tensor = aten::gt(%total, %0)
    %c : bool = aten::Bool(%above)"""
MANY = "%size : int = aten::size(%x, %0)\n%c : bool = aten::gt(%size, %3)"
CHOOSE = """%y : Tensor = prim::If(%c)
      block0():
        %a : Tensor = aten::neg(%x)
        -> (%a)
      block1():
        %b : Tensor = aten::slice(%x, %1, %1, %none, %1)
        -> (%b)
    return (%y)"""
BRANCHING = {
    "if-on-the-rank": Graph("x:n,3", f"%rank : int = aten::dim(%x)\n%c : bool = aten::eq(%rank, %3)\n{CHOOSE}"),
    "if-on-a-size": Graph("x:n,3", f"{MANY}\n{CHOOSE}"),
    "if-on-data": Graph("x:n,3", f"{POSITIVE}\n{CHOOSE}"),
    "if-giving-scalars-and-lists": Graph(
        "x:n,3",
        f"""{POSITIVE}
        %size : int = aten::size(%x, %0)
        %shape : int[], %value : float = prim::If(%c)
          block0():
            %a : int[] = prim::ListConstruct(%size, %2)
            -> (%a, %half)
          block1():
            %b : int[] = prim::ListConstruct(%3, %2)
            %real : float = aten::Float(%size)
            -> (%b, %real)
        %y : Tensor = aten::full(%shape, %value, %6, %none, %none, %none)
        return (%y)""",
    ),
    "if-writing-through-slices": Graph(
        "x:n,4",
        f"""{POSITIVE}
        %left : Tensor = aten::slice(%x, %1, %0, %2, %1)
        = prim::If(%c)
          block0():
            %a : Tensor = aten::neg_(%left)
            -> ()
          block1():
            %column : Tensor = aten::select(%x, %1, %1)
            %b : Tensor = aten::fill_(%column, %5)
            -> ()
        return (%x, %left)""",
    ),
    "if-appending": Graph(
        "x:n,3",
        f"""{POSITIVE}
        %items : Tensor[] = prim::ListConstruct(%x)
        = prim::If(%c)
          block0():
            %first : Tensor = aten::slice(%x, %1, %0, %1, %1)
            %same : Tensor[] = aten::append(%items, %first)
            -> ()
          block1():
            -> ()
        %y : Tensor = aten::cat(%items, %1)
        return (%y)""",
    ),
    "if-that-raises": Graph(
        "x:n,3",
        """%size : int = aten::size(%x, %0)
        %c : bool = aten::gt(%size, %8)
        %y : Tensor = prim::If(%c)
          block0():
            %pattern : str = prim::Constant[value="{} rows are too many"]()
            %message : str = aten::format(%pattern, %size)
            = prim::RaiseException(%message, %none)
            %never : Tensor = prim::Uninitialized()
            -> (%never)
          block1():
            %a : Tensor = aten::neg(%x)
            -> (%a)
        return (%y)""",
    ),
}


def over_rows(inputs, before, carried, step, after):
    """A loop over the rows of %x. `carried` is what the loop declares, takes, names in its block, and gives."""
    declared, taken, named, given = carried
    return Graph(
        inputs,
        f"""%size : int = aten::size(%x, %0)
        {before}
        {declared} = prim::Loop(%size, %true{taken})
          block0(%i : int{named}):
            %row : Tensor = aten::select(%x, %0, %i)
            {step}
            -> (%true{given})
        {after}""",
    )


NOTHING = ("", "", "", "")
H = ("%y : Tensor", ", %h0", ", %h : Tensor", ", %next")
LOOPING = {
    "loop-carrying-a-tensor": over_rows("x:z,3 h0:3", "", H, "%next : Tensor = aten::sub(%row, %h, %1)", "return (%y)"),
    "loop-growing-a-tensor": over_rows(
        "x:z,3 h0:2",
        "",
        H,
        "%both : Tensor[] = prim::ListConstruct(%row, %h)\n%next : Tensor = aten::cat(%both, %0)",
        "return (%y)",
    ),
    "loop-appending-then-stack": over_rows(
        "x:n,3 h0:3",
        "%items : Tensor[] = prim::ListConstruct()",
        H,
        "%next : Tensor = aten::maximum(%row, %h)\n%same : Tensor[] = aten::append(%items, %next)",
        "%all : Tensor = aten::stack(%items, %1)\nreturn (%all, %y)",
    ),
    "loop-appending-twice-then-cat": over_rows(
        "x:z,w first:2",
        "%items : Tensor[] = prim::ListConstruct(%first)",
        NOTHING,
        """%other : Tensor = aten::neg(%row)
        %a : Tensor[] = aten::append(%items, %row)
        %b : Tensor[] = aten::append(%items, %other)""",
        "%all : Tensor = aten::cat(%items, %0)\n%count : int = aten::len(%items)\nreturn (%all, %count)",
    ),
    "loop-appending-longer-and-longer-items": over_rows(
        "x:n,8",
        "%items : Tensor[] = prim::ListConstruct()",
        NOTHING,
        "%part : Tensor = aten::slice(%x, %1, %0, %i, %1)\n%a : Tensor[] = aten::append(%items, %part)",
        "%all : Tensor = aten::cat(%items, %1)\n%end : Tensor = aten::__getitem__(%items, %m1)\nreturn (%all, %end)",
    ),
    "loop-reading-what-it-appended": over_rows(
        "x:z,3 first:3",
        "%items : Tensor[] = prim::ListConstruct(%first)",
        NOTHING,
        """%previous : Tensor = aten::__getitem__(%items, %i)
        %next : Tensor = aten::sub(%row, %previous, %1)
        %a : Tensor[] = aten::append(%items, %next)""",
        "%all : Tensor = aten::stack(%items, %0)\nreturn (%all)",
    ),
    "loop-appending-ints": over_rows(
        "x:z,3",
        "%items : int[] = prim::ListConstruct()",
        NOTHING,
        "%square : int = aten::mul(%i, %i)\n%a : int[] = aten::append(%items, %square)",
        "%all : Tensor = aten::tensor(%items, %none, %none, %false)\nreturn (%all)",
    ),
    "loop-writing-through-slices": over_rows(
        "x:z,4 out:2,z",
        "",
        NOTHING,
        """%column : Tensor = aten::select(%out, %1, %i)
        %part : Tensor = aten::slice(%row, %0, %1, %3, %1)
        %done : Tensor = aten::add_(%column, %part, %1)""",
        "return (%out)",
    ),
    "loop-with-a-branch-that-writes-and-appends": over_rows(
        "x:n,3 first:3",
        "%items : Tensor[] = prim::ListConstruct(%first)",
        NOTHING,
        """%head : Tensor = aten::select(%row, %0, %0)
        %above : Tensor = aten::gt(%head, %0)
        %c : bool = aten::Bool(%above)
        = prim::If(%c)
          block0():
            %copy : Tensor = aten::clone(%row, %none)
            %a : Tensor[] = aten::append(%items, %copy)
            -> ()
          block1():
            %done : Tensor = aten::fill_(%head, %2)
            -> ()""",
        "%all : Tensor = aten::stack(%items, %0)\nreturn (%all, %x)",
    ),
    "loop-inside-a-loop": over_rows(
        "x:z,7 h0:",
        "",
        H,
        """%next : Tensor = prim::Loop(%i, %true, %h)
          block0(%j : int, %sum : Tensor):
            %item : Tensor = aten::select(%row, %0, %j)
            %more : Tensor = aten::add(%sum, %item, %1)
            -> (%true, %more)""",
        "return (%y)",
    ),
    "loop-whose-first-pass-changes-the-rank": over_rows(
        "x:n,3 h0:", "", H, "%next : Tensor = aten::add(%x, %h, %1)", "return (%y)"
    ),
    "while-on-data": Graph(
        "x:n,3",
        """%y : Tensor, %passes : int = prim::Loop(%max, %true, %x, %0)
          block0(%i : int, %h : Tensor, %k : int):
            %next : Tensor = aten::mul(%h, %2)
            %sizes : Tensor = aten::abs(%next)
            %largest : Tensor = aten::max(%sizes)
            %small : Tensor = aten::lt(%largest, %8)
            %again : bool = aten::Bool(%small)
            %k1 : int = aten::add(%k, %1)
            -> (%again, %next, %k1)
        return (%y, %passes)""",
    ),
    "loop-of-a-thousand-passes": Graph(
        "x:n,3:<9",
        """%count : int = prim::Constant[value=1000]()
        %y : Tensor = prim::Loop(%count, %true, %x)
          block0(%i : int, %h : Tensor):
            %next : Tensor = aten::add(%h, %i, %1)
            -> (%true, %next)
        return (%y)""",
    ),
}
GRAPHS = SLICES | SELECTING | SPLITTING | VALUES | WRITING | BRANCHING | LOOPING


def leaves(result):
    return [x for item in result for x in leaves(item)] if isinstance(result, tuple) else [torch.as_tensor(result)]


def compare(script, program, graph, point):
    for seed in SEEDS:
        expected = leaves(script(*graph.tensors(point, seed)))
        torch.testing.assert_close(list(program(*graph.tensors(point, seed))), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", GRAPHS)
def test_static(name):
    graph = GRAPHS[name]
    script = atenforge.parse_ir(graph.text())
    program = atenforge.export(script, graph.tensors("opt"))
    onnx.checker.check_model(program.model_proto, full_check=True)
    compare(script, program, graph, "opt")


@pytest.mark.parametrize("name", GRAPHS)
def test_under_a_profile(name):
    graph = GRAPHS[name]
    script = atenforge.parse_ir(graph.text())
    profile = atenforge.Profile(**{point: [x.shape for x in graph.tensors(point)] for point in POINTS})
    program = atenforge.export(script, graph.tensors("opt"), profile=profile)
    onnx.checker.check_model(program.model_proto, full_check=True)
    for point in POINTS:
        compare(script, program, graph, point)


def ops_of(name, **options):
    graph = GRAPHS[name]
    program = atenforge.export(atenforge.parse_ir(graph.text()), graph.tensors("opt"), **options)
    return [node.op_type for node in program.model.graph.all_nodes()]


@pytest.mark.parametrize("name", ["if-on-data", "if-giving-scalars-and-lists", "if-writing-through-slices"])
@pytest.mark.parametrize("point", POINTS)
def test_the_seeds_take_both_branches(name, point):
    assert {bool(GRAPHS[name].tensors(point, seed)[0].sum() > 0) for seed in SEEDS} == {False, True}


def test_what_is_known_leaves_no_node():
    assert ops_of("only-the-shape-matters") == ["Identity"]
    assert ops_of("if-on-a-size") == ["Neg"]
    assert ops_of("traced-size-arithmetic", dynamic_shapes=({0: "rows"},)) == ["Reshape"]
    assert "Loop" not in ops_of("loop-appending-then-stack")


def test_a_long_loop_is_not_unrolled():
    assert ops_of("loop-of-a-thousand-passes").count("Add") == 1


def test_a_list_that_is_only_appended_to_is_not_copied_in_each_pass():
    assert "Concat" not in ops_of("loop-appending-then-stack", dynamic_shapes=({0: "rows"}, None))


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("if-that-raises", [(9, 3)], "rows are too many"),
        ("split-dynamic-axis-unpacked", [(9, 2)], "unpacked into 2 items"),
        ("ConstantChunk-dynamic-axis", [(4, 2)], "too short for 3 of 3 chunks"),
        ("loop-whose-first-pass-changes-the-rank", [(0, 3), ()], "at least once"),
    ],
)
def test_the_run_fails_where_the_graph_would_not_match(name, shapes, message):
    graph = GRAPHS[name]
    dynamic = ({0: "rows"}, *[None] * (len(shapes) - 1))
    program = atenforge.export(atenforge.parse_ir(graph.text()), graph.tensors("opt"), dynamic_shapes=dynamic)
    with pytest.raises(Exception, match=message):
        program(*map(torch.zeros, shapes))
