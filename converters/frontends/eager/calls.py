"""One call of an operator: run on the example's values where it has them, and lowered.

The real call comes first. It raises PyTorch's own errors, gives strides and the length of a list of results, and is
what the lowering's result is held against.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine import aliasing, autocast, schemas
from atenforge.converters.engine.control.values import Abandoned
from atenforge.converters.engine.stand_ins import stand_in
from atenforge.converters.engine.torch_internals import OpOverload, composite, run_eagerly, schema
from atenforge.converters.engine.variables import Variable, map_nested
from atenforge.converters.frontends.eager import internals
from atenforge.converters.frontends.eager.trace import Path, Trace
from atenforge.converters.frontends.eager.values.scalars import TracedScalar, as_scalar
from atenforge.converters.frontends.eager.values.tensors import Traced, actual_of, is_fixed, is_recorded
from atenforge.converters.frontends.source import Step
from atenforge.ops import Sym, UnsupportedError, aten
from atenforge.ops.core.compounds import is_compound
from atenforge.ops.core.dtypes import describe
from atenforge.ops.core.errors import NeedsFixedSizeError
from atenforge.ops.core.numbers import sources_of
from atenforge.ops.core.registry import lowerings

# The generator's seed while a model is traced. If it has another, the model has seeded it.
SEED = 0x41544E46
_NOT_RUN: Any = object()
# The axis of the first argument that must match an axis of the second.
_CONTRACTIONS = {aten.linear.default: (-1, -1), aten.mm.default: (-1, 0), aten.bmm.default: (-1, 1)}

# Runs a function of torch's under the capture's dispatch mode.
Opener = Callable[[Callable[[], Any]], Any]


def call(trace: Trace, op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    """For an override, which may pass a traced number where torch's own bindings take only a plain one."""
    if trace.plan.takes_gradients and trace.is_running and _matters_to_autograd(op, args):
        return op(*args, **kwargs)
    return dispatch(trace, op, args, kwargs, internals.autocast_devices(in_dispatch=False))


def _matters_to_autograd(op: OpOverload, args: Sequence[Any]) -> bool:
    """It keeps track of every view and write, since a tensor may come to need a gradient through either."""
    if not any("Tensor" in str(result.type) for result in schema(op).returns):
        return False
    return bool(aliasing.aliased_parameter(op) or _written_parameters(op)) or is_recorded(*args)


def dispatch(
    trace: Trace,
    op: OpOverload,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    autocast_devices: Sequence[str],
    opener: Opener | None = None,
) -> Any:
    trace.calls += 1
    with trace.paused():
        one = _Call(trace, op, args, kwargs, autocast_devices)
        with trace.g.attributed_to(one.origin):
            result = one.run(may_open=opener is not None)
    if result is _NOT_RUN:
        assert opener
        return opener(lambda: composite(op)(*args, **kwargs))  # type: ignore[misc]
    return result


class _Call:
    def __init__(
        self, trace: Trace, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], devices: Sequence[str]
    ) -> None:
        self.trace, self.op, self.autocast_devices = trace, op, devices
        self.origin = trace.stack.origin(_name(op))
        self.tensors: dict[Variable, torch.Tensor] = {}  # The model's object for each variable.
        self.scalars: dict[int, TracedScalar] = {}  # By the ids of their values.
        self.args = [map_nested(self._inward, x) for x in args]
        self.kwargs = {name: map_nested(self._inward, x) for name, x in kwargs.items()}
        self.written = self._written_variables()
        self.is_fixed = not self.scalars and all(map(is_fixed, self.tensors)) and not self._is_random()
        self.has_true_strides = all(x.example is x.cell.actual for x in self.tensors)
        self.device = self._device()
        self.real_arguments: Any = None  # Kept for `Trace.steps`.

    def run(self, *, may_open: bool) -> Any:
        """`_NOT_RUN` asks the caller to trace PyTorch's own definition of a composite op."""
        trace = self.trace
        for variable in self.written:
            trace.stored.before_write(variable, self.origin)
            if trace.layouts.enabled:  # Otherwise the next run may be able to tell.
                with contextlib.suppress(UnsupportedError):  # The lowering reports it.
                    trace.memory.separate_if_unknown(variable)
        roots = [(cell, cell.value) for variable in self.written for cell in variable.cell.ancestry()]
        real = self._run_for_real()
        if self.is_fixed and real is not _NOT_RUN and not self.written and self._is_left_to_torch(real):
            return self._as_constants(real)
        try:
            result = self._lower(real)
        except Exception as error:
            if self.is_fixed and real is not _NOT_RUN and not self.written:
                return self._as_constants(real)
            if may_open and not self.written and composite(self.op) and self.op.name() not in lowerings():
                return _NOT_RUN
            trace.report(self.origin, error)
            return self._stand_ins(real)
        trace.note_writes(roots, is_fixed=self.is_fixed, was_run=real is not _NOT_RUN)
        return self._outward(result, None if real is _NOT_RUN else real)

    def _inward(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            variable = self.trace.used(value)
            self.tensors[variable] = value
            return variable
        value = as_scalar(value)
        if isinstance(value, TracedScalar):
            self.scalars[id(value.value)] = value
            return value.value
        return value

    def _written_variables(self) -> list[Variable]:
        if not (names := _written_parameters(self.op)):
            return []
        bound = schemas.bind(self.op, self.args, self.kwargs)
        if bound.get("training", bound.get("use_input_stats")) is False and not schema(self.op).is_mutable:
            return []
        values = (bound[name] if isinstance(bound[name], list) else [bound[name]] for name in names)
        return [x for items in values for x in items if isinstance(x, Variable)]

    def _is_random(self) -> bool:
        """A draw that the model has seeded is the same in every call."""
        if torch.Tag.nondeterministic_seeded not in self.op.tags:
            return False
        generator = self.kwargs.get("generator")
        if generator is None:
            return torch.default_generator.initial_seed() == SEED
        return self.trace.snapshot.has_generator(generator)

    def _device(self) -> torch.device:
        named = [x for x in (*self.args, self.kwargs.get("device")) if isinstance(x, torch.device)]
        devices = named or [x.device for x in self.tensors.values()]
        return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))

    def _run_for_real(self) -> Any:
        trace = self.trace
        is_wanted = trace.is_on_example_path or (self.is_fixed and not self.written)
        actuals = {variable: actual_of(variable) for variable in self.tensors}
        has_values = all(x is not None for x in actuals.values()) and self.device.type != "meta"
        if not (is_wanted and has_values and all(x.example is not None for x in self.scalars.values())):
            trace.lost_values |= trace.path is not Path.UNTAKEN
            return _NOT_RUN
        if _may_reshape_in_place(self.op):  # Its earlier views must still see the strides that it had.
            actuals |= {variable: actuals[variable].detach() for variable in self.written}  # type: ignore[union-attr]
        try:
            real = self._run_on(actuals)
            return real if trace.steps is None else Step.initialized(self.op, real)
        except Exception:
            if causes := self._causes_of_error():
                trace.sites.note_error(self.origin.op, causes)
            raise

    def _causes_of_error(self) -> list[str]:
        """Those that may differ between runs. If the call works on types alone, its error came from the values."""
        if self.is_fixed:
            return []
        is_view = aliasing.aliased_parameter(self.op) is not None
        if (
            not is_view
            and self.trace.layouts.predict_types(self.op, schemas.bind(self.op, self.args, self.kwargs)) is not None
        ):
            return ["the values of a tensor"]
        numbers = [*(x.value for x in self.scalars.values()), *(n for x in self.tensors for n in x.cell.value.shape)]
        return list(dict.fromkeys(source for number in numbers for source in sources_of(number)))

    def _run_on(self, tensors: Mapping[Variable, Any]) -> Any:
        def real(value: Any) -> Any:
            if isinstance(value, Variable):
                return tensors[value]
            return self.scalars[id(value)].example if id(value) in self.scalars else value

        args = [map_nested(real, x) for x in self.args]
        kwargs = {name: map_nested(real, x) for name, x in self.kwargs.items()}
        if self.trace.steps is not None:
            self.real_arguments = Step.copied((args, kwargs))
        if not self.autocast_devices:
            return run_eagerly(self.op, args, kwargs)
        with _autocast_on(self.autocast_devices):
            return run_eagerly(self.op, args, kwargs)

    def _is_left_to_torch(self, real: Any) -> bool:
        """A number read from constants, a shape that depends on them and a seeded draw are known now.

        So is a new sparse or quantized tensor, of which the file then holds only the stored elements or the integers.
        """
        if isinstance(real, torch.Tensor) and is_compound(real):
            return aliasing.aliased_parameter(self.op) is None
        tags = self.op.tags
        is_seeded = torch.Tag.nondeterministic_seeded in tags and not composite(self.op)
        return isinstance(real, int | float | complex) or is_seeded

    def _lower(self, real: Any) -> Any:
        trace, op, args, kwargs = self.trace, self.op, self.args, self.kwargs
        example = None if real is _NOT_RUN else real
        trace.memory.require_fresh(tuple(self.tensors))
        self._require_fixed_contraction()
        if self.autocast_devices:
            typed = self._run_on_zeros() if example is None else example
            args, kwargs = autocast.cast_arguments(op, args, kwargs, typed, self.autocast_devices)
        is_predicted = trace.layouts.enabled and (example is None or trace.guesses_sizes or not self.has_true_strides)
        strides = trace.layouts.predict(op, schemas.bind(op, args, kwargs)) if is_predicted else example
        # A list of examples says how many results to take, where only the run can tell.
        result = trace.interpreter.call(op, args, kwargs, example if isinstance(example, list | tuple) else strides)
        if trace.layouts.enabled and (not self.written or _may_reshape_in_place(op)):
            trace.layouts.attach(result, strides)
        if self.is_fixed and example is not None and not self.written and not _is_static(result):
            raise UnsupportedError("its shape depends on constants")  # So it is taken for a constant itself.
        return result

    def _require_fixed_contraction(self) -> None:
        """An input's axis that meets a fixed one in a product can have only one size."""
        if self.op in _CONTRACTIONS and not self.trace.memory.is_branching:
            sizes = [x.cell.value.shape[axis] for x, axis in zip(self.args, _CONTRACTIONS[self.op], strict=False)]
            atom = sizes[0].atom if isinstance(sizes[0], Sym) else None
            if atom and atom.kind == "input" and isinstance(sizes[1], int):
                error = NeedsFixedSizeError(atom.sources())
                error.args = (f"{atom.sources()[0]} can't vary: it must be {sizes[1]}",)
                raise error

    def _run_on_zeros(self) -> Any:
        """Meta tensors take no part in autocast, so a result's dtype has to come from a real call."""
        hint = self.trace.layouts.hint
        zeros = {
            variable: torch.zeros([*map(hint, variable.cell.value.shape)], dtype=tensor.dtype, device=tensor.device)
            for variable, tensor in self.tensors.items()
        }
        with contextlib.suppress(Exception):  # Such ops, which need their values or sizes to fit, don't cast.
            return self._run_on(zeros)

    def _outward(self, result: Any, real: Any, position: int | None = None) -> Any:
        trace = self.trace
        if isinstance(result, list):
            reals = real if isinstance(real, list | tuple) and len(real) == len(result) else [None] * len(result)
            results = [self._outward(x, reals[i], i) for i, x in enumerate(result)]
            return tuple(results) if len(schema(self.op).returns) > 1 else results
        if not isinstance(result, Variable):
            return trace.outward(result, real if isinstance(real, int | float | complex) else None)
        if result in self.tensors:
            if _may_reshape_in_place(self.op):
                self._attach(result, real)
                self._require_own_object(result)
        else:
            self._attach(result, real)
        if trace.steps is not None and real is not None and not trace.memory.is_branching:
            trace.steps.append(Step(self.origin, result.read(), real.clone(), self.op, self.real_arguments, position))
        if result in self.tensors:
            return self.tensors[result]
        return self._unchanged_argument(result) if self._is_unchanged(result) else Traced.of(trace, result, self.device)

    def _attach(self, result: Variable, real: Any) -> None:
        real = real if isinstance(real, torch.Tensor) else None
        if not self.trace.attach(result, real, has_true_strides=self.has_true_strides):
            assert real is not None
            mismatch = f"the lowering gives {result.cell.value}, but PyTorch {describe(real)}"
            if not self.trace.problems:  # It may follow from a stand-in.
                self.trace.report(self.origin, UnsupportedError(mismatch))
            result.cell.actual = None
        elif self.is_fixed and real is not None:
            result.cell.fixed_value = result.cell.value

    def _require_own_object(self, variable: Variable) -> None:
        if not isinstance(self.tensors[variable], Traced) and variable.cell.value.shape != self.tensors[variable].shape:
            self.trace.refuse(self.origin.op, "it changes the shape of a stored tensor in place")

    def _is_unchanged(self, result: Variable) -> bool:
        """`x.float()` and `x.contiguous()` may return `x` itself, and a model may ask whether they did."""
        cell = result.cell
        parent = cell.parent
        is_same = parent is not None and cell.value is parent.value and cell.actual is parent.actual
        return is_same and cell.actual is not None and cell.example is cell.actual

    def _unchanged_argument(self, result: Variable) -> torch.Tensor:
        return next(tensor for variable, tensor in self.tensors.items() if variable.cell is result.cell.parent)

    def _as_constants(self, real: Any) -> Any:
        if isinstance(real, list | tuple):
            return type(real)(map(self._as_constants, real))
        if not isinstance(real, torch.Tensor):
            return real
        try:
            return Traced.of(self.trace, self.trace.stored.constant(real.clone()), real.device)
        except UnsupportedError as error:
            self.trace.report(self.origin, error)
            raise Abandoned from None

    def _stand_ins(self, real: Any) -> Any:
        """Results with nothing behind them, to carry on with and find the model's other problems."""
        if self.written and schema(self.op).is_mutable and len(schema(self.op).returns) == 1:
            return self.tensors[self.written[0]]
        if real is _NOT_RUN:
            real = self.trace.layouts.predict_types(self.op, schemas.bind(self.op, self.args, self.kwargs))
            if real is None:
                raise Abandoned
        if isinstance(real, list | tuple):
            return type(real)(map(self._stand_ins, real))
        if not isinstance(real, torch.Tensor):
            return real
        if is_compound(real):
            raise Abandoned
        variable = Variable(stand_in(self.trace.g, real.dtype, real.shape), real)
        variable.cell.actual = None if real.is_meta else real
        return Traced.of(self.trace, variable, self.device)


@functools.cache
def _name(op: OpOverload) -> str:
    return str(op)


@functools.cache
def _written_parameters(op: OpOverload) -> list[str]:
    """Norms update their running statistics without saying so."""
    return [p.name for p in schemas.parameters(op) if p.written or p.name in ("running_mean", "running_var")]


@functools.cache
def _may_reshape_in_place(op: OpOverload) -> bool:
    return torch.Tag.inplace_view in op.tags or any(p.written and p.keyword_only for p in schemas.parameters(op))


def _is_static(result: Any) -> bool:
    if isinstance(result, list):
        return all(map(_is_static, result))
    return not isinstance(result, Variable) or result.cell.value.is_static


@contextlib.contextmanager
def _autocast_on(devices: Sequence[str]) -> Iterator[None]:
    before = {device: torch.is_autocast_enabled(device) for device in devices}
    try:
        for device in devices:
            torch.set_autocast_enabled(device, True)
        yield
    finally:
        for device, was_on in before.items():
            torch.set_autocast_enabled(device, was_on)
