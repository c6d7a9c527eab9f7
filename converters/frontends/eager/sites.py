"""The places where Python takes a plain bool, int or float from a traced value.

Nothing may leak there. The function that holds a site is rewritten, so that in the next run the site is part of the
graph. One that is still met then is *pinned*: a value that follows from the inputs' sizes keeps the example's under a
run-time check, and any other refuses the model.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

from atenforge.converters.engine.control.values import Abandoned, negation
from atenforge.converters.frontends.eager import frames, internals, messages
from atenforge.converters.frontends.eager.dependence import depends_on_data, is_about_sizes
from atenforge.converters.frontends.eager.gradients import guards
from atenforge.converters.frontends.eager.plan import Restart, Site
from atenforge.converters.frontends.eager.values.scalars import TracedScalar
from atenforge.ops import Number, Sym, Tensor, UnsupportedError
from atenforge.ops.core.numbers import sources_of, value_at
from atenforge.ops.core.tensor import Origin

if TYPE_CHECKING:
    from atenforge.converters.frontends.eager.trace import Trace

# A run ends at its first site while that wastes few calls. After that it goes on, to find the other sites too.
_CHEAP_CALLS = 1500
# Each doubles the graph.
_MOST_FORKS = 2


class Sites:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.found: list[list[FrameType]] = []  # The stacks at the sites whose functions are to be rewritten.
        self.automatic_axes: set[str] = set()
        self.warnings: dict[str, None] = {}
        self.pinned: list[tuple[Sym | Number, str]] = []  # What a check keeps at the example's value, with its line.
        self._optional: list[Callable[[], bool]] = []  # For each side of a branch being traced: may the file lack it?

    def force(self, scalar: TracedScalar, *, goes_on: bool = True) -> Any:
        """The plain value of a traced one."""
        trace = self._trace
        if scalar.kind is bool and (known := self.known(scalar.value)) is not None:
            return known
        if trace.follows_example and scalar.example is not None:
            return scalar.example
        if self.is_on_the_way_out():
            return scalar.kind() if scalar.example is None else scalar.example
        if not self.ask_for_rewrite(with_user=scalar.kind is not bool):
            return self.pin(scalar)
        if not goes_on or scalar.example is None or trace.plan.wasted_calls + trace.calls < _CHEAP_CALLS:
            raise Restart
        return scalar.example

    def guard(self, condition: TracedScalar) -> Any:
        """`force`, for a condition in torch's C++ code. Under autograd there are many, which no override can avoid."""
        trace, value = self._trace, condition.value
        if trace.plan.takes_gradients and isinstance(value, Number) and self.known(value) is None:
            if (answer := guards.general_answer(value, next(trace.stack.frames(), None))) is not None:
                return answer
            if guards.is_required(value) and condition.example is not False:
                return self.expect(condition)
            if (answer := guards.unless_empty(value)) is not None and condition.example in (answer, None):
                source = trace.stack.origin("").source
                with trace.paused():
                    self.keep_to(value, answer, f"Gradients need axes that are not empty at {source}")
                return answer
            if not (guards.compares_two_sizes(value) and condition.example) and not trace.follows_example:
                self.ask_for_fork(condition, trace.stack.site())
        return self.force(condition)

    def ask_for_rewrite(self, *, with_user: bool = False, stack: Sequence[FrameType] | None = None) -> bool:
        """Whether the innermost function will be rewritten. `with_user` adds the innermost that is not torch's, which
        may have passed an index to a `ModuleList`, say."""
        stack = list(self._trace.stack.frames()) if stack is None else stack
        stack = [*itertools.dropwhile(frames.is_torchs_number, stack)]
        users = [depth for depth, frame in enumerate(stack) if not frames.is_torch(frame)]
        depths = {0, *users[:with_user]} if stack else set()
        wanted = [depth for depth in sorted(depths) if self._trace.plan.rewriter.may_rewrite(stack[depth].f_code)]
        self.found += [list(stack[depth:]) for depth in wanted]
        return bool(wanted)

    def retry_if_rewriting_helps(self, error: Exception) -> None:
        """A function in C takes no traced flag or list. A rewritten caller knows how to give it one."""
        stack = [frame for frame, _ in frames.unwound(error.__traceback__)]
        if isinstance(error, TypeError) and self.ask_for_rewrite(stack=[*stack, *self._trace.stack.frames()]):
            raise Restart

    def ask_for_fork(self, condition: TracedScalar, site: Site) -> None:
        """Starts again with the whole model traced for each value of the condition, if that can still be tried."""
        trace, forks = self._trace, self._trace.plan.forks
        inputs = {atom: n for atom, n in trace.examples.items() if atom.kind == "input"}
        has_room = site not in forks and len([x for x in forks.values() if x is not None]) < _MOST_FORKS
        if has_room and isinstance(condition.value, Number) and value_at(condition.value, inputs) is not None:
            forks[site] = condition.value
            raise Restart

    def decide_rank(self, condition: Any) -> bool:
        """For a condition on which the rank of a tensor depends, so that no If can join its sides."""
        if not isinstance(condition, TracedScalar):
            return bool(condition)
        if (known := self.known(condition.value)) is not None:
            return known
        self.ask_for_fork(condition, self._trace.stack.site())
        source, value = self._trace.stack.origin("").source, bool(condition.example)
        with self._trace.paused():
            message = self.other_path(condition.value, source, "the other gives a tensor of another rank")
            self.keep_to(condition.value, value, message)  # type: ignore[arg-type]
        return value

    @contextlib.contextmanager
    def optional_if(self, may_drop: Callable[[], bool]) -> Iterator[None]:
        self._optional.append(may_drop)
        try:
            yield
        finally:
            self._optional.pop()

    def pin(self, scalar: TracedScalar, reason: str = "") -> Any:
        """The example's value, in a file that holds only for that."""
        trace, value, example = self._trace, scalar.value, scalar.example
        origin = trace.stack.origin(f"a Python {scalar.kind.__name__}")
        origin = origin._replace(source=origin.source or "the result, where it is a list's length")
        with trace.paused():
            if not self.follows_from_sizes(scalar):
                what = " and ".join(sources_of(value))
                refusal = reason or f"Python needs its value, which depends on {what} and is known only at run time"
                trace.report(origin, UnsupportedError(refusal))
                if example is None:
                    raise Abandoned
                return example
            self.pinned.append((value, origin.source))
            if isinstance(value, Sym) and trace.is_on_example_path and not trace.memory.is_branching:
                self._fix_whole_axis(value, origin)
            if isinstance(value, Number) and scalar.kind is bool:
                self.keep_to(value, example, self.other_path(value, origin.source, reason))
            else:
                place = f"{' and '.join(sources_of(value))} at {origin.source}"
                self.warn(message := f"The file holds only for sizes that give {example} from {place}", reason)
                trace.checks.require(value == example, message)
        return example

    def follows_from_sizes(self, scalar: TracedScalar) -> bool:
        with self._trace.paused():
            return scalar.example is not None and not depends_on_data(self._trace.g.tensor(scalar.value))

    def may_keep_one_side(self, condition: TracedScalar) -> bool:
        """A branch on sizes may become a check, where the file can't have both its sides."""
        with self._trace.paused():
            return condition.example is not None and is_about_sizes(self._trace.g.tensor(condition.value))

    def other_path(self, condition: Sym | Number, source: str, reason: str) -> str:
        """The message for a run that takes the side of a branch which the file lacks."""
        self.pinned.append((condition, source))
        self.warn(f"The file holds only for sizes that take the example's path at {source}", reason)
        return f"These sizes take another path at {source.partition(': ')[0]} than the exported ones"

    def keep_to(self, condition: Number, value: bool, message: str) -> None:
        self._trace.checks.require(condition if value else negation(condition), message)
        self.assume(condition, value)

    def expect(self, condition: Any) -> bool:
        """For a condition without which eager raises. False if the example inputs lead here and don't meet it."""
        trace = self._trace
        if not isinstance(condition, TracedScalar):
            return bool(condition)
        if condition.example is False and trace.is_on_example_path:
            self.note_error("a condition", sources_of(condition.value))
            return False
        assert isinstance(condition.value, Number)
        if self.known(condition.value) is not True:
            is_gradient = internals.running_formula(next(trace.stack.frames(), None)) is not None
            what = "Gradients need equal sizes on axes that meet" if is_gradient else "PyTorch raises for these inputs"
            with trace.paused():
                self.keep_to(condition.value, True, f"{what} at {trace.stack.origin('').source}")
        return True

    def assume(self, condition: Number, value: bool) -> None:
        """Notes what a condition is for the rest of this side of a branch, or of the graph."""
        tensor, is_negated = _without_negations(condition)
        self._trace.g.graph.memo["assumed", id(tensor)] = (value != is_negated, tensor)

    def known(self, condition: Any) -> bool | None:
        tensor, is_negated = _without_negations(condition)
        if tensor.constant is not None:
            with self._trace.paused():
                return bool(tensor.constant) != is_negated
        assumed = self._trace.g.graph.recall(("assumed", id(tensor)))
        return None if assumed is None else assumed[0] != is_negated

    def note_error(self, what: str, sources: Sequence[str]) -> None:
        """For an error that the example inputs cause through `sources`, and that others may not. If the model catches
        it, what follows holds only for some inputs, and no check can tell for which."""
        self.fix_axes(sources)

        def refuse() -> None:
            raise UnsupportedError(f"the model catches its error, which depends on {' and '.join(sources)}")

        self._trace.final_checks.append((self._trace.stack.origin(what), refuse))

    def fix_axes(self, axes: Sequence[str]) -> None:
        """Starts again with those of these axes fixed that `Dim.AUTO` left to us."""
        automatic = self.automatic_axes.intersection(axes)
        if automatic and not any(may_drop() for may_drop in self._optional):
            self._trace.plan.fixed_axes |= automatic
            raise Restart

    def warn(self, message: str, reason: str = "") -> None:
        self.warnings[f"{message} ({reason})" if reason else message] = None

    def is_on_the_way_out(self) -> bool:
        """Whether a side that the example does not take is making its exception, for which any value will do."""
        trace = self._trace
        rewritten = (frame for frame in trace.stack.frames() if not trace.plan.rewriter.may_rewrite(frame.f_code))
        return not trace.is_on_example_path and messages.is_raising(rewritten)

    def is_writing_a_message(self) -> bool:
        """Whether a number that is being formatted goes to an exception or a log, where it decides nothing."""
        return not self._trace.is_running or messages.is_for_a_message(self._trace.stack.frames())

    def _fix_whole_axis(self, size: Sym, origin: Origin) -> None:
        """A check that only one size of an axis passes would be a dynamic axis in name alone."""
        atoms = {size.sizes.atoms[i] for product in size.terms for i in product}
        if len(atoms) == 1 and (atom := atoms.pop()).kind == "input":
            self.fix_axes(atom.sources())
            fixed = f"Python needs a fixed value for {atom.sources()[0]}, which is {self._trace.examples[atom]} here"
            self._trace.report(origin, UnsupportedError(fixed))


def _without_negations(condition: Number) -> tuple[Tensor, bool]:
    tensor, is_negated = condition.value, False
    while tensor.node is not None and tensor.node.op == "Not" and (operand := tensor.node.inputs[0]) is not None:
        tensor, is_negated = operand, not is_negated
    return tensor, is_negated
