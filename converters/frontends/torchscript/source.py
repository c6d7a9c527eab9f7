"""A TorchScript model with its example inputs, as `export` takes it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from atenforge.converters.engine.boundary import Converted, Naming, finish
from atenforge.converters.engine.control.memory import Memory
from atenforge.converters.engine.control.runs import Run
from atenforge.converters.engine.control.values import Raised
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.layouts import Layouts
from atenforge.converters.engine.stand_ins import carried_state, refuse_state
from atenforge.converters.engine.torch_internals import pytree
from atenforge.converters.engine.variables import Variable
from atenforge.converters.errors import ExportError, UnsupportedModelError
from atenforge.converters.frontends.source import Source

# These register the handlers of TorchScript's own nodes.
from atenforge.converters.frontends.torchscript import (  # noqa: F401
    arguments,
    blocks,
    containers,
    files,
    internals,
    objects,
    pieces,
    tensors,
    traced_sizes,
    trial,
)
from atenforge.converters.frontends.torchscript.arguments import Axes
from atenforge.converters.frontends.torchscript.evaluator import Evaluator
from atenforge.converters.frontends.torchscript.ir import Script
from atenforge.converters.frontends.torchscript.storage import Key, Storage
from atenforge.ops import Builder, UnsupportedError
from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.targets import Target

_ASKING_FOR_STRIDES = ("as_strided", "is_contiguous", "resize", "stride", "CallMethod", "fork")


def open_script(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ScriptSource | None:
    """None if `model` is not TorchScript."""
    if isinstance(model, str) and "\n" in model:
        raise ExportError("a str is taken for a path; for IR text, pass atenforge.parse_ir(text)")
    if isinstance(model, str | os.PathLike):
        script = files.open_file(Path(model))
    else:
        script = model if isinstance(model, Script) else internals.script_of(model)
    module = model if isinstance(model, torch.nn.Module) else None
    return None if script is None else ScriptSource(script, args, kwargs, module)


class _Reference(torch.nn.Module):
    def __init__(self, script: Script, module: torch.nn.Module | None) -> None:
        super().__init__()
        self.script, self.module = script, module  # Verifying restores a module's buffers.

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.script(*arguments.bind(self.script, args, kwargs).values())
        except (RuntimeError, torch.jit.Error) as error:
            raise ExportError(f"TorchScript can't run the model: {str(error).strip().splitlines()[-1]}") from error


class ScriptSource(Source):
    def __init__(
        self, script: Script, args: tuple[Any, ...], kwargs: dict[str, Any], module: torch.nn.Module | None
    ) -> None:
        self.script, self.args, self.kwargs, self._module = script, args, kwargs, module
        arguments.bind(script, args, kwargs)
        self._given = dict(zip((p.name for p in script.parameters), args, strict=False)) | kwargs

    def input_names(self) -> list[str]:
        return arguments.tensor_names(self._given)

    def reference(self) -> Callable[..., Any]:
        return _Reference(self.script, self._module)

    def convert(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Converted:
        names = [naming.input(position, default) for position, default in enumerate(self.input_names())]
        if dynamic_shapes is None:
            axes = [Axes(dict(given)) for given in naming.axes] or [Axes({}) for _ in names]
        else:
            axes = arguments.dynamic_axes(self._given, dynamic_shapes, names)
            self._fix_automatic_axes(target, names, axes)
        converted, storage = self._build(Builder(target), names, axes)
        self._refuse_state(Builder(target), names, axes, storage)
        trial.require_fit(self.script, [*arguments.bind(self.script, self.args, self.kwargs).values()], storage)
        return converted

    def _fix_automatic_axes(self, target: Target, names: list[str], axes: list[Axes]) -> None:
        """`Dim.AUTO` is dynamic unless the model needs it fixed."""
        while automatic := {
            f"dim {i} of {name}": (own, i) for name, own in zip(names, axes, strict=True) for i in own.automatic
        }:
            try:
                self._build(Builder(target), names, axes)
                return
            except UnsupportedModelError as error:
                causes = (problem.cause for problem in error.problems)
                needed = {x for cause in causes if isinstance(cause, NeedsFixedSizeError) for x in cause.sources}
                if needed.isdisjoint(automatic):
                    raise
            for own, i in map(automatic.__getitem__, needed.intersection(automatic)):
                own.fix(i)

    def _build(
        self, g: Builder, names: list[str], axes: list[Axes], unknown: Collection[Key] = ()
    ) -> tuple[Converted, Storage]:
        memory, layouts = Memory(), Layouts(enabled=strides_matter(self.script))
        storage = Storage(g, memory, unknown)
        ev = Evaluator(Interpreter(g), layouts, memory, storage)
        remaining = zip(names, axes, strict=True)

        def graph_input(example: torch.Tensor) -> Variable:
            name, own = next(remaining)
            try:
                if example.layout != torch.strided:
                    raise UnsupportedError(f"ONNX has no tensors of layout {example.layout}")
                x = g.input(name, example.dtype, [own.names.get(i, size) for i, size in enumerate(example.shape)])
            except UnsupportedError as error:
                raise ExportError(f"{name} can't be exported: {error}") from None
            return Variable(x, layouts.of_input(x, example))

        args, kwargs = pytree.tree_map_only(torch.Tensor, graph_input, (self.args, self.kwargs))
        given = arguments.bind(self.script, args, kwargs)
        inputs = [value if name in self._given else storage.load(value) for name, value in given.items()]
        owner = [] if self.script.owner is None else [storage.load(self.script.owner)]
        try:
            results = ev.run(self.script.body, [*owner, *inputs])
        except Raised as raised:
            finish(ev.interpreter, [])
            place = f"\n  at {raised.source}" if raised.source else ""
            raise ExportError(f"the model raises for inputs like these: {raised.message}{place}") from None
        finish(ev.interpreter, [])
        try:
            memory.require_fresh(results)
            outputs = finish(ev.interpreter, _leaves(results))
        except UnsupportedError as error:
            raise ExportError(f"the model's result can't be exported: {error}") from None
        return Converted(g, outputs, ev.interpreter.checks.unconditional), storage

    def _refuse_state(self, g: Builder, names: list[str], axes: list[Axes], storage: Storage) -> None:
        carried, updated = storage.restructured(), storage.updated()
        if updated and not carried:
            try:
                converted, probe = self._build(g, names, axes, unknown=updated)
                carried = carried_state(g, converted.outputs, {x: updated[key] for key, x in probe.stand_ins.items()})
            except UnsupportedModelError:  # It needs their values to be converted at all.
                carried = list(updated.values())
        refuse_state(carried)


def strides_matter(script: Script) -> bool:
    return any(
        "Tensor(a!)" in node.signature or any(word in node.kind for word in _ASKING_FOR_STRIDES)
        for node in script.body.walk()
    )


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Run):
        raise UnsupportedError("it is a list whose length only the run can tell; stack or concatenate it")
    if isinstance(value, Mapping | Sequence) and not isinstance(value, str):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value
