"""`symbolic()` on a `torch.autograd.Function`.

While an export lasts, such a function's `forward` is swapped for a call of an operator of ours. Its kernel is
the real `forward`, which the capture therefore runs but does not trace, and its lowering is `symbolic`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn
from unittest import mock

import torch
from torch.autograd.function import FunctionCtx

from atenforge.converters.dropin.custom_ops.examples import run_without_values
from atenforge.converters.dropin.custom_ops.fragments import open_sized
from atenforge.converters.dropin.custom_ops.symbolic_graph import SymbolicGraph
from atenforge.converters.engine.torch_internals import SYMBOLIC_TYPES, pytree
from atenforge.converters.errors import ExportError
from atenforge.ops import Builder, Like, Tensor, UnsupportedError
from atenforge.ops.core import registry

_OPERATOR = "atenforge::symbolic"


@dataclasses.dataclass
class _Application:
    function: Any
    forward: Callable[..., Any]
    leaves: list[Any]
    structure: Any
    result: Any = None  # That of `forward` if it has run, or else that of `symbolic`.

    def arguments(self, tensors: Sequence[Any], numbers: Sequence[Any]) -> Any:
        tensor, number = iter(tensors), iter(numbers)
        leaves = [
            next(tensor) if isinstance(x, torch.Tensor) else next(number) if isinstance(x, SYMBOLIC_TYPES) else x
            for x in self.leaves
        ]
        return pytree.tree_unflatten(leaves, self.structure)


_APPLICATIONS: list[_Application] = []


@contextlib.contextmanager
def through_symbolics() -> Iterator[None]:
    earlier = len(_APPLICATIONS)
    with contextlib.ExitStack() as swaps:

        def swap(function: Any) -> None:
            if hasattr(function, "symbolic"):
                for name, stand_in in (("forward", _forward_through_operator), ("backward", _refuse_gradient)):
                    swaps.enter_context(_replaced(function, name, _in_this_thread(function, name, stand_in)))

        for function in _subclasses(torch.autograd.Function):
            swap(function)
        # For the functions that the model defines as it runs.
        swaps.enter_context(mock.patch.object(torch.autograd.Function, "__init_subclass__", classmethod(swap)))
        swaps.enter_context(registry.overriding({_OPERATOR: _lower}))
        swaps.callback(_APPLICATIONS.__delitem__, slice(earlier, None))
        yield


def _subclasses(kind: Any) -> set[Any]:
    return {found for child in kind.__subclasses__() for found in (child, *_subclasses(child))}


def _replaced(function: Any, name: str, method: Callable[..., Any]) -> contextlib.AbstractContextManager[Any]:
    return mock.patch.object(function, name, staticmethod(method))


def _in_this_thread(function: Any, name: str, stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """Other threads may be training with the same function."""
    exporting, original = threading.get_ident(), getattr(function, name)
    original = getattr(original, "before_export", original)  # It may be inherited from one that is swapped.

    @functools.wraps(original)
    def method(*args: Any) -> Any:
        return stand_in(function, original, args) if threading.get_ident() == exporting else original(*args)

    method.before_export = original  # type: ignore[attr-defined]
    return method


def _refuse_gradient(function: Any, backward: Callable[..., Any], args: tuple[Any, ...]) -> NoReturn:
    raise ExportError(f"can't take a gradient through {function.__name__}, which has a symbolic()")


def _forward_through_operator(function: Any, forward: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    if args and isinstance(args[0], FunctionCtx):
        # The real context must not be handed tensors from outside the trace.
        context, args = FunctionCtx(), args[1:]
        context.needs_input_grad = (False,) * len(args)  # type: ignore[attr-defined]
        forward = functools.partial(forward, context)
    application = _Application(function, forward, *pytree.tree_flatten(args))
    tensors = [x for x in application.leaves if isinstance(x, torch.Tensor)]
    _APPLICATIONS.append(application)
    numbers = [x for x in application.leaves if isinstance(x, SYMBOLIC_TYPES)]
    results = iter(_operator()(tensors, numbers, len(_APPLICATIONS) - 1))
    return pytree.tree_map_only((torch.Tensor, Tensor), lambda _: next(results), application.result)


@functools.cache
def _operator() -> Any:
    # The tag keeps the capture from taking a placeholder's results for constants.
    schema = "(Tensor[] tensors, Scalar[] numbers, int application) -> Tensor[]"
    torch.library.define(_OPERATOR, schema, tags=[torch.Tag.nondeterministic_seeded])
    torch.library.impl(_OPERATOR, "default", _forward)
    return torch.ops.atenforge.symbolic.default


def _forward(tensors: Sequence[torch.Tensor], numbers: Sequence[Any], index: int) -> list[torch.Tensor]:
    application = _APPLICATIONS[index]
    # Copies, since the operator promises neither to write to its arguments nor to return them.
    application.result = application.forward(*application.arguments([x.clone() for x in tensors], numbers))
    return [x for x in pytree.tree_leaves(application.result) if isinstance(x, torch.Tensor)]


def _lower(g: Builder, tensors: Sequence[Tensor], numbers: Sequence[Any], index: int) -> list[Tensor]:
    application = _APPLICATIONS[index]
    name = application.function.__name__

    def in_torch() -> list[Like]:
        if application.result is None:
            run_without_values(_forward, (tensors, numbers, index), {})
        return open_sized(pytree.tree_leaves(application.result))

    try:
        result = SymbolicGraph(g).call(application.function.symbolic, application.arguments(tensors, numbers), in_torch)
    except Exception as error:
        raise UnsupportedError(f"{name}.symbolic failed: {error}") from error
    results: list[Tensor] = pytree.tree_leaves(result)
    if application.result is None:
        application.result = result
    elif len(results) != len(in_torch()):
        raise UnsupportedError(f"{name}.symbolic gives {len(results)} results, but its forward {len(in_torch())}")
    return results
