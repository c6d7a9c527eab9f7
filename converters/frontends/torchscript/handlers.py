"""The nodes that are TorchScript's own, as opposed to operators that have lowerings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from atenforge.converters.frontends.torchscript.ir import Node

Function = TypeVar("Function", bound=Callable[..., Any])

_HANDLERS: dict[str, Callable[..., Any]] = {}


def handles(names: str) -> Callable[[Function], Function]:
    """Registers `function(evaluator, node, *inputs)` for these overloads; `aten::keys.*` is all of an op's.

    It may return NotImplemented, to leave the node to the op's lowering.
    """

    def register(function: Function) -> Function:
        _HANDLERS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def handler_of(node: Node) -> Callable[..., Any] | None:
    return _HANDLERS.get(node.overload) or _HANDLERS.get(f"{node.kind}.*")
