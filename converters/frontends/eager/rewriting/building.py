"""Small pieces of syntax that the rewrites are made of."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any, TypeVar

# Stands for the runtime's module until the code is compiled. A constant needs no name in the function's scope.
RUNTIME = "<atenforge's runtime>"

Syntax = TypeVar("Syntax", bound=ast.AST)


def at(place: Any, node: Syntax) -> Syntax:
    """Puts a new node, and the new nodes inside it, on the first line of `place`, where tracebacks will point."""
    pending: list[Any] = [node]
    while pending:
        current = pending.pop()
        if "lineno" in current._attributes:
            if hasattr(current, "lineno"):
                continue
            current.lineno = current.end_lineno = place.lineno
            current.col_offset = place.col_offset
            current.end_col_offset = place.end_col_offset if place.end_lineno == place.lineno else place.col_offset
        pending += ast.iter_child_nodes(current)
    return node


def runtime(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Constant(RUNTIME), function, ast.Load()), list(args), [])


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr | bool | None) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value if isinstance(value, ast.expr) else ast.Constant(value))


def signature(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def thunk(value: ast.expr, *parameters: str) -> ast.Lambda:
    return ast.Lambda(signature(*parameters), value)


def function(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    definition: Any = ast.parse("def f(): pass").body[0]  # With every field that this version of Python has.
    del definition.lineno
    definition.name, definition.args, definition.body = name, arguments, body or [ast.Pass()]
    return definition


def name_list(names: Iterable[str]) -> ast.Constant:
    return ast.Constant(tuple(sorted(names)))  # type: ignore[arg-type]


def never(statement: ast.stmt) -> ast.If:
    """The compiler drops it, but still gives its names their scope."""
    return ast.If(ast.Constant(False), [statement], [])
