"""Finds the syntax tree of a function that is running."""

from __future__ import annotations

import ast
import dis
import linecache
import sysconfig
from collections.abc import Iterator
from types import CodeType

Definition = ast.FunctionDef | ast.Lambda

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_TRACED_TYPES = {"Tensor", "bool", "float", "int"}


def is_standard(filename: str) -> bool:
    return filename.startswith((_STANDARD_LIBRARY, "<frozen")) and "site-packages" not in filename


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """It, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def definitions(code: CodeType, namespace: dict[str, object]) -> list[Definition]:
    """Those that start on its line: more than one, if they are lambdas. The caller may change them."""
    lines = linecache.getlines(code.co_filename, namespace)
    if len(lines) < code.co_firstlineno:
        return []
    # Parsing a whole file takes longer than tracing a small model.
    tree = (None if code.co_name == "<lambda>" else parsed(_block(code, lines))) or parsed("".join(lines))
    candidates = (node for node in ast.walk(tree or ast.Pass()) if isinstance(node, Definition))
    return [node for node in candidates if (_name(node), _first_line(node)) == (code.co_name, code.co_firstlineno)]


def _block(code: CodeType, lines: list[str]) -> str:
    """A function's text, at its own line numbers."""
    first = code.co_firstlineno - 1
    end = max(line or 0 for inner in nested_code(code) for _, _, line in inner.co_lines())
    indent = _indent(lines[first])
    while end < len(lines) and (lines[end].lstrip()[:1] in ("", "#", ")") or _indent(lines[end]) > indent):
        end += 1
    header = "\n" * (first - 1) + "if 1:\n" if indent else "\n" * first
    return header + "".join(lines[first:end])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def parsed(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except SyntaxError:
        return None


def _name(node: Definition) -> str:
    return node.name if isinstance(node, ast.FunctionDef) else "<lambda>"


def _first_line(node: Definition) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def asks_for_identity(code: CodeType) -> bool:
    """Whether it has `is True`, `is False` or a test such as `type(n) is int`, which no traced value can intercept."""
    for inner in nested_code(code):
        if "type" in inner.co_names and not _TRACED_TYPES.isdisjoint(inner.co_names):
            return True
        flags = (position for position, x in enumerate(inner.co_consts[:256]) if type(x) is bool)
        if any(bytes([dis.opmap["LOAD_CONST"], position, dis.opmap["IS_OP"]]) in inner.co_code for position in flags):
            return True
    return False
