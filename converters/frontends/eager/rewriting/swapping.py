"""Gives functions their rewritten code for the length of an export.

Only `__code__` changes, so closures, defaults, decorators and every reference to the function keep working. A function
that is made anew in each run gets its code from the one that defines it, so that one is rewritten too.

A function without source can't be rewritten. The most that can be done for it is to shadow some built-in functions.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import gc
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType, FrameType, FunctionType
from typing import Any

from atenforge.converters.frontends.eager.rewriting.compiling import rewritten_code
from atenforge.converters.frontends.eager.rewriting.sources import asks_for_identity, nested_code

# How often a site may turn up in the same code, each time in another function object.
_MOST_ATTEMPTS = 8
# Not `int` and the other classes, which are more than what a call of them gives.
_SHADOWED = ("all", "any", "len", "max", "min", "sorted", "sum")


class Rewriter:
    def __init__(self, runtime: Any) -> None:
        self._runtime = runtime
        self._originals: dict[FunctionType, CodeType] = {}
        # These go by the ids of code objects, and hold them.
        self._rewritten: dict[int, tuple[CodeType, CodeType | None]] = {}
        self._final: dict[int, CodeType] = {}  # Rewritten already, or beyond rewriting.
        self._attempts: collections.Counter[int] = collections.Counter()
        self._namespaces: dict[int, dict[str, Any]] = {}  # The globals of functions without source.

    def may_rewrite(self, code: CodeType) -> bool:
        return id(code) not in self._final

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        try:
            for function, code in self._originals.items():
                function.__code__ = self._rewritten[id(code)][1] or code
            yield
        finally:
            for function, code in self._originals.items():
                function.__code__ = code

    @contextlib.contextmanager
    def shadowing(self) -> Iterator[None]:
        """For the length of one call of the model, so that it is not taken for a change that the model made."""
        added = [(space, name) for space in self._namespaces.values() for name in _SHADOWED if name not in space]
        try:
            for namespace, name in added:
                namespace[name] = self._through_runtime(getattr(builtins, name))
            yield
        finally:
            for namespace, name in added:
                namespace.pop(name, None)

    def _through_runtime(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._runtime.callee(function)(*args, **kwargs)

    def rewrite(self, stacks: Sequence[Sequence[FrameType]]) -> None:
        """Takes the stacks at some sites, innermost frame first, once their run has ended."""
        by_code = collections.defaultdict(list)
        for stack in stacks:
            by_code[id(stack[0].f_code)].append(stack)
        for key, found in by_code.items():
            code = found[0][0].f_code
            self._attempts[key] += 1
            frames = {id(frame): frame for stack in found for frame in stack if _contains(frame.f_code, code)}
            functions = [function for frame in frames.values() for function in _running_in(frame)]
            if self._attempts[key] > 1 or not functions:
                functions += [*_functions_with(code, gc.get_referrers(code)), *_definers(code, found[0][0].f_globals)]
            swapped = [self._swap(function) for function in dict.fromkeys(functions)]
            is_nested = "<locals>" in getattr(code, "co_qualname", "<locals>")
            may_find_more = is_nested and self._attempts[key] == 1
            if not (any(swapped) or may_find_more) or self._attempts[key] == _MOST_ATTEMPTS:
                self._final[key] = code

    def rewrite_identity_tests(self, functions: Iterable[FunctionType]) -> None:
        """No run would show that these need it."""
        for function in functions:
            if asks_for_identity(function.__code__):
                self._swap(function)

    def _swap(self, function: FunctionType) -> bool:
        code = function.__code__
        if not self.may_rewrite(code):
            return False
        if id(code) not in self._rewritten:
            self._rewritten[id(code)] = code, rewritten_code(function, self._runtime)
        if (new := self._rewritten[id(code)][1]) is None:
            is_new = id(function.__globals__) not in self._namespaces
            self._namespaces[id(function.__globals__)] = function.__globals__
            return is_new
        self._final |= {id(inner): inner for inner in nested_code(new)}
        self._originals[function], function.__code__ = code, new
        return True


def _contains(outer: CodeType, inner: CodeType) -> bool:
    return any(code is inner for code in nested_code(outer))


def _functions_with(code: CodeType, objects: Sequence[Any]) -> list[FunctionType]:
    return [x for x in objects if type(x) is FunctionType and x.__code__ is code]


def _running_in(frame: FrameType) -> list[FunctionType]:
    """A frame that has ended still refers to its function, from Python 3.11 on."""
    return _functions_with(frame.f_code, gc.get_referents(frame))


def _definers(code: CodeType, namespace: dict[str, Any]) -> Iterator[FunctionType]:
    """The functions and methods of a module in which `code` is defined."""
    classes = [x for x in namespace.values() if type(x) is type or inspect.isclass(x)]
    for member in [*namespace.values(), *(member for owner in classes for member in vars(owner).values())]:
        while type(member) in (FunctionType, staticmethod, classmethod):
            if type(member) is FunctionType and _contains(member.__code__, code):
                yield member
            member = getattr(member, "__wrapped__", None)
