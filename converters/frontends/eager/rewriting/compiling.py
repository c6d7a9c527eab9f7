"""Gives a function's rewritten code, which can take the place of its own."""

from __future__ import annotations
import __future__

import ast
import collections
import dis
import itertools
import warnings
import weakref
from types import CodeType, FunctionType
from typing import Any

from atenforge.converters.frontends.eager.rewriting import building, sources
from atenforge.converters.frontends.eager.rewriting.sources import Definition, nested_code
from atenforge.converters.frontends.eager.rewriting.statements import rewrite_function

_OPERATORS = {code for name, code in dis.opmap.items() if name.startswith(("BINARY_", "INPLACE_", "COMPARE_OP"))}
# A rewrite takes longer than a small model's export, and torch's own functions need theirs again and again.
_REWRITTEN: weakref.WeakKeyDictionary[CodeType, dict[object, CodeType | None]] = weakref.WeakKeyDictionary()


def rewritten_code(function: FunctionType, runtime: object) -> CodeType | None:
    """None if its source is missing, or is no longer what it was compiled from."""
    code = function.__code__
    # Code objects from two files or two classes may be equal.
    known, place = _REWRITTEN.setdefault(code, {}), (code.co_filename, function.__qualname__, runtime)
    if known.get(place) is None:
        known[place] = _rewritten_code(function, runtime)
    return known[place]


def _rewritten_code(function: FunctionType, runtime: object) -> CodeType | None:
    code = function.__code__
    for definition in sources.definitions(code, function.__globals__):
        _keep_only_the_body(definition)
        if _is_source_of(_compiled(definition, function), code):
            rewrite_function(definition)
            return _with_runtime(_compiled(definition, function), runtime)
    return None


def _keep_only_the_body(definition: Definition) -> None:
    """The function object keeps its decorators and defaults."""
    arguments = definition.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    if isinstance(definition, ast.FunctionDef):
        definition.decorator_list, definition.returns = [], None
    for parameter in ast.iter_child_nodes(arguments):
        parameter.annotation = None  # type: ignore[attr-defined]


def _compiled(definition: Definition, function: FunctionType) -> CodeType:
    """Inside a function that binds its free variables, and a class that mangles private names as its own does."""
    code = function.__code__
    free = list(code.co_freevars)
    owner = _owner(getattr(code, "co_qualname", function.__qualname__))
    header = f"def outer({', '.join(free)}):\n  {'pass' if owner in free else 'global ' + owner}\n  class {owner}: pass"
    module: Any = ast.parse(header)
    statement: Any = definition if isinstance(definition, ast.FunctionDef) else ast.Expr(definition)
    # The new code must have the same closure, even where the rewrite has dropped the last use of a variable.
    mention = [building.never(ast.Expr(building.load(name))) for name in free if statement is definition]
    body = definition.body
    if mention:
        statement.body = [*body, *(building.at(definition, x) for x in mention)]  # type: ignore[misc]
    module.body[0].body[1].body = [building.at(definition, statement)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        flags = code.co_flags & __future__.annotations.compiler_flag
        compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    definition.body = body
    _module, _outer, _class, result, *_ = nested_code(compiled)
    return result


def _owner(qualified_name: str) -> str:
    """The innermost class around a function. A name of underscores alone mangles nothing."""
    parts = qualified_name.split(".")
    classes = [part for part, following in itertools.pairwise(parts) if "<locals>" not in (part, following)]
    return classes[-1] if classes and classes[-1].isidentifier() else "____"


def _is_source_of(fresh: CodeType, running: CodeType) -> bool:
    """An import hook may have added to the running code, under names that no source can hold."""
    if fresh.co_freevars != running.co_freevars:
        return False
    ours, theirs = _vocabulary(fresh), _vocabulary(running)
    is_instrumented = any(name.startswith("@") for code in nested_code(running) for name in code.co_names)
    return ours.keys() <= theirs.keys() if is_instrumented else ours == theirs


def _vocabulary(code: CodeType) -> collections.Counter[Any]:
    """Its names, numbers and operators. Other details vary with the module around it."""
    words = collections.Counter[Any]()
    for inner in nested_code(code):
        words.update({*inner.co_names, *inner.co_varnames, *inner.co_cellvars} - {"AssertionError"})
        words.update(repr(x) for x in inner.co_consts if type(x) in (int, float))
        instructions = zip(inner.co_code[::2], inner.co_code[1::2], strict=True)
        words.update(instruction for instruction in instructions if instruction[0] in _OPERATORS)
    return words


def _with_runtime(code: CodeType, runtime: object) -> CodeType:
    def replaced(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _with_runtime(constant, runtime)
        return runtime if isinstance(constant, str) and constant == building.RUNTIME else constant

    return code.replace(co_consts=tuple(map(replaced, code.co_consts)))
