"""Operators that take graphs as arguments: control flow, and autocast and no_grad regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from torch import fx

from atenforge.converters.interpreter import read, wrap
from atenforge.ops import Builder, Dim, Tensor, UnsupportedError

if TYPE_CHECKING:
    from atenforge.converters.fx_graph import Walker


def _grad_region(walker: Walker, enabled: bool, body: fx.GraphModule, *operands: Any) -> Any:
    return walker.run(body.graph, operands)


def _autocast_region(
    walker: Walker, device: str, dtype: Any, enabled: bool, cache: bool, body: fx.GraphModule, *operands: Any
) -> Any:
    outer = walker.autocast_devices
    walker.autocast_devices = outer | {device} if enabled else outer - {device}
    try:
        return walker.run(body.graph, operands)
    finally:
        walker.autocast_devices = outer


def _cond(walker: Walker, condition: Any, then: fx.GraphModule, otherwise: fx.GraphModule, operands: list[Any]) -> Any:
    g, values = walker.g, read(operands)
    pattern: list[Any] = []

    def branch(body: fx.GraphModule) -> list[Tensor]:
        pattern[:] = _run_pure(walker, body, values)
        return _tensors(g, pattern)

    return wrap(_like(g, pattern, g.cond(read(condition), lambda: branch(then), lambda: branch(otherwise))))


def _while_loop(
    walker: Walker, test: fx.GraphModule, body: fx.GraphModule, state: list[Any], captured: list[Any]
) -> Any:
    g, state, captured = walker.g, read(state), read(captured)

    def run(graph: fx.GraphModule, tensors: Sequence[Tensor]) -> list[Tensor]:
        return _tensors(g, _run_pure(walker, graph, [*_like(g, state, tensors), *captured]))

    final = g.loop(lambda _, *now: run(body, now), _tensors(g, state), while_=lambda *now: run(test, now)[0])
    return wrap(_like(g, state, final))


def _scan(walker: Walker, body: fx.GraphModule, state: list[Any], sequences: list[Any], captured: list[Any]) -> Any:
    """torch.scan has already moved the scanned dim to the front, and reversed it if asked."""
    g, sequences, captured = walker.g, read(sequences), read(captured)
    pattern: list[Any] = []

    def step(index: Dim, *now: Tensor) -> list[Tensor]:
        pattern[:] = _run_pure(walker, body, [*now, *(g.select(x, 0, index) for x in sequences), *captured])
        return _tensors(g, pattern)

    results = iter(g.loop(step, read(state), count=sequences[0].shape[0]))
    return wrap([None if x is None else next(results) for x in pattern])


def _map(walker: Walker, body: fx.GraphModule, sequences: list[Any], captured: list[Any]) -> Any:
    return _scan(walker, body, [], sequences, captured)


def _run_pure(walker: Walker, body: fx.GraphModule, operands: Sequence[Any]) -> list[Any]:
    variables = wrap(operands)
    checks = walker.interpreter.checks
    outer, checks.passed[0] = checks.passed[0], True
    try:
        results = read(walker.scoped().run(body.graph, variables))
        results = results if isinstance(results, list) else [results]
        if checks.passed[0] is not True:
            results = _like(walker.g, results, checks.attach(_tensors(walker.g, results)))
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
    "wrap_with_autocast": _autocast_region,
    "wrap_with_set_grad_enabled": _grad_region,
}


def call(walker: Walker, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if name not in _HANDLERS:
        raise UnsupportedError("no lowering")
    return _HANDLERS[name](walker, *args, **kwargs)
