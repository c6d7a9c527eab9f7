"""Converts one operator call at a time. Every front end goes through here."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from atenforge.converters.engine import aliasing, float64, schemas
from atenforge.converters.engine.checks import Checks
from atenforge.converters.engine.decomposition import trace_through
from atenforge.converters.engine.resizing import resize_in_place
from atenforge.converters.engine.torch_internals import OpOverload, composite, decomposition, example_size, schema
from atenforge.converters.engine.variables import Variable, map_nested, read, wrap
from atenforge.converters.errors import Problem, first_line
from atenforge.ops import Builder, Mutating, OpenList, Sym, Tensor, UnsupportedError, same_shape
from atenforge.ops.core.compounds import compound_lowering, layout_of
from atenforge.ops.core.dtypes import dtype_name
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.registry import lowerings
from atenforge.ops.core.tensor import Origin

# Nothing reads what these return.
_WITHOUT_RESULT = op_set(
    """aten::_assert_async aten::_assert_tensor_metadata aten::_linalg_check_errors aten::_print
    aten::sym_constrain_range aten::sym_constrain_range_for_size profiler::_record_function_enter_new
    profiler::_record_function_exit"""
)
_READING_MEMORY = op_set(
    """aten::as_strided aten::as_strided_ aten::as_strided_copy aten::as_strided_scatter aten::resize aten::resize_as
    aten::sym_stride prims::as_strided prims::as_strided_scatter"""
)
# These return the LU factors of a real matrix's transpose if the matrix is contiguous, and otherwise its own.
_FACTORING_BY_LAYOUT = op_set("aten::_linalg_det aten::_linalg_slogdet")


@dataclasses.dataclass(frozen=True)
class _Position:
    """Of one result among several."""

    index: int
    count: int


@dataclasses.dataclass(frozen=True)
class _Call:
    op: OpOverload
    bound: Mapping[str, Any]  # The arguments by name, as Variables.
    values: Mapping[str, Any]  # What those held at the time.

    def viewed_argument(self, position: _Position | None) -> tuple[str, Variable | None]:
        """The tensor whose memory a result may share, with its parameter's name."""
        name = aliasing.aliased_parameter(self.op)
        if name is None:
            return "", None
        source = self.bound[name]
        if isinstance(source, list):  # Each result is a view of the tensor at its own position.
            source = source[position.index] if position else source[0] if len(source) == 1 else None
        return name, source if isinstance(source, Variable) else None


class Interpreter:
    def __init__(self, g: Builder) -> None:
        self.g = g
        self.checks = Checks(g)
        self.problems: list[Problem] = []
        self.reached: set[str] = set()  # The overloads whose lowerings have run.
        self.reached_for_compounds: set[str] = set()  # Those whose lowerings for a sparse or quantized tensor have.
        self._lowerings = lowerings()

    def call(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], example: Any = None) -> Any:
        """Runs `op` on Variables, with its aliasing and its writes. `example` is PyTorch's real or fake result."""
        if schema(op).name in _WITHOUT_RESULT:
            return None
        if op is torch.ops.aten._assert_scalar.default:
            return self.checks.require(args[0] != 0, args[1])
        bound = schemas.bind(op, args, kwargs)
        if torch.Tag.inplace_view in op.tags:
            subject: Variable = bound["self"]
            subject.become(self.call(self._out_of_place(op), args, kwargs, example))
            return subject
        values = {name: read(value) for name, value in bound.items()}
        if schema(op).name in _READING_MEMORY:
            _require_plain_memory(next(iter(bound.values())), bound.get("storage_offset"))
        if schema(op).name in _FACTORING_BY_LAYOUT and _is_strided_real(bound["A"]):
            values["A"] = self.g.transpose(values["A"])  # Their lowerings take it for contiguous.
        examples = example if isinstance(example, list | tuple) else None
        float64.check_arguments(self.g.target, op, values)
        lowered = self.lower(op, values, None if examples is None else len(examples))
        float64.check_results(self.g.target, values, lowered.result)
        for name, value in lowered.writes.items():
            bound[name].write(value)
        if not schema(op).returns and isinstance(bound.get("out"), list):
            return self._write_list(bound["out"], lowered.result)
        if targets := _returned_arguments(op):
            if example is None:
                _require_castable(op, [values[name] for name in targets], lowered.result)
            return self._write_results(bound, targets, lowered.result)
        call = _Call(op, bound, values)
        if not isinstance(lowered.result, list | tuple):
            return self._variable(call, lowered.result, example)
        count = len(lowered.result)
        return [
            self._variable(call, x, examples and examples[i], _Position(i, count)) for i, x in enumerate(lowered.result)
        ]

    def lower(self, op: OpOverload, values: Mapping[str, Any], count: int | None = None) -> Mutating:
        """The values that `op` computes from its bound arguments. `count` is how many the caller takes of a list."""
        result = self._run_lowering(op, values)
        if isinstance(result, OpenList):
            result = result.take(count if isinstance(result.length, Sym) and count is not None else int(result.length))
        return result if isinstance(result, Mutating) else Mutating(result, {})

    def report(self, origin: Origin, error: Exception) -> None:
        """Notes a call that failed. Its front end goes on with stand-ins, so that one error can list every problem."""
        refused = isinstance(error, UnsupportedError)
        reason = str(error) if refused else f"its lowering failed ({type(error).__name__}: {first_line(error)})"
        self.problems.append(Problem(origin.op, reason, origin.module, origin.source, error))

    def _run_lowering(self, op: OpOverload, values: Mapping[str, Any]) -> Any:
        name = op.name()
        if function := compound_lowering(name, values.values()):
            self.reached_for_compounds.add(name)
            return self.g.call_lowering(function, *schemas.split(op, values, for_lowering=True))
        if lowering := self._lowerings.get(name):
            self.reached.add(name)
            if lowering.function is None:
                return trace_through(self, decomposition(op), op, values)
            args, kwargs = schemas.split(op, values, for_lowering=True)
            return self.g.call_lowering(lowering.function, args, kwargs)
        if twin := schemas.twin(op):
            return self._run_lowering(twin, schemas.rebind(op, twin, values))
        if definition := composite(op):
            return trace_through(self, definition, op, values)
        raise UnsupportedError("no lowering")

    def _write_results(self, bound: Mapping[str, Any], targets: Sequence[str], result: Any) -> Any:
        """For an in-place or `out=` op, which returns the arguments that it overwrites."""
        for name, value in zip(targets, result if len(targets) > 1 else [result], strict=True):
            self._overwrite(bound[name], value, may_resize=name != "self")
        return [bound[name] for name in targets] if len(targets) > 1 else bound[targets[0]]

    def _write_list(self, targets: Sequence[Variable], results: Sequence[Tensor]) -> None:
        """For an op whose `out=` is a list. It returns nothing."""
        if len(targets) != len(results):
            raise UnsupportedError(f"it has {len(results)} results, but out holds {len(targets)} tensors")
        for target, value in zip(targets, results, strict=True):
            self._overwrite(target, value, may_resize=True)

    def _overwrite(self, target: Variable, value: Tensor, *, may_resize: bool) -> None:
        old = target.read()
        value = value.to(old.dtype)
        if not may_resize or same_shape(old.shape, value.shape):
            target.write(value)
        elif not target.shares_memory():
            target.become(Variable(value))
        else:
            resize_in_place(target, value, self.checks)

    def _out_of_place(self, op: OpOverload) -> OpOverload:
        twin = schemas.twin(op)
        if twin is None or twin.name() == op.name():
            raise UnsupportedError("no lowering")
        return twin

    def _variable(self, call: _Call, result: Any, example: Any, position: _Position | None = None) -> Any:
        """A new tensor object for one result: a view, if the op may give one of an argument."""
        if not isinstance(result, Tensor):
            return wrap(result)
        name, source = call.viewed_argument(position)
        if source is None or aliasing.outgrows(call.op, call.values[name], result):
            return Variable(result, example)

        def take(parent: Tensor) -> Tensor:
            argument = map_nested(lambda x: parent if x is source else read(x), call.bound[name])
            taken = self.lower(call.op, {**call.values, name: argument}, position.count if position else None).result
            return taken if position is None else taken[position.index]

        is_shared = aliasing.sharing_test(call.op, call.bound, source, example, position.index if position else 0)
        if aliasing.changes_nothing(call.op, source.cell.value, result):
            is_shared = aliasing.always
        if layout_of(result) != torch.strided or layout_of(source.cell.value) != torch.strided:
            is_shared = aliasing.sparse_sharing_test(call.op)
        variable = source.view(result, aliasing.view_of(call.op, call.values, take, is_shared))
        variable.example = example
        return variable


@functools.cache
def _returned_arguments(op: OpOverload) -> list[str]:
    """The arguments that an in-place or `out=` op overwrites with its results."""
    returns_them = any(result.alias_info is not None and result.alias_info.is_write for result in schema(op).returns)
    written = [parameter.name for parameter in schemas.parameters(op) if parameter.written]
    if not written:
        return []
    return written[-len(schema(op).returns) :] if returns_them and written[0] != "self" else written[:returns_them]


def _require_castable(op: OpOverload, targets: Sequence[Any], result: Any) -> None:
    """For a call that PyTorch has not seen. Elementwise ops cast to `out`; of the others, some do and some raise."""
    casts = torch.Tag.pointwise in op.tags or not any(p.written and p.keyword_only for p in schemas.parameters(op))
    for target, value in zip(targets, result if len(targets) > 1 else [result], strict=True):
        if not isinstance(value, Tensor) or value.dtype == target.dtype:
            continue
        if not (casts and torch.can_cast(value.dtype, target.dtype)):
            raise UnsupportedError(
                f"its result is {dtype_name(value.dtype)}, but goes to a {dtype_name(target.dtype)} tensor"
            )


def _require_plain_memory(variable: Variable, storage_offset: object) -> None:
    """Strides address the memory behind a tensor, while their lowering addresses its elements in order."""
    example = variable.example
    if example is None:
        raise aliasing.UnknownLayoutError("the memory layout of its argument is not known")
    shifted = storage_offset is not None and example_size(example.storage_offset())
    if shifted or not aliasing.hollow(example).is_contiguous():
        raise UnsupportedError("its argument is a view or is not contiguous: pass it a contiguous clone")


def _is_strided_real(variable: Variable) -> bool:
    example = variable.example
    return example is not None and not example.is_complex() and not aliasing.hollow(example).is_contiguous()
