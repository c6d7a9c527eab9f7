"""A call of TorchScript code from a model that another front end is converting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from atenforge.converters.engine.control.flow import Flow
from atenforge.converters.engine.control.memory import Memory, own_places
from atenforge.converters.engine.layouts import Layouts
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.frontends.torchscript import arguments, internals
from atenforge.converters.frontends.torchscript.evaluator import Evaluator
from atenforge.converters.frontends.torchscript.source import strides_matter
from atenforge.converters.frontends.torchscript.storage import Storage
from atenforge.ops import UnsupportedError


def call_script(outer: Flow, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], path: str) -> Any:
    """Takes and gives the engine's values. `path` is the name of the module that has the method."""
    script = internals.script_of(function)
    assert script is not None
    memory = Memory()
    storage = Storage(outer.g, memory)
    layouts = outer.layouts if outer.layouts.enabled else Layouts(enabled=strides_matter(script))
    named = {*kwargs, *(parameter.name for parameter in script.parameters[: len(args)])}
    given = arguments.bind(script, args, kwargs)
    inputs = [value if name in named else storage.load(value) for name, value in given.items()]
    owner = [] if script.owner is None else [storage.load(script.owner, path)]
    results = Evaluator(outer.interpreter, layouts, memory, storage).run(script.body, [*owner, *inputs])
    memory.require_fresh([*results, *inputs])
    if updated := storage.updated():
        raise UnsupportedError(f"it updates {', '.join(updated.values())}, and ONNX keeps no state between runs")
    for result in pytree.tree_leaves(results):
        own = own_places(result)
        if partners := {key: place for key, place in memory.with_partners(own).items() if key not in own}:
            outer.memory.entangle(result, partners)
    return results[0] if len(results) == 1 else tuple(results)
