"""One run of a model, and the graph that it builds.

While the model's code runs, torch's modes send every call here. The engine uses torch too, so it runs *paused*, with
the modes off. It *resumes* the model to trace the sides of a branch and the body of a loop.
"""

from __future__ import annotations

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import torch

from atenforge.converters.engine.aliasing import UnknownLayoutError
from atenforge.converters.engine.control.flow import Flow
from atenforge.converters.engine.control.memory import Memory
from atenforge.converters.engine.control.values import Abandoned
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.layouts import Layouts
from atenforge.converters.engine.variables import Cell, Variable
from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.frames import Stack
from atenforge.converters.frontends.eager.plan import Plan, Restart, Site
from atenforge.converters.frontends.eager.sites import Sites
from atenforge.converters.frontends.eager.state.snapshot import Snapshot
from atenforge.converters.frontends.eager.stored import Stored
from atenforge.converters.frontends.eager.values.host import PythonHost
from atenforge.converters.frontends.eager.values.scalars import TracedInt, TracedScalar, as_scalar, traced_scalar
from atenforge.converters.frontends.eager.values.tensors import Traced, actual_of, is_fixed
from atenforge.converters.frontends.source import Step
from atenforge.ops import Dim, Number, Sym, Tensor, UnsupportedError
from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.numbers import value_at
from atenforge.ops.core.sizes import Atom
from atenforge.ops.core.tensor import Origin

_running = threading.local()


class Path(enum.Enum):
    """Whether the example inputs lead to the code that is running. Only then do its tensors have values."""

    TAKEN = enum.auto()
    UNTAKEN = enum.auto()
    UNKNOWN = enum.auto()  # The body of a Loop, or a branch on a tensor that has no value.


def current() -> Trace | None:
    """The trace whose model is running on this thread."""
    trace: Trace | None = getattr(_running, "trace", None)
    return trace if trace is not None and trace.is_running else None


class Trace(Flow):
    def __init__(
        self,
        interpreter: Interpreter,
        plan: Plan,
        snapshot: Snapshot,
        choice: Callable[[Any, Sequence[Any]], Any],
        steps: list[Step] | None = None,
    ) -> None:
        self.host = PythonHost(self, choice)
        super().__init__(interpreter, Layouts(enabled=plan.tracks_layouts), Memory(self.host))
        self.plan, self.snapshot = plan, snapshot
        self.steps = steps  # Where to note each call that every run makes, for finding a fault.
        self.stack, self.sites, self.stored = Stack(snapshot.paths), Sites(self), Stored(self)
        self.path = Path.TAKEN
        self.device = torch.device("cpu")  # For a tensor that no op gave one.
        self.guesses_sizes = False  # Whether `layouts` has given a short axis of the example more elements.
        self.calls = 0
        self.is_open = True
        self.has_branched = False
        # For each branch and loop that has a join to come, whether it is inside a transform.
        self.open_blocks: list[bool] = []
        self.branch_sites: dict[Site, None] = {}  # The model's `if`s that have both their sides in the graph.
        self.lost_values = False  # Whether PyTorch has not run every call that the example inputs lead to.
        self.uses_higher_order_ops = False  # In eager, torch would compile them.
        self.examples: dict[Atom, int] = {}  # What the sizes that have no formula are for the example inputs.
        # Checks that the file is right only if they pass when the model has returned: each raises UnsupportedError.
        self.final_checks: list[tuple[Origin, Callable[[], None]]] = []
        self._sizes: dict[Sym, TracedInt] = {}
        self._lifted_modes: internals.Modes | None = None

    @property
    def is_running(self) -> bool:
        return self.is_open and self._lifted_modes is None

    @property
    def is_on_example_path(self) -> bool:
        return self.path is Path.TAKEN

    @property
    def is_transformed(self) -> bool:
        """Whether `torch.func` or forward-mode AD must see each call. Overrides and joins go round them."""
        return self.plan.is_straight or internals.is_in_transform() or internals.is_in_forward_mode()

    @property
    def follows_example(self) -> bool:
        """Whether to leave out every path that the example inputs don't take, so that each call has a step."""
        return self.steps is not None

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        outer, _running.trace = getattr(_running, "trace", None), self
        try:
            yield
        finally:
            _running.trace, self.is_open, self.stack.root = outer, False, None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        if self._lifted_modes is not None:
            yield
            return
        self._lifted_modes = internals.pop_modes()
        try:
            yield
        finally:
            internals.push_modes(self._lifted_modes)
            self._lifted_modes = None

    @contextlib.contextmanager
    def resumed(self, path: Path) -> Iterator[None]:
        assert self._lifted_modes is not None
        internals.push_modes(self._lifted_modes)
        outer, self.path, self._lifted_modes = self.path, path, None
        try:
            yield
        finally:
            self.path, self._lifted_modes = outer, internals.pop_modes()

    @contextlib.contextmanager
    def lowering(self, what: str) -> Iterator[None]:
        """For work on the graph that is not an op of torch's. If it is refused, the run can't go on."""
        with self.paused(), self.g.attributed_to(origin := self.stack.origin(what)):
            try:
                yield
            except UnsupportedError as error:
                self.report(origin, error)
                raise Abandoned from None

    @contextlib.contextmanager
    def in_block(self) -> Iterator[None]:
        self.open_blocks.append(self.is_transformed)
        try:
            yield
        finally:
            self.open_blocks.pop()

    def report(self, origin: Origin, error: Exception) -> None:
        """Notes a problem, unless another run can avoid it."""
        if isinstance(error, UnknownLayoutError):
            self.track_layouts()
        if isinstance(error, NeedsFixedSizeError):
            self.sites.fix_axes(error.sources)
        self.interpreter.report(origin, error)

    def refuse(self, what: str, reason: str) -> NoReturn:
        self.report(self.stack.origin(what), UnsupportedError(reason))
        raise Abandoned

    def track_layouts(self) -> None:
        if not self.plan.tracks_layouts:
            self.plan.tracks_layouts = True
            raise Restart

    def require_no_gradient(self, value: Any) -> None:
        """For a value that goes through an If, a Loop or a packed list. Autograd would lose track of it there."""
        if isinstance(value, torch.Tensor) and any(self.open_blocks):
            raise UnsupportedError("inside a transform of torch.func, a branch or a loop can't hand on a tensor")
        if self.plan.takes_gradients and isinstance(value, torch.Tensor) and value.requires_grad:
            raise UnsupportedError(
                "a gradient can't be taken through a branch, a loop or a list that only the run decides, "
                "and a tensor there requires one: detach it, or use torch.where"
            )

    def variable(self, tensor: torch.Tensor) -> Variable:
        if type(tensor) is Traced and tensor.owner is self:
            return tensor.variable
        with self.paused():
            return self.stored.variable(tensor)

    def inward(self, value: Any) -> Any:
        """The Variable, Sym or Number behind a value. Anything else stays as it is."""
        if isinstance(value, torch.Tensor):
            return self.variable(value)
        value = as_scalar(value)
        return value.value if isinstance(value, TracedScalar) else value

    def used(self, value: Any) -> Any:
        """`inward`, for a value that is about to be read or written."""
        value = self.inward(value)
        if isinstance(value, Variable):
            self.memory.touch(value)
        return value

    def outward(self, value: Any, example: Any = None) -> Any:
        """Undoes `inward`. `example` is the model's own value that stood in its place for the example inputs."""
        example = as_scalar(example)
        if isinstance(value, Variable):
            if isinstance(example, torch.Tensor):
                # A join knows the strides only if they are the same on every path.
                self.attach(value, actual_of(self.variable(example)), has_true_strides=value.example is not None)
            return Traced.of(self, value, example.device if isinstance(example, torch.Tensor) else self.device)
        example = example.example if isinstance(example, TracedScalar) else example
        if isinstance(value, Sym):
            self.learn(value, example)
            return self.size(value)
        if isinstance(value, Number) and example is not None and value.value.is_floating:
            example = float(example)
        return traced_scalar(self, value, example)

    def attach(self, variable: Variable, actual: torch.Tensor | None, *, has_true_strides: bool = True) -> bool:
        """Gives a new variable its value for the example inputs. Tells whether the graph has the same type for it.

        `has_true_strides` says that its strides have the same order in every run, unless an axis is too short to tell.
        """
        cell = variable.cell
        cell.actual = actual
        if actual is None:
            return True
        fits = (cell.value.dtype, cell.value.rank) == (actual.dtype, actual.ndim)
        is_guide = has_true_strides
        for size, n in zip(cell.value.shape, actual.shape, strict=False):
            if isinstance(size, int):
                fits &= size == n
            else:
                self.learn(size, n)
                fits &= self.size(size).example == n
                is_guide &= n >= 2 and not self.guesses_sizes  # With fewer, every order of axes is contiguous.
        if fits and self.layouts.enabled and not self.guesses_sizes:
            self.layouts.observe(cell.value, actual.shape)
        if is_guide or not self.layouts.enabled:
            cell.example = actual if is_guide else None
        return fits

    def note_writes(self, cells: Sequence[tuple[Cell, Tensor]], *, is_fixed: bool, was_run: bool) -> None:
        """`cells` come with what they held before a call. `was_run` tells whether PyTorch has made the call too."""
        for cell, before in cells:
            if cell.parent is None and cell.value is not before:
                self.memory.written(cell)
                # The other side of a branch needs the old value, which the real write has destroyed.
                cell.fixed_value = cell.value if is_fixed and was_run and not self.memory.is_branching else None
                if not was_run and self.path is not Path.UNTAKEN:
                    cell.actual = None

    def learn(self, size: Sym, example: int | None) -> None:
        if example is None:
            return
        if size.atom is not None and size.atom.kind in ("input", "dim", "value"):
            self.layouts.suggest(size.atom, int(example))
            self.examples.setdefault(size.atom, int(example))
        if (traced := self.size(size)).example is None:
            traced.example = int(example)

    def size(self, size: Dim) -> Any:
        """A size as the model sees it."""
        if isinstance(size, int):
            return size
        if (traced := self._sizes.get(size)) is None:
            traced = self._sizes[size] = TracedInt(self, size, None)
        if traced.example is None:
            traced.example = value_at(size, self.examples)
        return traced

    def shape(self, tensor: torch.Tensor) -> list[Any]:
        return [self.size(size) for size in self.variable(tensor).cell.value.shape]

    def fixed_value(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """What a tensor holds, if that is the same in every run."""
        variable = self.variable(tensor)
        return actual_of(variable) if is_fixed(variable) else None

    def number(self, value: Any) -> Any:
        """For an index or a size that may be given as a tensor of one element."""
        return value.item() if isinstance(value, torch.Tensor) else as_scalar(value)
