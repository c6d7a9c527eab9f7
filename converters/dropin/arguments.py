"""A dict at the end of the arguments: keywords to the legacy exporter, and one more argument to the new one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch

from atenforge.converters.errors import CaptureError, warn

Result = TypeVar("Result")


def with_arguments(
    action: Callable[[Any, Mapping[str, Any] | None], Result],
    model: Any,
    args: Any,
    kwargs: Mapping[str, Any] | None,
    *,
    is_legacy: bool,
) -> Result:
    """Calls `action(args, kwargs)`. The dict is an argument if the model runs with it as one, else keywords."""
    *others, last = args if isinstance(args, tuple) and args else (args,)
    if type(last) is not dict or (signature := _signature(model)) is None:
        return action(args, kwargs)
    order = [name for name in signature.parameters if name in last]
    keywords = {name: last[name] for name in order} | last | dict(kwargs or {})
    if not _binds(signature, others, keywords):
        return action(args, kwargs)
    if is_legacy or not _binds(signature, [*others, last], kwargs or {}):
        return action(tuple(others), keywords)
    try:
        result = action(args, kwargs)
    except CaptureError:
        return action(tuple(others), keywords)
    if last and len(order) == len(last):
        warn(f"the dict of {', '.join(order)} was passed to the model as one argument; for keywords, use kwargs=")
    return result


def _signature(model: Any) -> inspect.Signature | None:
    """None for a captured or compiled model, whose arguments are fixed."""
    function = model.forward if isinstance(model, torch.nn.Module) else model
    return inspect.signature(function) if inspect.isfunction(function) or inspect.ismethod(function) else None


def _binds(signature: inspect.Signature, args: list[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True
