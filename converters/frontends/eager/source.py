"""A module or a function with its example inputs, as `export` takes it."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from atenforge.converters.engine.boundary import Converted, Naming
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.errors import ExportError, warn
from atenforge.converters.frontends.eager import frames, inputs, internals
from atenforge.converters.frontends.eager.capture import Job, Run, capture, failure
from atenforge.converters.frontends.eager.plan import Plan
from atenforge.converters.frontends.eager.rewriting.swapping import Rewriter
from atenforge.converters.frontends.eager.runtime import api, branches
from atenforge.converters.frontends.eager.scripts import ScriptCaller
from atenforge.converters.frontends.eager.state import eagerly
from atenforge.converters.frontends.eager.state.carrying import carry_state
from atenforge.converters.frontends.eager.state.snapshot import Snapshot
from atenforge.converters.frontends.eager.state.verdict import refuse_state
from atenforge.converters.frontends.source import Arguments, Source, Step
from atenforge.ops import Builder
from atenforge.ops.core.targets import Target


class EagerSource(Source):
    def __init__(
        self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], call_script: ScriptCaller | None = None
    ) -> None:
        if not callable(model) or inspect.isclass(model):
            raise ExportError(f"can't export a {type(model).__name__}: give an nn.Module, an ExportedProgram or a path")
        self.model, self.args, self.kwargs = internals.uncompiled(model), args, kwargs
        self._call_script = call_script
        self._signature = _signature(self.model)
        try:
            self._leaves = inputs.argument_leaves(self._signature, args, kwargs)
        except TypeError as error:
            is_module = isinstance(self.model, torch.nn.Module)
            name = f"{type(self.model).__name__}.forward" if is_module else self.model.__name__
            raise ExportError(f"the example inputs don't fit {name}: {error}") from None
        # Of the last conversion.
        self._job: Job | None = None
        self._plan = Plan(Rewriter(api))
        self._at_risk: list[torch.Tensor] = []

    def input_names(self) -> list[str]:
        return [inputs.default_name(leaf) for leaf in self._leaves if isinstance(leaf.value, torch.Tensor)]

    def new_interpreter(self, target: Target) -> Interpreter:
        """For one run of the model. A subclass can give one that watches the calls."""
        return Interpreter(Builder(target))

    def reference(self) -> Callable[..., Any]:
        def in_eager(*args: Any, **kwargs: Any) -> Any:
            snapshot = Snapshot(self.model, (args, kwargs))
            with eagerly.preserved(snapshot, self._at_risk):
                return eagerly.call(self.model, self._plan, snapshot, args, kwargs)

        return in_eager

    def reference_calls(self, calls: Sequence[Arguments]) -> tuple[list[Any], Exception | None]:
        results, snapshot = list[Any](), Snapshot(self.model, calls)
        with eagerly.preserved(snapshot, self._at_risk):
            try:
                results.extend(eagerly.call(self.model, self._plan, snapshot, args, kwargs) for args, kwargs in calls)
            except Exception as error:
                return results, error
        return results, None

    def convert(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Converted:
        job = self._start(target, naming, dynamic_shapes)
        run = capture(job, self._plan, Snapshot(self.model, (self.args, self.kwargs)))
        self._at_risk = run.trace.stored.at_risk()
        refuse_state(job, run)
        self._finish([run])
        return run.converted

    def convert_with_state(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Converted:
        job = self._start(target, naming, dynamic_shapes)
        carried = carry_state(job, self._plan, Snapshot(self.model, (self.args, self.kwargs)))
        self._at_risk = carried.at_risk
        self._finish(carried.runs)
        return carried.converted

    def _start(self, target: Target, naming: Naming, dynamic_shapes: Any) -> Job:
        if hasattr(dynamic_shapes, "dynamic_shapes"):  # A ShapesCollection, or AdditionalInputs.
            dynamic_shapes = dynamic_shapes.dynamic_shapes(self.model, self.args, self.kwargs)
        described = inputs.describe_inputs(self._signature, self._leaves, naming, dynamic_shapes)
        new_interpreter = functools.partial(self.new_interpreter, target)
        self._job = Job(self.model, self.args, self.kwargs, described, new_interpreter, self._call_script)
        self._plan = Plan(Rewriter(api))
        return self._job

    def _finish(self, runs: Sequence[Run]) -> None:
        run = runs[0]
        if (
            run.trace.lost_values
            and not run.trace.uses_higher_order_ops
            and run.trace.device.type != "meta"
            and not run.converted.weight_inputs
        ):
            self._require_fit(run)
        for message in dict.fromkeys(message for run in runs for message in _warnings(run)):
            warn(message)

    def steps(self, new_builder: Callable[[], Builder], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Step]:
        assert self._job
        job = dataclasses.replace(
            self._job, args=args, kwargs=kwargs, new_interpreter=lambda: Interpreter(new_builder()), keeps_steps=True
        )
        return capture(job, self._plan, Snapshot(self.model, (args, kwargs))).trace.steps or []

    def sides_taken(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> set[tuple[str, bool]]:
        with self._plan.rewriter.applied(), internals.exporting(), branches.recording() as taken:
            self.reference()(*args, **kwargs)
        return {(frames.source_line(*site), side) for site, side in taken}

    def _require_fit(self, run: Run) -> None:
        """Lowerings assume arguments that PyTorch accepts, and in a loop's body it has not seen them."""
        try:
            with eagerly.preserved(run.trace.snapshot, self._at_risk):
                eagerly.call(self.model, self._plan, run.trace.snapshot, self.args, self.kwargs)
        except Exception as error:
            raise failure(run.trace.stack, error) from error


def _signature(model: Any) -> inspect.Signature:
    if isinstance(model, torch.nn.Module):
        return inspect.signature(model.forward)
    return inspect.signature(model if inspect.isfunction(model) else lambda *args, **kwargs: None, follow_wrapped=False)


def _warnings(run: Run) -> list[str]:
    names = run.trace.stored.weight_inputs
    hollow = [f"{len(names)} weights hold no data, so they are the file's last inputs: {', '.join(names[:3])}"]
    return [*run.trace.sites.warnings, *hollow[: len(names)]]
