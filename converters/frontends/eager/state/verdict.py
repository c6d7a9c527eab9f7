"""Decides whether what a call has changed in a model is state: something that a later call's results depend on.

A scratch attribute is written before it is read. A cache holds what follows from constants and sizes, and a second
call leaves it as it is. Two tests tell state from these. The model is called again in eager, and must give the same
results. And it is traced once more, with stand-ins for all that depends on data or that changes with every call, and
its results must not need them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import random
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np
import torch

from atenforge.converters.engine.control import runs
from atenforge.converters.engine.stand_ins import carried_state, stand_in
from atenforge.converters.engine.variables import Variable
from atenforge.converters.errors import ExportError, StatefulModelError
from atenforge.converters.frontends import structures
from atenforge.converters.frontends.eager import frames, modes
from atenforge.converters.frontends.eager.capture import Job, Run, capture
from atenforge.converters.frontends.eager.dependence import depends_on_data
from atenforge.converters.frontends.eager.state import eagerly
from atenforge.converters.frontends.eager.state.holders import ABSENT, is_opaque
from atenforge.converters.frontends.eager.state.snapshot import Change
from atenforge.converters.frontends.eager.stored import Entry
from atenforge.converters.frontends.eager.trace import Trace, current
from atenforge.converters.frontends.eager.values.lists import TracedList
from atenforge.converters.frontends.eager.values.scalars import TracedScalar
from atenforge.converters.frontends.eager.values.tensors import Traced, actual_of
from atenforge.converters.frontends.source import resized, varied
from atenforge.ops import Sym, Tensor
from atenforge.ops.core.liveness import live_nodes, live_values
from atenforge.ops.core.numbers import scalar_dtype

# A draw from Python's or NumPy's generator may change the results only now and then.
_CALLS_OF_A_RANDOM_MODEL = 16
# Some kernels add in an order that varies from call to call.
_NOISE = 1e-5
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)

Suspect = Change | Entry


def refuse_state(job: Job, run: Run) -> None:
    verdict = Verdict(job, run)
    culprits = verdict.rescaled_and_read() or (verdict.culprits() if run.changes or verdict.written else [])
    if culprits:
        names = [*dict.fromkeys(x.name or "a constant tensor" for x in culprits)]
        in_training = verdict.ends_with_training(culprits)
        raise StatefulModelError(names, verdict.lines(culprits), only_in_training=in_training, is_module=True)


class Verdict:
    def __init__(self, job: Job, run: Run) -> None:
        self.job, self.run, self.snapshot = job, run, run.trace.snapshot
        self.written = run.trace.stored.written()
        self.at_risk = run.trace.stored.at_risk()

    def rescaled_and_read(self) -> list[Suspect]:
        """A weight that lookups rescale is state for whatever else reads it."""
        rescaled = [entry for entry in self.run.trace.stored.entries.values() if entry.is_rescaled]
        g = self.run.converted.g
        nodes = list(live_nodes(g.main, live_values(g.main, self.run.converted.outputs))) if rescaled else []
        readers = [node for node in nodes if "renorm" not in node.origin.op]
        return [entry for entry in rescaled if any(x is entry.initial for node in readers for x in node.inputs)]

    def culprits(self) -> list[Suspect]:
        everything: list[Suspect] = [*self.run.changes, *self.written]
        suspects, is_repeatable = self._suspects(everything)
        carried = self._probe(suspects) if suspects else []
        return carried or ([] if is_repeatable else suspects or everything)

    def caches(self) -> list[Change]:
        """In a model whose results depend on no state, the changes that only keep what follows from constants."""
        values = (leaf for change in self.run.changes for leaf in _leaves(change.value))
        if not any(type(x) is Traced and not depends_on_data(x.variable.read()) for x in values):
            return []
        suspects, is_repeatable = self._suspects([*self.run.changes, *self.written])
        if not is_repeatable or (suspects and self._probe(suspects)):
            return []
        return [x for x in self.run.changes if not any(x is other for other in suspects)]

    def refuse_opaque_state(self, changes: Sequence[Change], calls: int) -> None:
        """A random generator, an array or an iterator can't be carried, so the results must not depend on it."""
        opaque = [change for change in changes if is_opaque(change.holder.container)]
        culprits = [change for change in opaque if isinstance(change.holder.container, Iterator)]
        if opaque and not culprits:
            calls += _CALLS_OF_A_RANDOM_MODEL
            culprits = [] if _agree(self._sequence(calls, []), self._sequence(calls, opaque), _NOISE) else opaque
        if culprits:
            reason = "no tensor can stand for an iterator, a NumPy array, or Python's or NumPy's random generator"
            raise StatefulModelError([x.name for x in culprits], self.lines(culprits, calls), uncarried=reason)

    def _sequence(self, calls: int, undone: Sequence[Change]) -> list[Any]:
        """The results of some calls, up to one that raises."""
        results = []
        with eagerly.preserved(self.snapshot, self.at_risk), contextlib.suppress(Exception):
            for step in range(calls):
                results.append(
                    eagerly.call(
                        self.job.model,
                        self.run.trace.plan,
                        self.snapshot,
                        *varied((self.job.args, self.job.kwargs), step),
                    )
                )
                for change in undone:
                    change.holder.write(change.holder.before)
        return results

    def _suspects(self, everything: list[Suspect]) -> tuple[list[Suspect], bool]:
        """Those that are no caches, and whether the results stay the same from call to call."""
        drifting, is_repeatable = self._repeat_in_eager(everything)
        return [x for x in everything if any(x is other for other in drifting) or self._holds_data(x)], is_repeatable

    def _call(self) -> Any:
        return eagerly.call(self.job.model, self.run.trace.plan, self.snapshot, self.job.args, self.job.kwargs)

    def _repeat_in_eager(self, suspects: list[Suspect]) -> tuple[list[Suspect], bool]:
        """Those that a second call changes again, and whether the results stay the same."""
        is_random = any(isinstance(change.holder.container, _GENERATORS) for change in self.run.changes)
        with eagerly.preserved(self.snapshot, self.at_risk):
            try:
                first, left = self._call(), [*map(_held_by, suspects)]
            except Exception:  # It has no weights to run with.
                return suspects, True
            try:
                later = [self._call()]
                drifting = [x for x, held in zip(suspects, left, strict=True) if not _agree(held, _held_by(x))]
                self._call_at_other_sizes()
                later += [self._call() for _ in range(_CALLS_OF_A_RANDOM_MODEL if is_random else 1)]
            except Exception:
                return suspects, False
        return drifting, all(_agree(first, result, _NOISE) for result in later)

    def _call_at_other_sizes(self) -> None:
        fed = iter(self.run.converted.g.main.inputs)
        described = iter(self.job.inputs)

        def grown(leaf: structures.Leaf) -> Any:
            value = None if next(described) is None else next(fed)
            if value is None or not isinstance(leaf.value, torch.Tensor):
                return leaf.value
            return resized(
                leaf.value,
                [n * 2 if isinstance(size, Sym) else n for size, n in zip(value.shape, leaf.value.shape, strict=False)],
            )

        with contextlib.suppress(Exception):  # The model need not take them.
            eagerly.call(
                self.job.model,
                self.run.trace.plan,
                self.snapshot,
                *structures.map_leaves(grown, (self.job.args, self.job.kwargs)),
            )

    def _holds_data(self, suspect: Suspect) -> bool:
        if isinstance(suspect, Entry):
            return self.run.trace.memory.is_stale(suspect.variable) or depends_on_data(suspect.variable.read())
        values = (self._graph_value(leaf) for leaf in _leaves(suspect.value))
        return any(value is not None and depends_on_data(value) for value in values)

    def _graph_value(self, leaf: Any) -> Tensor | None:
        if isinstance(leaf, Traced):
            return leaf.variable.read()
        if isinstance(leaf, runs.Run):
            return leaf.packed().flat
        return self.run.converted.g.tensor(leaf.value) if isinstance(leaf, TracedScalar) else None

    def _probe(self, suspects: list[Suspect]) -> list[Suspect]:
        """Traces the call after the first, and gives those whose stand-ins its results need."""
        stand_ins: dict[Tensor, str] = {}

        def prepare(trace: Trace) -> None:
            stand_ins.clear()
            for change in self.run.changes:
                position = next((str(i) for i, x in enumerate(suspects) if x is change), None)
                value = _map_leaves(lambda leaf, at=position: _next_call_sees(trace, leaf, at, stand_ins), change.value)
                held = change.holder.read() | {change.key: value}
                if not isinstance(change.holder.container, (*_GENERATORS, np.ndarray)):
                    with modes.tracing(trace):  # torch asks a gradient for its sizes.
                        change.holder.write({key: x for key, x in held.items() if x is not ABSENT})
            for index, entry in enumerate(suspects):
                if isinstance(entry, Entry):
                    trace.stored.unknown.add(id(entry.tensor))
                    stand_ins[trace.variable(entry.tensor).read()] = str(index)

        try:
            probed = capture(
                dataclasses.replace(self.job, prepare=prepare), self.run.trace.plan, self.snapshot
            ).converted
        except ExportError:  # It needs their values to be converted at all.
            return suspects
        return [
            suspects[int(position)] for position in dict.fromkeys(carried_state(probed.g, probed.outputs, stand_ins))
        ]

    def lines(self, culprits: Sequence[Suspect], calls: int = 1) -> list[str]:
        """Where each is first changed. For an attribute, that takes a call that is watched line by line."""
        lines = [x.written_at.source for x in culprits if isinstance(x, Entry) and x.written_at]
        pending = [dataclasses.replace(x, holder=x.holder.renewed()) for x in culprits if isinstance(x, Change)]
        last_line = ""

        def watch(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last_line
            if changed := [x for x in pending if x.key in x.holder.changes()]:
                lines.append(last_line)
                pending[:] = [x for x in pending if not any(x is other for other in changed)]
            if frames.is_models(frame):
                last_line = frames.source_line(frame.f_code.co_filename, frame.f_lineno)
                return watch if pending else None
            return None

        debugger = sys.gettrace()
        with eagerly.preserved(self.snapshot, self.at_risk), contextlib.suppress(Exception):
            sys.settrace(watch if pending else debugger)
            try:
                for _ in range(calls):
                    if pending:
                        self._call()
            finally:
                sys.settrace(debugger)
        return [*dict.fromkeys(filter(None, lines))]

    def ends_with_training(self, culprits: Sequence[Suspect]) -> bool:
        """Whether the model leaves them alone in eval mode."""
        modules = [module for module in self.snapshot.modules() if module.training]
        with eagerly.preserved(self.snapshot, self.at_risk), contextlib.suppress(Exception):
            for module in modules:
                module.training = False
            before = [*map(_held_by, culprits)]
            self._call()
            return bool(modules) and all(map(_agree, before, map(_held_by, culprits)))
        return False


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    _map_leaves(lambda leaf: found.append(leaf) or leaf, value)  # type: ignore[func-returns-value]
    return found


def _map_leaves(function: Any, value: Any) -> Any:
    if isinstance(value, runs.Run):
        return function(value)
    if isinstance(value, list) and any(not isinstance(x, torch.Tensor | int | float) for x in list.copy(value)):
        items = [_map_leaves(function, item) for item in list.copy(value)]
        return TracedList.of(trace, items) if runs.has_run(items) and (trace := current()) else items
    return structures.map_leaves(lambda leaf: function(leaf.value), value)


def _held_by(suspect: Suspect) -> Any:
    if isinstance(suspect, Entry):
        return suspect.tensor.detach().clone()
    return structures.map_tensors(lambda x: x.detach().clone(), suspect.holder.read().get(suspect.key, ABSENT))


def _agree(a: Any, b: Any, tolerance: float = 0.0) -> bool:
    first, second = structures.leaves(a), structures.leaves(b)
    return len(first) == len(second) and all(
        _leaves_agree(*pair, tolerance) for pair in zip(first, second, strict=True)
    )


def _leaves_agree(a: Any, b: Any, tolerance: float) -> bool:
    if not (isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)):
        return type(a) is type(b) and (not isinstance(a, int | float | str | bytes) or a == b or a != a)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return a.is_meta or torch.allclose(a, b, rtol=tolerance, atol=tolerance / 100, equal_nan=True)


def _next_call_sees(trace: Trace, leaf: Any, position: str | None, stand_ins: dict[Tensor, str]) -> Any:
    """What one leaf of a changed value is in the probe: a stand-in if it is a suspect's, and else the example's."""
    made: Any
    if isinstance(leaf, Traced):
        actual = actual_of(leaf.variable)
        if position is None and actual is not None:
            return actual
        old = leaf.variable.cell.value
        value = stand_in(trace.g, old.dtype, [None] * old.rank if actual is None else actual.shape)
        made = Traced.of(trace, Variable(value), leaf.device)
        made.variable.cell.born = -1
        trace.attach(made.variable, None if actual is None else actual.clone())
    elif isinstance(leaf, runs.Run):
        whole = leaf.packed()
        value = stand_in(trace.g, whole.flat.dtype, [None] * (len(whole.shape) + 1))
        made = runs.Packed.of_rows(value, of_scalars=whole.of_scalars)
    elif isinstance(leaf, int | float):
        example = leaf.example if isinstance(leaf, TracedScalar) else leaf
        if position is None and example is not None:
            return example
        value = stand_in(trace.g, scalar_dtype(leaf.value if isinstance(leaf, TracedScalar) else leaf), ())
        made = trace.outward(trace.g.item(value), example)
    else:
        return leaf
    if position is not None:
        stand_ins[value] = position
    return made
