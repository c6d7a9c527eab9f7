"""Every call into torch's TorchScript machinery. internals_test.py states what is relied on.

torch 2.16 has no `torch.jit.load` or `torch.jit.script`, but it keeps the parser, the loader and the interpreter.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import find_overload
from atenforge.converters.errors import ExportError
from atenforge.converters.frontends.torchscript.ir import (
    MAX_BLOCK_DEPTH,
    REQUIRED,
    Block,
    Member,
    Node,
    Parameter,
    Script,
    Type,
)
from atenforge.converters.frontends.torchscript.limits import MAX_ITEMS

_C: Any = torch._C
_HIGHLIGHTED = re.compile(r"^(.*)\n *~* <--- HERE", re.MULTILINE)
_SCRIPTED_AT = re.compile(r'File "([^"]*)", line (\d+)')
_TRACED_AT = re.compile(r"^(.+)\((\d+)\): \S+$", re.MULTILINE)
_IN_TORCH = re.compile(r"(^|[/\\])torch[/\\]")
_COUNT_DOWN = """graph(%left : Tensor):
  %one : int = prim::Constant[value=1]()
  %message : str = prim::Constant[value="too many passes"]()
  %now : Tensor = aten::sub_(%left, %one, %one)
  %going : bool = aten::Bool(%now)
  prim::If(%going)
    block0():
      -> ()
    block1():
      prim::RaiseException(%message)
      -> ()
  return (%now)
"""
_GROWING = {f"aten::{name}" for name in "add add_ extend format join mul mul_ replace".split()}
_BOUND_LENGTH = f"""graph(%length : int):
  %limit : int = prim::Constant[value={MAX_ITEMS}]()
  %message : str = prim::Constant[value="a list or string holds more than {MAX_ITEMS} items, which is the limit"]()
  %over : bool = aten::gt(%length, %limit)
  prim::If(%over)
    block0():
      prim::RaiseException(%message)
      -> ()
    block1():
      -> ()
  return (%length)
"""

Locator = Callable[[Any], tuple[str, str]]


@dataclasses.dataclass(frozen=True)
class _Inside:
    """An instance of a scripted class within a module. torch hands one to Python only if Python has the class."""

    module: Any
    path: tuple[tuple[str, Any], ...]  # Attributes, with their types.

    def __hash__(self) -> int:
        return hash((hash(self.module), *(name for name, _ in self.path)))


def parse_graph(text: str) -> Any:
    """Raises RuntimeError, with the line in `highlighted_line` of its message."""
    return _C.parse_ir(text, True)


def highlighted_line(report: str) -> str:
    """The line that one of torch's messages or source ranges underlines."""
    match = _HIGHLIGHTED.search(report)
    return match[1].strip() if match else ""


def script_of_graph(graph: Any, sources: Sequence[str]) -> Script:
    """`sources` describes each node, in the order of the text. torch takes linear time to find one."""

    @functools.cache
    def function() -> Any:
        copy = graph.copy()
        if len(list(copy.outputs())) != 1:
            copy.makeMultiOutputIntoTuple()
        return _C._create_function_from_graph("graph", copy)

    def run(*args: Any) -> Any:
        with _unoptimized():
            return function()(*args)

    parameters = [Parameter(value.debugName(), _type(value.type())) for value in graph.inputs()]
    source_of = dict(zip(_walk(graph), sources, strict=True))
    body = _block(graph, graph, lambda node: ("", source_of.get(node, "")))
    return Script("graph", parameters, body, None, run, functools.partial(_attempt, graph))


def load_module(path: Path) -> Any:
    return _C.import_ir_module(_C.CompilationUnit(), str(path), torch.device("cpu"), {}, False)


def script_of(model: Any) -> Script | None:
    """The code of a TorchScript module, method or function. None for anything else."""
    compiled = getattr(model, "_c", model) if isinstance(model, torch.nn.Module) else model
    if isinstance(compiled, _C.ScriptFunction):
        return _script(compiled, None)
    if isinstance(compiled, _C.ScriptMethod):
        return _script(compiled, compiled.owner)
    if not isinstance(compiled, _C.ScriptModule):
        return None
    python_hooks = [getattr(model, name, None) for name in ("_forward_hooks", "_forward_pre_hooks")]
    if compiled._get_forward_hooks() or compiled._get_forward_pre_hooks() or any(python_hooks):
        raise ExportError("the module has forward hooks, which are not part of its graph: wrap it in another module")
    if not compiled._has_method("forward"):
        raise ExportError(f"the module has no forward; its methods are: {', '.join(compiled._method_names())}")
    return method(compiled, "forward")


def method(owner: Any, name: str) -> Script | None:
    """None for a method written in C++, and for an object that the graph itself made."""
    return _script(owner._get_method(name), owner) if isinstance(owner, _C.ScriptModule) else None


def submodule_names(owner: Any) -> list[str]:
    return [name for name, _ in _C.ModuleDict(owner).items()]


def without_mangling(class_name: str) -> str:
    return re.sub(r"\.___torch_mangle_\d+", "", class_name)


def is_object(value: Any) -> bool:
    """Whether it is a TorchScript module or class instance. If it `has_identity`, that is its `hash`."""
    return isinstance(value, _C.ScriptObject | _Inside)


def has_identity(owner: Any) -> bool:
    """Whether two attributes that hold this one object would be seen to."""
    return not isinstance(owner, _Inside)


def attribute(owner: Any, name: str, jit_type: Any = None) -> Any:
    """`jit_type` is the "type" among the attributes of the node that asks."""
    kind = None if jit_type is None else jit_type.kind()
    if not isinstance(owner, _Inside):
        if kind != "EnumType" and (kind != "ClassType" or name in submodule_names(owner)):
            return owner.getattr(name)
        owner = _Inside(owner, ())
    inside = _Inside(owner.module, (*owner.path, (name, jit_type)))
    if kind == "ClassType":
        return inside
    return _read(inside)


def native_object(value: Any) -> Any:
    """An object of one of torch's C++ classes, such as a quantized layer's packed weights, as its ops take it."""
    return _read(value) if isinstance(value, _Inside) else value


def _read(inside: _Inside) -> Any:
    graph = _C.Graph()
    value = graph.addInput().setType(inside.module._type())
    for step, step_type in inside.path:
        value = graph.appendNode(graph.create("prim::GetAttr", [value]).s_("name", step)).output().setType(step_type)
    return _fetch(graph, value, inside.module)


def _fetch(graph: Any, value: Any, *inputs: Any) -> Any:
    """Has TorchScript compute a value of `graph`, and take it apart if it is an enum's, whose class Python may lack."""
    is_member = value.type().kind() == "EnumType"
    for kind in ("prim::EnumName", "prim::EnumValue") if is_member else ():
        graph.registerOutput(graph.appendNode(graph.create(kind, [value])).output().setType(_C.AnyType.get()))
    if is_member:
        graph.makeMultiOutputIntoTuple()
    else:
        graph.registerOutput(value)
    with _unoptimized():
        result = _C._create_function_from_graph("fetch", graph)(*inputs)
    return Member(*result) if is_member else result


def _script(function: Any, owner: Any) -> Script:
    def run(*args: Any, **kwargs: Any) -> Any:
        with _unoptimized():
            return function(*args, **kwargs)

    graph = function.graph.copy()
    _C._jit_pass_inline(graph)
    parameters = [
        Parameter(a.name, _type(a.type), a.default_value if a.has_default_value() else REQUIRED)
        for a in function.schema.arguments[owner is not None :]
    ]
    body = _block(graph, graph, _place_in_source)
    return Script(function.name, parameters, body, owner, run, functools.partial(_attempt, graph))


def _attempt(original: Any, inputs: list[Any], max_passes: int, on_cpu: bool) -> None:
    """Runs a copy of the graph that prints nothing, bounds its lists, and ends quietly after `max_passes` of loops."""
    graph, passes_left = original.copy(), torch.tensor(max_passes + 1, device="cpu")
    counter = graph.addInput().setType(_C.TensorType.get())
    for node in list(_walk(graph)):
        kind = node.kind()
        if kind in ("prim::Print", "aten::warn"):
            node.destroy()
        elif kind == "prim::Loop":
            body = next(node.blocks())
            graph.setInsertPoint(next(iter(body.nodes()), body.returnNode()))
            graph.insertGraph(parse_graph(_COUNT_DOWN), [counter])
        elif kind == "prim::TupleConstruct" and _type(node.output().type()).kind != "Tuple":
            node.output().setType(_C.TupleType([]))  # Text may leave the type out, and the interpreter needs one.
        elif kind in _GROWING:
            graph.setInsertPoint(node)
            for value in node.inputs():
                if value.type().kind() in ("ListType", "StringType"):
                    graph.insertGraph(parse_graph(_BOUND_LENGTH), [graph.insert("aten::len", [value])])
        elif on_cpu and kind == "aten::cuda":
            node.output().replaceAllUsesWith(node.inputsAt(0))
            node.destroy()
        elif on_cpu and kind in ("prim::Constant", "aten::device") and _type(node.output().type()).text == "Device":
            graph.setInsertPoint(node)
            node.output().replaceAllUsesWith(graph.insertConstant(torch.device("cpu")))
    graph.makeMultiOutputIntoTuple()
    try:
        with _unoptimized():
            _C._create_function_from_graph("attempt", graph)(*inputs, passes_left)
    except Exception:
        if passes_left > 0:
            raise


@contextlib.contextmanager
def _unoptimized() -> Iterator[None]:
    before = _C._get_graph_executor_optimize()
    _C._set_graph_executor_optimize(False)
    try:
        yield
    finally:
        _C._set_graph_executor_optimize(before)


def _walk(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _walk(inner)


def _block(graph: Any, block: Any, locate: Locator, depth: int = 0) -> Block:
    if depth > MAX_BLOCK_DEPTH:
        raise ExportError(f"the graph nests blocks more than {MAX_BLOCK_DEPTH} deep")
    # Inlining leaves behind constants that name functions, and have no value.
    nodes = [node for node in block.nodes() if node.kind() != "prim::Constant" or node.hasUses()]
    return Block(
        _numbers(block.inputs()), [_node(graph, node, locate, depth) for node in nodes], _numbers(block.outputs())
    )


def _node(graph: Any, node: Any, locate: Locator, depth: int) -> Node:
    kind, signature = node.kind(), node.schema()
    overload = signature.partition("(")[0]

    def later(question: Callable[[], Any]) -> Callable[[], Any]:
        return lambda keeping_alive=graph: question()  # type: ignore[misc]  # A node does not own its graph.

    return Node(
        kind,
        overload or kind,
        signature if overload else "",
        find_overload(overload) if overload else None,
        _numbers(node.inputs()),
        _numbers(node.outputs()),
        [_block(graph, block, locate, depth + 1) for block in node.blocks()],
        _attributes(node, locate, depth),
        later(lambda: locate(node)),
        later(lambda: [_type(value.type()) for value in node.inputs()]),
        later(lambda: [_type(value.type()) for value in node.outputs()]),
    )


def _attributes(node: Any, locate: Locator, depth: int) -> dict[str, Any]:
    if node.kind() == "prim::Constant" and node.outputsAt(0).type().kind() == "EnumType":
        graph = _C.Graph()
        return {"value": _fetch(graph, graph.appendNode(graph.createClone(node, lambda value: value)).output())}
    if node.kind() in ("prim::GetAttr", "prim::SetAttr") and node.hasAttribute("name"):
        return {"name": node.s("name"), "type": [*node.inputs(), *node.outputs()][-1].type()}
    if node.kind() == "prim::Constant":
        try:
            value = node.outputsAt(0).toIValue()
        except RuntimeError:  # An instance of a class that Python doesn't have.
            return {}
        return {"value": value}
    if node.kind() == "prim::ConstantChunk":
        needed = [i + 1 for i, value in enumerate(node.outputs()) if value.uses()]
        return {**{name: node.i(name) for name in node.attributeNames()}, "needed": max(needed, default=0)}

    def subgraph(name: str) -> Block:
        graph = node.g(name).copy()
        _C._jit_pass_inline(graph)
        return _block(graph, graph, locate, depth + 1)

    readers = {"i": node.i, "s": node.s, "g": subgraph, "tys": lambda name: [*map(_type, node.tys(name))]}
    return {name: readers[node.kindOf(name)](name) for name in node.attributeNames() if node.kindOf(name) in readers}


def _numbers(values: Any) -> list[int]:
    return [value.unique() for value in values]


def _type(jit_type: Any) -> Type:
    kind = jit_type.kind().removesuffix("Type")
    nested = kind in ("Dict", "List", "Optional", "Tuple", "Union")
    return Type(kind, tuple(map(_type, jit_type.containedTypes())) if nested else (), jit_type.annotation_str)


def _place_in_source(node: Any) -> tuple[str, str]:
    """The module's path, and the line. Only the file's name is kept, as exported files get passed on."""
    modules = [step.partition("(")[0] for step in node.getModuleHierarchy().split(".")]
    module = ".".join(name for name in modules if name not in ("", "SELF", "UNKNOWN_INSTANCE"))
    report = node.sourceRange()
    if frames := _TRACED_AT.findall(report.partition("File ")[0]):
        # Innermost first; what follows the tracer's own frames is the code that called it.
        inside = frames[: next((i for i, (path, _) in enumerate(frames) if path.endswith("_trace.py")), None)]
        path, line = next((frame for frame in inside if not _IN_TORCH.search(frame[0])), frames[0])
        return module, f"{PurePath(path).name}:{line}"
    if match := _SCRIPTED_AT.search(report):
        return module, f"{PurePath(match[1]).name}:{match[2]}: {highlighted_line(report)}"
    return module, highlighted_line(report)
