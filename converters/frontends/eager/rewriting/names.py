"""Which variables a piece of code reads and binds."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (*FUNCTIONS, ast.ClassDef)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node below these, but none inside a nested function or class."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def reads(node: ast.AST | None) -> set[str]:
    """It may give too many, but never too few."""
    if node is None:
        return set()
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    if isinstance(node, ast.Nonlocal):
        return set(node.names)
    found = set[str]().union(*map(reads, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        found.add(node.target.id)
    elif isinstance(node, COMPREHENSIONS):
        return (found - binds(loop.target for loop in node.generators)) | reads(node.generators[0].iter)
    elif isinstance(node, ast.Lambda):
        return (found - parameters(node)) | reads(node.args)
    elif isinstance(node, ast.FunctionDef):
        own = (parameters(node) | binds(node.body)) - declared(node.body, ast.Nonlocal)
        return (found - own).union(reads(node.args), *map(reads, node.decorator_list))
    return found


def binds(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that are assigned or deleted in this scope."""
    found: set[str] = set()
    own_targets: set[int] = set()  # A comprehension's are in a scope of its own.
    for node in in_scope(nodes):
        if isinstance(node, ast.comprehension):
            own_targets.update(map(id, ast.walk(node.target)))
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and id(node) not in own_targets:
                found.add(node.id)
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.stmt | ast.ExceptHandler | ast.pattern):
            name = getattr(node, "name", None) or getattr(node, "rest", None)
            found.update([name] if isinstance(name, str) else [])
    return found


def parameters(function: ast.FunctionDef | ast.Lambda) -> set[str]:
    return {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}


def declared(body: Iterable[ast.stmt], kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in in_scope(body) if isinstance(node, kind) for name in node.names}


def captured(body: Iterable[ast.stmt]) -> set[str]:
    """The names that a nested function or a generator may read at any later time."""
    nodes = list(in_scope(body))
    used_at_once = {id(argument) for node in nodes if isinstance(node, ast.Call) for argument in node.args}
    generators = [node for node in nodes if isinstance(node, ast.GeneratorExp) and id(node) not in used_at_once]
    return set[str]().union(*map(reads, [*generators, *(node for node in nodes if isinstance(node, _SCOPES))]))
