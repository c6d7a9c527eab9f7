"""Control flow that torch.export recorded as operators: `cond`, `while_loop`, `scan` and `map`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.variables import read, wrap
from atenforge.ops import Builder, Dim, Tensor, UnsupportedError

# Converts one of the operator's graphs, on these operands.
Body = Callable[[Sequence[Any]], Any]


def _cond(interpreter: Interpreter, condition: Any, then: Body, otherwise: Body, operands: list[Any]) -> Any:
    g, values = interpreter.g, read(operands)
    pattern: list[Any] = []

    def branch(body: Body) -> list[Tensor]:
        pattern[:] = _run_pure(interpreter, body, values)
        return _tensors(g, pattern)

    return wrap(_like(g, pattern, g.cond(read(condition), lambda: branch(then), lambda: branch(otherwise))))


def _while_loop(interpreter: Interpreter, test: Body, body: Body, state: list[Any], captured: list[Any]) -> Any:
    g, state, captured = interpreter.g, read(state), read(captured)

    def run(graph: Body, tensors: Sequence[Tensor]) -> list[Tensor]:
        return _tensors(g, _run_pure(interpreter, graph, [*_like(g, state, tensors), *captured]))

    final = g.loop(lambda _, *now: run(body, now), _tensors(g, state), while_=lambda *now: run(test, now)[0])
    return wrap(_like(g, state, final))


def _scan(interpreter: Interpreter, body: Body, state: list[Any], sequences: list[Any], captured: list[Any]) -> Any:
    """torch.scan has already moved the scanned dim to the front, and reversed it if asked."""
    g, sequences, captured = interpreter.g, read(sequences), read(captured)
    pattern: list[Any] = []

    def step(index: Dim, *now: Tensor) -> list[Tensor]:
        pattern[:] = _run_pure(interpreter, body, [*now, *(g.select(x, 0, index) for x in sequences), *captured])
        return _tensors(g, pattern)

    results = iter(g.loop(step, read(state), count=sequences[0].shape[0]))
    return wrap([None if x is None else next(results) for x in pattern])


def _map(interpreter: Interpreter, body: Body, sequences: list[Any], captured: list[Any]) -> Any:
    return _scan(interpreter, body, [], sequences, captured)


def _run_pure(interpreter: Interpreter, body: Body, operands: Sequence[Any]) -> list[Any]:
    variables = wrap(operands)
    checks = interpreter.checks
    outer, checks.passed[0] = checks.passed[0], True
    try:
        results = read(body(variables))
        results = results if isinstance(results, list) else [results]
        if checks.passed[0] is not True:
            results = _like(interpreter.g, results, checks.attach(_tensors(interpreter.g, results)))
    finally:
        checks.passed[0] = outer
    if any(after is not before for before, after in zip(operands, read(variables), strict=True)):
        raise UnsupportedError("its body writes to a tensor from outside: clone that tensor and return it")
    return results


def _tensors(g: Builder, values: Sequence[Any]) -> list[Tensor]:
    return [g.tensor(value) for value in values if value is not None]


def _like(g: Builder, pattern: Sequence[Any], tensors: Sequence[Tensor]) -> list[Any]:
    """Undoes `_tensors`: scalars and Nones are back where `pattern` has them."""
    remaining = iter(tensors)
    return [x if x is None else next(remaining) if isinstance(x, Tensor) else g.item(next(remaining)) for x in pattern]


_HANDLERS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "map_impl": _map,
    "scan": _scan,
    "while_loop": _while_loop,
}


def call(interpreter: Interpreter, name: str, args: list[Any]) -> Any:
    if name not in _HANDLERS:
        raise UnsupportedError("no lowering")
    return _HANDLERS[name](interpreter, *args)
