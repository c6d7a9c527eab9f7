"""Calls of scripted functions and submodules, which another front end converts."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.control.flow import Flow
from atenforge.converters.engine.control.values import Abandoned, is_unknown
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.engine.variables import Variable
from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.trace import Path, Trace, current
from atenforge.converters.frontends.eager.values.lists import TracedList

# (the running conversion, the function, its args, its kwargs, its module's path) -> its result
ScriptCaller = Callable[[Flow, Any, Sequence[Any], Mapping[str, Any], str], Any]


@contextlib.contextmanager
def routed_to(caller: ScriptCaller | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for kind in internals.script_callables() if caller else ():
            stack.enter_context(internals.replaced(kind, "__call__", _routing(kind.__call__, caller)))  # type: ignore[arg-type]
        yield


def _routing(original: Callable[..., Any], caller: ScriptCaller) -> Callable[..., Any]:
    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        if (trace := current()) is None:
            return original(function, *args, **kwargs)
        if trace.plan.takes_gradients:
            trace.refuse("TorchScript", "the model takes gradients, which can't pass through scripted code")
        path = trace.stack.origin("").module
        with trace.lowering("TorchScript"):
            args, kwargs = pytree.tree_map(trace.used, (args, kwargs), is_leaf=lambda x: isinstance(x, runs.Run))
            variables = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Variable)]
            trace.memory.require_fresh(variables)
            before = [(cell, cell.value) for x in variables for cell in x.cell.ancestry()]
            result = caller(trace, function, args, kwargs, path)
            if is_unknown(result):
                raise Abandoned
            trace.note_writes(before, is_fixed=False, was_run=False)
            trace.lost_values |= trace.path is not Path.UNTAKEN
            return _outward(trace, result)

    return call


def _outward(trace: Trace, value: Any) -> Any:
    if isinstance(value, list):
        return TracedList.of(trace, [_outward(trace, item) for item in value])
    if isinstance(value, tuple):
        return tuple(_outward(trace, item) for item in value)
    if isinstance(value, dict):
        return {key: _outward(trace, item) for key, item in value.items()}
    return trace.outward(value)
