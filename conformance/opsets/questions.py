"""Finds where a module asks about its target, and records the answers that each such question gets.

A question is a comparison or a call on `g.opset` or `g.target`, a flag of the target, or `g.runs(...)`. The module's
functions are compiled again with a recorder round each, and get that code for the rest of the process.
"""

from __future__ import annotations

import ast
import dataclasses
import inspect
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

from atenforge.ops.core.backports.table import _BACKPORTS
from atenforge.ops.runtimes.onnxruntime.tables import REPAIRS

_RECORDER = "__answered__"


def watch(module: ModuleType) -> dict[str, set[bool]]:
    """For each question, named as `module.function: code`, the answers so far."""
    source = inspect.getsource(module)
    if not any(word in source for word in (".opset", ".target", ".runs(")):
        return {}
    recorders = _Recorders(module.__name__.removeprefix("atenforge.ops."))
    tree = ast.fix_missing_locations(recorders.visit(ast.parse(source)))

    def answered(question: str, answer: Any) -> Any:
        recorders.answers[question].add(bool(answer))
        return answer

    vars(module)[_RECORDER] = answered
    _swap_code(module, compile(tree, inspect.getfile(module), "exec", dont_inherit=True))
    return recorders.answers


def watch_replacements() -> dict[str, bool]:
    """For each backport, and each repair that has a `fixed_in`, whether it has replaced a node so far."""
    used: dict[str, bool] = {}

    def watched(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def replace(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            used[name] |= result is not None
            return result

        used[name] = False
        return replace

    for op, (opset, function) in _BACKPORTS.items():
        _BACKPORTS[op] = opset, watched(f"{op} before opset {opset}", function)
    for op, repairs in REPAIRS._by_op.items():
        for i, repair in enumerate(repairs):
            if repair.fixed_in:
                name = f"repair {i} of {op}, before {repair.fixed_in}"
                repairs[i] = dataclasses.replace(repair, function=watched(name, repair.function))
    return used


def _swap_code(holder: object, code: CodeType) -> None:
    for inner in (constant for constant in code.co_consts if isinstance(constant, CodeType)):
        member = vars(holder).get(inner.co_name)
        if inspect.isclass(member):
            _swap_code(member, inner)
        elif inspect.isfunction(member):
            inspect.unwrap(member).__code__ = inner


def _is_of_target(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and (node.attr in ("opset", "target", "runs") or _is_of_target(node.value))


def _is_question(node: ast.AST) -> bool:
    return _is_of_target(node) or (
        isinstance(node, ast.Call | ast.Compare) and any(map(_is_of_target, ast.iter_child_nodes(node)))
    )


class _Recorders(ast.NodeTransformer):
    def __init__(self, module: str) -> None:
        self._place = module
        self.answers: dict[str, set[bool]] = {}

    def visit(self, node: ast.AST) -> Any:
        sets_target = isinstance(node, ast.Assign) and any(map(_is_of_target, ast.walk(node.targets[0])))
        if sets_target or isinstance(node, ast.Raise):
            return node
        if isinstance(node, ast.expr) and _is_question(node):
            question = f"{self._place}: {ast.unparse(node)}"
            self.answers[question] = set()
            return ast.Call(ast.Name(_RECORDER, ast.Load()), [ast.Constant(question), node], [])
        outer = self._place
        self._place += f".{node.name}" if isinstance(node, ast.FunctionDef) else ""
        self.generic_visit(node)
        self._place = outer
        return node
