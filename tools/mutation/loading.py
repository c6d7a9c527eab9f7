"""Imports the lowerings from memory, one of them with a fault, and notes which of their statements run."""

from __future__ import annotations

import ast
import builtins
import importlib.abc
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

from .mutants import Module

_PROBE = "__mutation_probe__"
# A module's name, and the first line of a statement.
Line = tuple[str, int]


def probed(module: Module, source: str) -> CodeType:
    """With a call before each statement of a function, which is far cheaper than tracing."""
    tree = ast.parse(source)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for node in {inner for function in functions for inner in ast.walk(function)}:
        for field in ("body", "orelse"):
            if isinstance(statements := getattr(node, field, None), list):
                setattr(node, field, [part for s in statements for part in (_probe(module, s), s)])
    return compile(tree, module.path, "exec", dont_inherit=True)


def _probe(module: Module, statement: ast.stmt) -> ast.stmt:
    probe = ast.parse(f"{_PROBE}({(module.name, statement.lineno)})").body[0]
    for node in ast.walk(probe):
        ast.copy_location(node, statement)
    return probe


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, codes: Mapping[str, CodeType]) -> None:
        self._codes = codes
        self.reached: set[Line] = set()

    def install(self) -> None:
        """For the rest of the process."""
        setattr(builtins, _PROBE, self.reached.add)
        for name in self._codes.keys() & sys.modules.keys():
            _swap_functions(sys.modules[name], self._codes[name])
        sys.meta_path.insert(0, self)

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname not in self._codes:
            return None
        return importlib.util.spec_from_file_location(fullname, self._codes[fullname].co_filename, loader=self)

    def exec_module(self, module: ModuleType) -> None:
        exec(self._codes[module.__name__], vars(module))


def _swap_functions(module: ModuleType, code: CodeType) -> None:
    """For a module that the capture has imported already. It can't run twice, as it defines ops of its own."""
    codes = {(c.co_filename, c.co_firstlineno): c for c in code.co_consts if isinstance(c, CodeType)}
    values = [item for value in vars(module).values() for item in (value if isinstance(value, tuple) else [value])]
    for function in map(inspect.unwrap, filter(inspect.isfunction, values)):
        old = function.__code__
        function.__code__ = codes.get((old.co_filename, old.co_firstlineno), old)
