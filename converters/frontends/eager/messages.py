"""Tells text that only goes to an exception or a log from text that a model computes with."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import re
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import NamedTuple

from atenforge.converters.frontends.eager.rewriting.sources import is_standard, parsed

_REPORTING_CALL = re.compile(r"print|warn|log|info|debug|error|check|assert")


class _Lines(NamedTuple):
    raising: set[int]  # Nothing that is computed here, or in what is called from here, reaches a result.
    reporting: set[int]


def is_for_a_message(frames: Iterable[FrameType]) -> bool:
    """`frames` are those that are formatting a number, innermost first."""
    own = [frame for frame in frames if not is_standard(frame.f_code.co_filename)]
    if not own or own[0].f_lineno in _lines(own[0].f_code.co_filename).reporting:
        return True
    return is_raising(own)


def is_raising(frames: Iterable[FrameType]) -> bool:
    """Whether one of them is making the exception of a `raise` statement."""
    candidates = (frame for frame in frames if dis.opmap["RAISE_VARARGS"] in frame.f_code.co_code[::2])
    return any(frame.f_lineno in _lines(frame.f_code.co_filename).raising for frame in candidates)


@functools.lru_cache(maxsize=64)
def _lines(filename: str) -> _Lines:
    raising: list[ast.stmt] = []
    reporting: list[ast.stmt] = []
    tree = parsed("".join(linecache.getlines(filename))) or ast.Pass()
    for node in ast.walk(tree):
        match node:
            case ast.Raise():
                raising.append(node)
            case ast.Assert():
                reporting.append(node)
            case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name))) if _REPORTING_CALL.search(name):
                reporting.append(node)
    messages = _line_numbers([*raising, *reporting])
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        reporting += _preparations(function, messages)
    return _Lines(_line_numbers(raising), _line_numbers(reporting))


def _preparations(function: ast.FunctionDef, messages: set[int]) -> Iterator[ast.stmt]:
    """The assignments to variables that are read only in the lines of `messages`."""
    nodes = list(ast.walk(function))
    reads = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    names = {node.id for node in reads} - {node.id for node in reads if node.lineno not in messages}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)) if name in names:
                yield node


def _line_numbers(statements: Iterable[ast.stmt]) -> set[int]:
    return {line for node in statements for line in range(node.lineno, (node.end_lineno or 0) + 1)}
