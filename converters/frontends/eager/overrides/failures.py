"""An override assumes a call that PyTorch takes. When it trips over one that PyTorch does not, that is the error."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import TracedScalar
from atenforge.converters.frontends.eager.values.tensors import Traced, actual_of


class _NoValueError(Exception):
    """An argument has no value for the example inputs, or is code that must not run twice."""


def call_override(
    trace: Trace,
    override: Callable[..., Any],
    original: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    try:
        return override(trace, *args, **kwargs)
    except Exception:
        if trace.is_on_example_path and (error := _pytorchs_error(trace, original, args, kwargs)):
            raise error from None
        raise


def _pytorchs_error(
    trace: Trace, original: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Exception | None:
    with trace.paused():
        try:
            real_args, real_kwargs = pytree.tree_map(_real_copy, (args, kwargs))
            original(*real_args, **real_kwargs)
        except _NoValueError:
            return None
        except Exception as error:
            return error
    return None


def _real_copy(value: Any) -> Any:
    if isinstance(value, Traced | TracedScalar):
        value = actual_of(value.variable) if isinstance(value, Traced) else value.example
        if value is None:
            raise _NoValueError
    if callable(value) or isinstance(value, slice):  # A slice may hold traced numbers.
        raise _NoValueError
    return value.detach().clone() if isinstance(value, torch.Tensor) else value
