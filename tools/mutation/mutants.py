"""Every mutant of a module, and a seeded sample of them that outlasts edits to other lines."""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from .faults import KINDS, Surroundings

# So that a small family is not left out of a sample.
_LEAST_IN_A_FAMILY = 3


@dataclasses.dataclass(frozen=True)
class Module:
    family: str
    name: str
    path: str
    source: str

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.source)


@dataclasses.dataclass(frozen=True)
class Mutant:
    id: str
    module: Module
    kind: str
    # The module's statement that holds it, and the innermost one.
    definition: ast.stmt
    statement: ast.stmt
    node: Any
    replacement: str

    @property
    def runs_at_import(self) -> bool:
        return self.statement is self.definition

    def source(self) -> str:
        """The module with the fault. Every line keeps its number."""
        lines, node = self.module.source.encode().splitlines(keepends=True), self.node
        before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
        padded = self.replacement + "\n" * (node.end_lineno - node.lineno)
        return before.decode() + (padded if isinstance(node, ast.stmt) else f"({padded})") + after.decode()

    def __str__(self) -> str:
        place = f"ops/{self.module.name.removeprefix('atenforge.ops.').replace('.', '/')}.py"
        change = f"{ast.unparse(self.node)} -> {self.replacement}"
        return f"{self.id} {place}:{self.node.lineno}:{self.node.col_offset + 1} {self.kind}: {change}"


def defined_names(definition: ast.stmt) -> list[str]:
    if isinstance(definition, ast.FunctionDef | ast.ClassDef):
        return [definition.name]
    return [n.id for n in ast.walk(definition) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


def mutants_of(module: Module) -> Iterator[Mutant]:
    functions = {node.name: node for node in module.tree.body if isinstance(node, ast.FunctionDef)}
    lines = module.source.splitlines()
    seen: collections.Counter[tuple[str, ...]] = collections.Counter()
    for definition in module.tree.body:
        owner = " ".join(defined_names(definition))
        for node, statement, function in _sites(definition, definition, None):
            for kind in KINDS:
                for changed in kind(node, Surroundings(function, functions)):
                    # Only an `if`'s condition is replaced, so that its body stays as it is written.
                    old, new = (node.test, changed.test) if isinstance(changed, ast.If) else (node, changed)
                    before, after = ast.unparse(old), ast.unparse(new)
                    identity = (module.name, owner, kind.__name__, lines[old.lineno - 1].strip(), before, after)
                    seen[identity] += 1
                    if before != after:
                        name = _digest(*identity, seen[identity])[:8]
                        yield Mutant(name, module, kind.__name__, definition, statement, old, after)


def _sites(
    node: Any, statement: ast.stmt, function: ast.FunctionDef | None
) -> Iterator[tuple[Any, ast.stmt, ast.FunctionDef | None]]:
    """The nodes that decide results: no messages, types, assertions or names of overloads."""
    if isinstance(node, ast.Raise | ast.Assert | ast.JoinedStr | ast.arguments | ast.pattern):
        return
    if isinstance(node, ast.keyword) and node.arg in ("strict", "frozen"):
        return
    if isinstance(node, ast.Attribute) and ast.unparse(node).startswith(("aten.", "prims.", "torch.ops.")):
        return
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
        return
    statement = node if isinstance(node, ast.stmt) else statement
    function = node if isinstance(node, ast.FunctionDef) else function
    yield node, statement, function
    types = (getattr(node, "annotation", None), getattr(node, "returns", None))
    for child in ast.iter_child_nodes(node):
        if child not in types:
            yield from _sites(child, statement, function)


def sample(mutants: Iterable[Mutant], count: int, seed: int) -> list[Mutant]:
    """The `count` with the lowest hashes, and more of a family that has too few among those."""
    taken: collections.Counter[str] = collections.Counter()
    chosen = []
    for position, mutant in enumerate(sorted(mutants, key=lambda mutant: _digest(seed, mutant.id))):
        taken[mutant.module.family] += 1
        if position < count or taken[mutant.module.family] <= _LEAST_IN_A_FAMILY:
            chosen.append(mutant)
    return sorted(chosen, key=lambda mutant: (mutant.module.name, mutant.node.lineno))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
