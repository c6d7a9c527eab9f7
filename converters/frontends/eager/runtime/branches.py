"""A Python branch on a traced condition. The engine traces both sides and joins them.

Where that fails, a condition on the inputs' sizes has two more chances: the whole model is traced once for each side,
or the file keeps the example's side under a check. Any other condition refuses the model.
"""

from __future__ import annotations

import contextlib
import dis
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from atenforge.converters.engine.control import branches
from atenforge.converters.engine.control.memory import fill
from atenforge.converters.engine.control.values import UNINITIALIZED, Abandoned, Raised
from atenforge.converters.errors import ExportError, first_line
from atenforge.converters.frontends.eager import frames
from atenforge.converters.frontends.eager.overrides.reading import is_nonzero
from atenforge.converters.frontends.eager.plan import Restart, Site
from atenforge.converters.frontends.eager.runtime.reach import Reach
from atenforge.converters.frontends.eager.trace import Path, Trace, current
from atenforge.converters.frontends.eager.values.lists import is_open_list
from atenforge.converters.frontends.eager.values.scalars import TracedBool, TracedScalar, as_scalar, compute
from atenforge.converters.frontends.eager.values.sequences import Indexed, Once, position
from atenforge.ops import UnsupportedError

Side = Callable[[], Any]

_RAISE = dis.opmap["RAISE_VARARGS"]
_recordings: list[set[tuple[Site, bool]]] = []


def truth(value: Any) -> Any:
    """`bool(value)`, which stays traced if only the run can tell."""
    if type(value) is bool or (trace := current()) is None or trace.plan.is_straight:
        return bool(value)
    if trace.is_transformed and not isinstance(as_scalar(value), TracedScalar):
        return bool(value)
    if isinstance(value, torch.Tensor):
        value = is_nonzero(trace, value)
    elif is_open_list(value):
        value = value.length()
    elif type(value) is Indexed:
        value = value.length
    elif isinstance(value, Once):
        return True
    if not isinstance(value := as_scalar(value), TracedScalar):
        return bool(value)
    condition = compute(bool, value)
    if not isinstance(condition, TracedBool):
        return condition
    known = condition.example if trace.follows_example else trace.sites.known(condition.value)
    return condition if known is None else known


def if_(test: Any, then: Side, otherwise: Side, dead_after_then: Sequence[str], dead_after_else: Sequence[str]) -> None:
    condition = _recorded(truth(test))
    if type(condition) is bool:
        return then() if condition else otherwise()
    _Branch(condition, (then, otherwise), (dead_after_then, dead_after_else), is_written=True).run()
    return None


def unless_(has_left: Any, rest: Side, skip: Side, dead_after_rest: Sequence[str], dead_if_left: Sequence[str]) -> None:
    """Runs what follows a `return`, `break` or `continue` that may have been reached."""
    if (condition := truth(has_left)) is False:
        rest()
    elif condition is not True:
        _Branch(condition, (skip, rest), (dead_if_left, dead_after_rest)).run()


def choose(test: Any, then: Side, otherwise: Side) -> Any:
    """A conditional expression."""
    condition = _recorded(truth(test))
    if type(condition) is bool:
        return then() if condition else otherwise()
    return _Branch(condition, (then, otherwise), is_written=True).run()


def either(condition: Any, then: Side, otherwise: Side) -> Any:
    """`choose`, for a branch that the model's source doesn't spell out. `condition` is a result of `truth`."""
    if type(condition) is bool:
        return then() if condition else otherwise()
    return _Branch(condition, (then, otherwise)).run()


def fork(condition: TracedBool, site: Site, model: Side) -> Any:
    """Calls the model once for each value of a condition on the inputs' sizes."""
    return _Branch(condition, (model, model), fork_of=site).run()


def select(index: Any, options: Sequence[Any], use: Callable[[Any], Any]) -> Any:
    """`use(options[index])`. The options are halved at each branch, so that the Ifs nest few deep."""

    def among(low: int, high: int) -> Any:
        if high - low == 1:
            return use(options[low])
        middle = (low + high) // 2
        return either(truth(index < middle), lambda: among(low, middle), lambda: among(middle, high))

    index = position(index, len(options))
    return among(0, len(options))


class Choice:
    """One of several modules or functions. Each use of it is a branch."""

    def __init__(self, index: Any, options: Sequence[Any]) -> None:
        vars(self).update(_index=index, _options=options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return select(self._index, self._options, lambda option: option(*args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return select(self._index, self._options, lambda option: getattr(option, name))

    def __getitem__(self, key: Any) -> Any:
        return select(self._index, self._options, lambda option: option[key])

    def __setattr__(self, name: str, value: Any) -> None:
        select(self._index, self._options, lambda option: setattr(option, name, value))

    def __eq__(self, other: object) -> Any:
        return select(self._index, self._options, lambda option: option == other)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`. If the options differ in class, the answer is one more site."""
        kinds = [option.__class__ for option in self._options]
        return kinds[0] if len(set(kinds)) == 1 or current() is None else kinds[self._index]

    __hash__ = None  # type: ignore[assignment]


@contextlib.contextmanager
def recording() -> Iterator[set[tuple[Site, bool]]]:
    """Collects the sides that rewritten code takes on plain values."""
    _recordings.append(set())
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def _recorded(condition: Any) -> Any:
    if _recordings and type(condition) is bool:
        caller = sys._getframe(2)
        _recordings[-1].add(((caller.f_code.co_filename, caller.f_lineno), condition))
    return condition


def forget(function: Any, names: Sequence[str]) -> None:
    """Empties the variables that nothing reads any more, so that they need no join."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in names:
            fill(cell, UNINITIALIZED)


def as_failed_run(trace: Trace, error: Exception) -> Raised:
    """For an exception on a path that the example did not take: the run must fail there too."""
    if isinstance(error, ExportError):
        raise UnsupportedError(str(error)) from error
    unwound = frames.unwound(error.__traceback__)
    trace.sites.retry_if_rewriting_helps(error)
    source, message = trace.stack.origin("", unwound).source, f"{type(error).__name__}: {first_line(error)}"
    if not unwound or unwound[0][0].f_code.co_code[unwound[0][0].f_lasti] != _RAISE:
        trace.sites.warn(f"The file fails for inputs that reach {source}", f"tracing that line raised {message}")
    return Raised(f"{message.removesuffix(': ' + type(error).__name__)} (at {source.partition(': ')[0]})", source)


class _Branch:
    def __init__(
        self,
        condition: TracedBool,
        sides: tuple[Side, Side],
        dead: tuple[Sequence[str], Sequence[str]] = ((), ()),
        *,
        is_written: bool = False,
        fork_of: Site | None = None,
    ) -> None:
        self.trace, self.condition = condition.trace, condition
        self.sides, self.dead = (
            dict(zip((True, False), sides, strict=True)),
            dict(zip((True, False), dead, strict=True)),
        )
        self.is_written, self.fork_of = is_written, fork_of
        self.site = fork_of or self.trace.stack.site()
        self.kept = 0  # How many sides are in the graph.

    def run(self) -> Any:
        trace, condition = self.trace, self.condition
        if self.site in trace.plan.raising and trace.is_on_example_path and condition.example is not None:
            return self._only_the_examples_side()
        if trace.sites.is_on_the_way_out():
            return self.sides[bool(condition.example)]()
        trace.has_branched = True
        with contextlib.nullcontext() if self.fork_of else trace.in_block(), trace.lowering("if"):
            trace.require_shallow()
            self.reach = Reach(trace, self.sides.values())
            sides = (lambda: [self._side(True)], lambda: [self._side(False)])
            example = condition.example if trace.is_on_example_path else None
            (result,) = branches.branch(trace, condition.value, *sides, self.reach.places, example, self._fall_back)  # type: ignore[arg-type]
            self.reach.after_join(result)
            if self.kept == 1:
                trace.sites.assume(condition.value, self.survivor)  # type: ignore[arg-type]
        if self.is_written and self.kept == 2:
            trace.branch_sites[self.site] = None
        return result

    def _only_the_examples_side(self) -> Any:
        """It raises, and the model may catch that further out, where no join could follow."""
        sites, value = self.trace.sites, self.condition.example
        with self.trace.lowering("if"):
            sites.keep_to(self.condition.value, value, self._other_path("it raises"))  # type: ignore[arg-type]
        return self.sides[value]()

    def _path(self, value: bool) -> Path:
        if not self.trace.is_on_example_path:
            return self.trace.path
        if self.condition.example is None:
            return Path.UNKNOWN
        return Path.TAKEN if self.condition.example == value else Path.UNTAKEN

    def _side(self, value: bool) -> Any:
        trace, reported = self.trace, len(self.trace.problems)
        trace.sites.assume(self.condition.value, value)  # type: ignore[arg-type]
        with trace.sites.optional_if(lambda: self._may_drop(value)):
            try:
                result = self._traced(value)
            except Abandoned:
                if self.fork_of and value is self.condition.example:  # It may be the fork that is in the way.
                    trace.plan.forks[self.fork_of] = None
                    raise Restart from None
                if not self._may_drop(value):
                    raise
        if len(trace.problems) > reported and self._may_drop(value):
            problem = trace.problems[reported]
            raise Raised(self._other_path(f"on the other, {problem.op}: {problem.reason}"))
        forget(self.sides[value], self.dead[value])
        self.kept, self.survivor = self.kept + 1, value
        return result

    def _traced(self, value: bool) -> Any:
        trace, path, warned = self.trace, self._path(value), dict(self.trace.sites.warnings)
        with trace.lowering("if"):
            try:
                with trace.resumed(path), warnings.catch_warnings():
                    if path is Path.UNTAKEN:  # They are about inputs that the user has not given.
                        warnings.simplefilter("ignore")
                    result = self.sides[value]()
            except Exception as error:
                if path is not Path.TAKEN or isinstance(error, ExportError):
                    trace.sites.warnings = warned  # Nothing of this side goes into the file.
                    raise as_failed_run(trace, error) from None
                if self.fork_of:
                    raise
                trace.sites.retry_if_rewriting_helps(error)
                trace.plan.raising.add(self.site)
                raise Restart from None
            self.reach.require_no_side_effects()
        return result

    def _may_drop(self, value: bool) -> bool:
        return self.condition.example is (not value) and self.trace.sites.may_keep_one_side(self.condition)

    def _other_path(self, reason: str) -> str:
        return self.trace.sites.other_path(self.condition.value, frames.source_line(*self.site), reason)

    def _fall_back(self, error: UnsupportedError) -> tuple[bool, str]:
        trace = self.trace
        if self.fork_of:
            trace.plan.forks[self.fork_of] = None
            raise Restart
        if not trace.sites.may_keep_one_side(self.condition):
            ends = " and ".join(str(_last_line(side)) for side in self.sides.values())
            raise UnsupportedError(f"its sides, which end at lines {ends}, can't be joined: {error}") from error
        trace.sites.ask_for_fork(self.condition, self.site)
        self.kept, self.survivor = 1, self.condition.example
        return self.condition.example, self._other_path(str(error))


def _last_line(side: Any) -> int:
    return max(line or 0 for _, _, line in side.__code__.co_lines())
