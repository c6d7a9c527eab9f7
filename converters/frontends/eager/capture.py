"""Runs a model until a run meets no site that is new, and gives that run's graph.

Most models take one run. One that ends with a `Restart`, or has found sites, has changed the plan for the next. After
each, the model is put back as it was.
"""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from atenforge.converters.engine.boundary import Converted, finish
from atenforge.converters.engine.control.values import Abandoned, Raised
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.errors import CaptureError, ExportError, UnsupportedModelError, first_line
from atenforge.converters.frontends import structures
from atenforge.converters.frontends.eager import calls, frames, inputs, modes, scripts
from atenforge.converters.frontends.eager.plan import Plan, Restart, Site
from atenforge.converters.frontends.eager.runtime import branches
from atenforge.converters.frontends.eager.state.snapshot import Change, Snapshot
from atenforge.converters.frontends.eager.trace import Trace
from atenforge.converters.frontends.eager.values.scalars import compute
from atenforge.converters.frontends.eager.values.tensors import Traced
from atenforge.converters.frontends.structures import Leaf
from atenforge.ops import Number, Sym, UnsupportedError
from atenforge.ops.core.sizes import DERIVATIONS, Atom
from atenforge.ops.core.tensor import Origin


@dataclasses.dataclass(frozen=True)
class Job:
    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: Sequence[inputs.Input | None]
    new_interpreter: Callable[[], Interpreter]
    call_script: scripts.ScriptCaller | None
    # Changes the model before a run, to see what depends on the change.
    prepare: Callable[[Trace], None] | None = None
    # Looks at the model after a run, while the trace is paused.
    conclude: Callable[[Trace], None] | None = None
    keeps_steps: bool = False


@dataclasses.dataclass(frozen=True)
class Run:
    trace: Trace
    converted: Converted
    changes: list[Change]  # What it did to the model, which has been undone.


def capture(job: Job, plan: Plan, snapshot: Snapshot) -> Run:
    with plan.rewriter.applied(), scripts.routed_to(job.call_script), _without_garbage_collection():
        plan.rewriter.rewrite_identity_tests(snapshot.functions())
        while True:
            trace = Trace(job.new_interpreter(), plan, snapshot, branches.Choice, [] if job.keeps_steps else None)
            try:
                outcome = _run(job, trace)
            finally:
                changes = snapshot.changes()
                snapshot.restore()
            unwatched = {id(change.holder.container) for change in changes} - plan.watched
            if trace.has_branched:
                plan.watched |= unwatched
            if trace.sites.found:
                plan.rewriter.rewrite(trace.sites.found)
            elif not isinstance(outcome, Restart) and not (trace.has_branched and unwatched):
                return Run(trace, _result(job, trace, outcome), changes)
            plan.wasted_calls += trace.calls
            trace.sites.found.clear()


def _run(job: Job, trace: Trace) -> list[Leaf] | BaseException:
    """The model's flattened results as the engine's values, or what ended the run."""
    with trace.opened(), own_random_state():
        args, kwargs = inputs.feed(trace, (job.args, job.kwargs), job.inputs)
        if job.prepare:
            job.prepare(trace)
        trace.stack.root = sys._getframe()
        try:
            with trace.plan.rewriter.shadowing(), modes.tracing(trace):
                try:
                    forks = [(site, condition) for site, condition in trace.plan.forks.items() if condition is not None]
                    model = job.model  # A fork undoes changes to all that it can reach: from the job, the plan.
                    leaves = structures.named_leaves(_forked(trace, forks, lambda: model(*args, **kwargs)))
                except Exception as error:
                    trace.sites.retry_if_rewriting_helps(error)
                    raise
            if job.conclude:
                with trace.lowering("the model's state"):
                    job.conclude(trace)
            return [leaf._replace(value=trace.inward(leaf.value)) for leaf in leaves]
        except (Restart, Abandoned, Raised, Exception) as ending:
            return ending


def _forked(trace: Trace, forks: list[tuple[Site, Number]], call: Callable[[], Any]) -> Any:
    if not forks:
        return call()
    (site, condition), *others = forks
    here = branches.truth(_replayed(trace, condition))
    if type(here) is bool:
        return _forked(trace, others, call)
    return branches.fork(here, site, lambda: _forked(trace, others, call))


def _replayed(trace: Trace, value: Any) -> Any:
    """An earlier run's formula over the inputs' sizes, in this run."""
    if isinstance(value, Number):
        function, *operands = value.formula
        return compute(function, *(_replayed(trace, x) for x in operands))
    if isinstance(value, Sym):
        atoms = value.sizes.atoms
        return sum(c * math.prod(_replayed(trace, atoms[i]) for i in product) for product, c in value.terms.items())
    if not isinstance(value, Atom):
        return value
    if value.kind == "input":
        fed, axis = value.operands
        return trace.size(next(x for x in trace.g.main.inputs if x.name == fed.name).shape[axis])
    a, b = (_replayed(trace, x) for x in value.operands)
    if value.kind == "broadcast" and not (type(a) is int or type(b) is int):
        return trace.size(trace.g.sizes.broadcast(a.value, b.value))
    return a + (a == 1) * (b - a) if value.kind == "broadcast" else compute(DERIVATIONS[value.kind], a, b)


def _result(job: Job, trace: Trace, outcome: list[Leaf] | BaseException) -> Converted:
    if isinstance(outcome, list):
        trace.stored.report_shared_writes()
        for origin, check in [*trace.final_checks, (Origin("the result"), lambda: _require_fresh(trace, outcome))]:
            try:
                check()
            except UnsupportedError as error:
                trace.interpreter.report(origin, error)
    if problems := list(dict.fromkeys(trace.problems) if trace.has_branched else trace.problems):
        raise UnsupportedModelError(problems) from problems[0].cause
    if isinstance(outcome, ExportError):
        raise outcome
    if isinstance(outcome, Raised):
        raise CaptureError(f"the model raises for inputs like these: {outcome.message}")
    if isinstance(outcome, BaseException):
        raise failure(trace.stack, outcome) from outcome
    outputs = finish(trace.interpreter, [leaf.value for leaf in outcome])
    return Converted(
        trace.g,
        outputs,
        trace.checks.unconditional,
        _output_names([leaf for leaf in outcome if leaf.value is not None], [x.name for x in trace.g.main.inputs]),
        [described is not None for described in job.inputs],
        len(trace.stored.weight_inputs),
        [frames.source_line(*site) for site in trace.branch_sites],
    )


def failure(stack: frames.Stack, error: BaseException) -> CaptureError:
    _, module, source = stack.origin("", frames.unwound(error.__traceback__))
    place = " ".join(filter(None, [module and f"in {module}", source and f"at {source}"]))
    message = first_line(error)
    if isinstance(error, TypeError):  # It may name the types of a call's arguments.
        message = re.sub(rf"\b{Traced.__name__}\b", "Tensor", message)
    cause = f"{type(error).__name__}: {message}" + (f" ({place})" if place else "")
    return CaptureError(f"can't run the model on the example inputs: {cause}")


def _require_fresh(trace: Trace, results: Sequence[Leaf]) -> None:
    trace.memory.require_fresh(tuple(leaf.value for leaf in results))


def _output_names(results: Sequence[Leaf], input_names: Sequence[str | None]) -> list[str]:
    """Results that hold an object are named by their paths. Those in plain containers keep their numbers."""
    if not any(leaf.in_object for leaf in results):
        return []
    paths = ("_".join(leaf.path) for leaf in results)
    names = (path if path[:1].isalpha() else f"output_{path}" for path in paths)
    return [f"new_{name}" if name in input_names else name for name in names]


@contextlib.contextmanager
def own_random_state() -> Iterator[None]:
    """Every run draws the same numbers, and the caller's generators are left as they were."""
    devices = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices):
        torch.default_generator.manual_seed(calls.SEED)
        for device in devices:
            torch.cuda.default_generators[device].manual_seed(calls.SEED)
        yield


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Tracing makes little garbage, but enough objects to set off walks over the whole heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
