"""The two rules for imports: they form no circle, and a library declares the libraries that it imports.

At run time a test sees every file of its transitive deps, so Python alone would let a module import what its
library may not see. With the second rule, Bazel's visibility decides what a module can import.
"""

from __future__ import annotations

import ast
import dataclasses
import graphlib
from collections.abc import Collection, Iterator, Mapping, Sequence

_ROOT = "atenforge"


@dataclasses.dataclass(frozen=True)
class Import:
    module: str
    line: int
    runs: bool  # False under `if TYPE_CHECKING`.


@dataclasses.dataclass(frozen=True)
class Library:
    label: str
    srcs: Sequence[str]
    deps: Sequence[str]


def module_name(path: str) -> str:
    return f"{_ROOT}.{path.removesuffix('.py').replace('/', '.')}".removesuffix(".__init__")


def read_imports(sources: Mapping[str, str]) -> dict[str, list[Import]]:
    """What each module imports of the project, in functions too. `sources` has the texts by their paths."""
    modules = set(map(module_name, sources))
    found = {}
    for path, text in sources.items():
        package = [_ROOT, *path.split("/")[:-1]]
        found[module_name(path)] = [
            Import(module, statement.lineno, runs)
            for statement, runs in _statements(ast.parse(text, path))
            for module in dict.fromkeys(_named_modules(statement, package, modules))
            if module.partition(".")[0] == _ROOT
        ]
    return found


def _statements(node: ast.AST, runs: bool = True) -> Iterator[tuple[ast.Import | ast.ImportFrom, bool]]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node, runs
    for_types = node.body if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING" else []
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child, runs and child not in for_types)


def _named_modules(statement: ast.Import | ast.ImportFrom, package: list[str], modules: Collection[str]) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    start = package[: len(package) + 1 - statement.level] if statement.level else []
    base = ".".join([*start, *filter(None, [statement.module])])
    # `from a import b` names the module `a.b` if there is one, and otherwise something in `a`.
    return [f"{base}.{alias.name}" if f"{base}.{alias.name}" in modules else base for alias in statement.names]


def find_circle(imports: Mapping[str, Sequence[Import]]) -> list[str]:
    """Modules of which each imports the next, back to the first; empty if there are none."""
    graph = {module: [found.module for found in imported if found.runs] for module, imported in imports.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def undeclared_imports(libraries: Sequence[Library], imports: Mapping[str, Sequence[Import]]) -> Iterator[str]:
    """A message for each import, also for types alone, that the deps of its library don't provide."""
    by_label = {library.label: library for library in libraries}
    owners = {module_name(path): library.label for library in libraries for path in library.srcs}
    for library in libraries:
        allowed = {library.label}.union(*(_provided(dep, by_label) for dep in library.deps))
        for path in library.srcs:
            for found in imports[module_name(path)]:
                owner = owners.get(found.module, "no library")
                if owner not in allowed and not _needs_no_dep(module_name(path), found):
                    yield f"{path}:{found.line} imports {found.module}, of {owner}: not in the deps of {library.label}"


def _needs_no_dep(importer: str, found: Import) -> bool:
    """Python has run a module's enclosing packages before it, and the root names its lazy contents for types alone."""
    return importer.startswith(f"{found.module}.") or (importer == _ROOT and not found.runs)


def _provided(label: str, by_label: Mapping[str, Library]) -> set[str]:
    """The library itself. One that is named after its folder, as //ops is, also stands for its deps in that folder."""
    folder, _, name = label.partition(":")
    if folder.rpartition("/")[2] != name:
        return {label}
    inside = [dep for dep in by_label[label].deps if dep.startswith((f"{folder}:", f"{folder}/"))]
    return {label}.union(*(_provided(dep, by_label) for dep in inside))
