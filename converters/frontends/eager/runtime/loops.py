"""A Python loop whose end only the run can tell. The engine rolls it into an ONNX Loop.

A body may need to know which pass it is in. The loop is then unrolled in the next run: under a branch for each pass if
its passes are bounded, and otherwise for the example's number of them, which is a site like any other.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from atenforge.converters.engine.control.loops import run_loop
from atenforge.converters.engine.control.rolling import Loop
from atenforge.converters.engine.control.values import Abandoned
from atenforge.converters.frontends.eager.overrides.reading import rows
from atenforge.converters.frontends.eager.plan import Restart
from atenforge.converters.frontends.eager.runtime.branches import as_failed_run, either, forget, truth
from atenforge.converters.frontends.eager.runtime.operators import and_, not_
from atenforge.converters.frontends.eager.runtime.reach import Reach
from atenforge.converters.frontends.eager.trace import Path, Trace, current
from atenforge.converters.frontends.eager.values.lists import is_open_list
from atenforge.converters.frontends.eager.values.scalars import TracedScalar
from atenforge.converters.frontends.eager.values.sequences import Indexed, Once

Stopped = Callable[[], Any] | None

_MOST_GUARDED_PASSES = 1000


def as_indexed(iterable: Any) -> Indexed | None:
    """None unless its length is traced."""
    if (trace := current()) is None:
        return None
    if isinstance(iterable, Indexed):
        return None if isinstance(iterable, Once) and iterable.is_started else iterable
    if is_open_list(iterable):
        return iterable.indexed()
    is_tensor = isinstance(iterable, torch.Tensor) and iterable.ndim > 0 and not trace.is_transformed
    return rows(trace, iterable) if is_tensor and isinstance(iterable.shape[0], TracedScalar) else None


def for_(iterable: Any, body: Callable[[Any], None], stopped: Stopped, dead: Sequence[str]) -> None:
    """`stopped` tells whether the body has left the loop, if it can."""
    trace = current()
    if (sequence := as_indexed(iterable)) is not None and not (trace and trace.follows_example):
        _For(body, stopped, dead).over(sequence)
        if isinstance(iterable, Once):
            iterable.use_up()
        return
    iterator = iter(iterable)
    for done, item in enumerate(iterator, 1):
        body(item)
        if stopped is not None and (has_stopped := truth(stopped())) is not False:
            if has_stopped is not True:
                _For(body, stopped, dead).after_a_traced_break(iterable, iterator, done)
            return


def while_(test: Callable[[], Any], body: Callable[[], None], stopped: Stopped, dead: Sequence[str]) -> None:
    def going_on() -> Any:
        return truth(test()) if stopped is None else truth(and_(not_(stopped()), lambda: truth(test())))

    def step(index: Any) -> Any:
        body()
        going = going_on()
        forget(body, dead)
        return going

    while (going := going_on()) is not False:
        if going is not True:
            trace = going.trace
            if (reason := trace.plan.unrolled.get(trace.stack.site())) is None:
                forget(body, dead)
                return repeat(trace, step, None, going, may_unroll=trace.sites.follows_from_sizes(going))
            if not trace.sites.pin(going, reason):
                break
        body()
    return None


def repeat(trace: Trace, step: Callable[[Any], Any], count: Any, going: Any, *, may_unroll: bool = False) -> None:
    """Calls `step(index)` at most `count` times, while `going` and then its last result hold."""
    site, reported, outer_path = trace.stack.site(), len(trace.problems), trace.path
    trace.has_branched = True
    warnings = dict(trace.sites.warnings)

    def body(index: Any, state: Sequence[Any]) -> list[Any]:
        trace.sites.warnings = dict(warnings)  # Only the last trial goes into the file.
        is_peeled = isinstance(index, int)  # The first pass, which has the example's values if it runs at all.
        path = outer_path if is_peeled or outer_path is Path.UNTAKEN else Path.UNKNOWN
        try:
            with trace.resumed(path):
                going_on = step(trace.size(index))
        except Exception as error:
            if path is Path.TAKEN:
                raise
            trace.sites.retry_if_rewriting_helps(error)
            raised = as_failed_run(trace, error)
            trace.refuse("a loop", f"every pass raises {raised.message}")
        reach.require_no_side_effects()
        if is_peeled:
            warnings.update(trace.sites.warnings)
        return [trace.inward(going_on)]

    try:
        with trace.in_block(), trace.lowering("a loop"):
            trace.require_shallow()
            reach = Reach(trace, [step])
            run_loop(trace, Loop(body, trace.inward(count), reach.places), trace.inward(going), [], roll_at=0)
            reach.after_join(None)
    except Abandoned:
        if not may_unroll or len(trace.problems) == reported:
            raise
        problem = trace.problems[reported]
        trace.plan.unrolled[site] = f"the loop can't be rolled: {problem.op}: {problem.reason}"
        raise Restart from None


class _For:
    def __init__(self, body: Callable[[Any], None], stopped: Stopped, dead: Sequence[str]) -> None:
        trace = current()
        assert trace
        self.trace, self.body, self.stopped, self.dead = trace, body, stopped, dead
        self.why_unrolled = trace.plan.unrolled.get(trace.stack.site())

    def over(self, sequence: Indexed) -> None:
        length = sequence.length
        if sequence.limit is not None:
            self._guarded((i < length, lambda i=i: sequence.item(i)) for i in range(sequence.limit))
        elif self.why_unrolled is None:
            is_traced = isinstance(length, TracedScalar)
            self._rolled(sequence.item, length, may_unroll=not is_traced or self.trace.sites.follows_from_sizes(length))
        else:
            count = self.trace.sites.pin(length, self.why_unrolled) if isinstance(length, TracedScalar) else length
            self._guarded((True, lambda i=i: sequence.item(i)) for i in range(count))

    def after_a_traced_break(self, iterable: Any, iterator: Iterator[Any], done: int) -> None:
        """The passes that remain after `done` of them."""
        if isinstance(iterable, range) and len(rest := iterable[done:]) > 1:
            self.over(Indexed(len(rest), lambda i: rest.start + i * rest.step))
        elif isinstance(iterable, torch.Tensor) and len(iterable) - done > 1:
            self.over(rows(self.trace, iterable[done:]))
        elif isinstance(iterable, itertools.count):
            first, second = next(iterator), next(iterator)
            self._rolled(lambda i: first + i * (second - first), None, may_unroll=False)
        else:
            self._guarded((True, lambda item=item: item) for item in iterator)

    def _going(self) -> Any:
        return True if self.stopped is None else truth(not_(self.stopped()))

    def _rolled(self, item: Callable[[Any], Any], count: Any, *, may_unroll: bool) -> None:
        body, dead, going = self.body, self.dead, self._going

        def step(index: Any) -> Any:
            body(item(index))
            forget(body, dead)
            return going()

        forget(body, dead)
        repeat(self.trace, step, count, going(), may_unroll=may_unroll)

    def _guarded(self, passes: Iterable[tuple[Any, Callable[[], Any]]]) -> None:
        """Each pass has a condition besides the loop's own, and a function that gives its item."""
        body, dead, guarded = self.body, self.dead, 0
        for condition, item in passes:
            if (going := truth(self._going() & condition)) is False:
                return
            guarded += going is not True
            if guarded > _MOST_GUARDED_PASSES:
                self.trace.refuse("a loop", f"it may break in any of over {_MOST_GUARDED_PASSES} passes: use a range")
            if going is not True:
                forget(body, dead)

            def one_pass(item: Callable[[], Any] = item) -> None:
                body(item())
                forget(body, dead)

            either(going, one_pass, lambda: None)
