"""Operators that take graphs as arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch import fx

from atenforge.ops import UnsupportedError

if TYPE_CHECKING:
    from atenforge.converters.fx_graph import Walker


def _grad_region(walker: Walker, enabled: bool, body: fx.GraphModule, *operands: Any) -> Any:
    return walker.run(body.graph, operands)


def _autocast_region(
    walker: Walker, device: str, dtype: Any, enabled: bool, cache: bool, body: fx.GraphModule, *operands: Any
) -> Any:
    if enabled:
        raise UnsupportedError("autocast regions are not supported")
    return walker.run(body.graph, operands)


_HANDLERS: dict[str, Callable[..., Any]] = {
    "wrap_with_autocast": _autocast_region,
    "wrap_with_set_grad_enabled": _grad_region,
}


def call(walker: Walker, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if name not in _HANDLERS:
        raise UnsupportedError("no lowering")
    return _HANDLERS[name](walker, *args, **kwargs)
