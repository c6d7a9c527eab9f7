"""`atenforge.export` for tests of lowerings. It takes only modules and functions, and so depends on less."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from atenforge.converters.frontends.eager import calls, trace
from atenforge.converters.frontends.eager.source import EagerSource
from atenforge.converters.program import Program
from atenforge.converters.request import Request


def export(model: Any, args: tuple[Any, ...], **options: Any) -> Program:
    return Request.of(EagerSource(model, args, {}), **options).convert().program


def past_the_dispatcher(op: Any) -> Callable[..., Any]:
    """For an op that only TorchScript calls, and that the capture would not see."""

    def call(*args: Any, **kwargs: Any) -> Any:
        running = trace.current()
        return calls.call(running, op, *args, **kwargs) if running else op(*args, **kwargs)

    return call


def as_a_graph_node(op: Any) -> Callable[..., Any]:
    """The capture leaves a call with no tensors to PyTorch. Its lowering runs for a node of an exported program."""

    def call(*args: Any) -> Any:
        running = trace.current()
        return running.interpreter.call(op, args, {}) if running else op(*args)

    return call
