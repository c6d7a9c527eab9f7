"""Converts one operator call at a time. Every front end, and the conformance harness, goes through here."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from atenforge.converters import aliasing, schemas
from atenforge.converters.checks import Checks
from atenforge.converters.errors import Problem
from atenforge.converters.resizing import resize_in_place
from atenforge.converters.torch_internals import OpOverload, composite, decomposition, example_size, schema
from atenforge.converters.variables import Variable
from atenforge.ops import Builder, Tensor, UnsupportedError, same_shape
from atenforge.ops.core.inference import op_set
from atenforge.ops.core.registry import lowerings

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


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    return [map_nested(function, item) for item in value] if isinstance(value, list | tuple) else function(value)


def read(value: Any) -> Any:
    """`value` with each Variable replaced by what it holds now."""
    return map_nested(lambda x: x.read() if isinstance(x, Variable) else x, value)


def wrap(value: Any) -> Any:
    return map_nested(lambda x: Variable(x) if isinstance(x, Tensor) else x, value)


class Interpreter:
    def __init__(self, g: Builder) -> None:
        self.g = g
        self.checks = Checks(g)
        self.problems: list[Problem] = []
        self.reached: set[str] = set()  # The overloads whose lowerings have run.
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
        self.g.mutations = {}
        self.g.result_count = len(example) if isinstance(example, list | tuple) else None
        result = self.lower(op, values)
        mutations, self.g.mutations = self.g.mutations, {}
        for name, value in mutations.items():
            bound[name].write(value)
        if targets := _returned_arguments(op):
            results = result if len(targets) > 1 else [result]
            for name, value in zip(targets, results, strict=True):
                self._overwrite(bound[name], value, may_resize=name != "self")
            return [bound[name] for name in targets] if len(targets) > 1 else bound[targets[0]]
        if isinstance(result, list | tuple):
            examples = example if isinstance(example, list | tuple) else [None] * len(result)
            return [self._variable(op, bound, values, x, examples[i], i, len(result)) for i, x in enumerate(result)]
        return self._variable(op, bound, values, result, example, None)

    def lower(self, op: OpOverload, values: Mapping[str, Any]) -> Any:
        """The values that `op` computes from its bound arguments."""
        from atenforge.converters.decomposition import trace_through  # It walks a graph with this interpreter.

        name = op.name()
        if lowering := self._lowerings.get(name):
            self.reached.add(name)
            if lowering.function is None:
                return trace_through(self, decomposition(op), op, values)
            args, kwargs = schemas.split(op, values, for_lowering=True)
            return lowering.function(self.g, *args, **kwargs)
        if twin := schemas.twin(op):
            return self.lower(twin, schemas.rebind(op, twin, values))
        if definition := composite(op):
            return trace_through(self, definition, op, values)
        raise UnsupportedError("no lowering")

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

    def _variable(
        self,
        op: OpOverload,
        bound: dict[str, Any],
        values: dict[str, Any],
        result: Any,
        example: Any,
        index: int | None,
        count: int | None = None,
    ) -> Any:
        if not isinstance(result, Tensor):
            return wrap(result)
        name = aliasing.aliased_parameter(op)
        source, position = bound[name] if name else None, index or 0
        if isinstance(source, list):
            source = source[position] if index is not None or len(source) == 1 else None
        if name is None or not isinstance(source, Variable) or aliasing.outgrows(op, values[name], result):
            return Variable(result, example)

        def take(parent: Tensor) -> Tensor:
            argument = map_nested(lambda x: parent if x is source else read(x), bound[name])
            self.g.result_count = count
            taken = self.lower(op, {**values, name: argument})
            return taken if index is None else taken[index]

        is_shared = aliasing.sharing_test(op, bound, source, example, position)
        variable = source.view(result, aliasing.view_of(op, values, take, is_shared))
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


def _require_plain_memory(variable: Variable, storage_offset: object) -> None:
    """Strides address the memory behind a tensor, while their lowering addresses its elements in order."""
    example = variable.example
    if example is None:
        raise UnsupportedError("the memory layout of its argument is not known")
    shifted = storage_offset is not None and example_size(example.storage_offset())
    if shifted or not aliasing.hollow(example).is_contiguous():
        raise UnsupportedError("its argument is a view or is not contiguous: pass it a contiguous clone")
