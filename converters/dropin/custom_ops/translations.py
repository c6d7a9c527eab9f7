"""`register_custom_op_symbolic` and `custom_translation_table`: functions that write an operator's nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import onnx_ir as ir

from atenforge.converters.dropin.custom_ops import internals
from atenforge.converters.dropin.custom_ops.examples import run_without_values
from atenforge.converters.dropin.custom_ops.fragments import Fragment, open_sized
from atenforge.converters.dropin.custom_ops.symbolic_graph import SymbolicGraph
from atenforge.converters.engine import torch_internals
from atenforge.converters.engine.torch_internals import OpOverload, pytree, schema
from atenforge.converters.errors import ExportError, first_line, warn
from atenforge.ops import Builder, Like, Number, Sym, Tensor, UnsupportedError
from atenforge.ops.core import registry

Lowerings = dict[str, Callable[..., Any]]


def registered_symbolics() -> Lowerings:
    found: Lowerings = {}
    for name, by_opset in internals.registered_symbolics().items():
        for op in torch_internals.overloads(name):
            ours = registry.lowerings().get(op.name())
            # A library registers symbolics for its own ops as it is imported. Ours are tested against those ops.
            is_the_makers = all(getattr(f, "__module__", "").split(".")[0] == op.namespace for f in by_opset.values())
            if not (ours and is_the_makers) and not schema(op).is_mutable:
                found[op.name()] = functools.partial(_by_symbolic, op, by_opset, ours.function if ours else None)
    return found


def _by_symbolic(
    op: OpOverload,
    by_opset: Mapping[int, Callable[..., Any]],
    ours: Callable[..., Any] | None,
    g: Builder,
    *args: Any,
    **kwargs: Any,
) -> Any:
    try:
        if g.opset < min(by_opset):
            raise UnsupportedError(f"it is registered from opset {min(by_opset)} on")
        symbolic = by_opset[max(opset for opset in by_opset if opset <= g.opset)]
        return SymbolicGraph(g).call(symbolic, [*args, *kwargs.values()], lambda: _types(op, args, kwargs))
    except Exception as error:
        if ours is None:
            raise UnsupportedError(f"its symbolic function failed: {first_line(error)}") from error
        warn(f"the symbolic function of {op} failed, so our lowering is used: {first_line(error)}")
        return ours(g, *args, **kwargs)


def table_entries(table: Mapping[Any, Any]) -> Lowerings:
    found: Lowerings = {}
    for key, translation in table.items():
        op = torch_internals.custom_op_overload(key)
        ops = [getattr(op, name) for name in op.overloads()] if hasattr(op, "overloads") else [op]
        if not all(isinstance(op, OpOverload) for op in ops):
            raise ExportError(
                f"the keys of custom_translation_table are ops such as torch.ops.aten.relu.default, not {key!r}"
            )
        (function, *others) = translation if isinstance(translation, list | tuple) else [translation]
        if others:
            raise ExportError(f"custom_translation_table takes one function for {key}, which may choose by dtype")
        found |= {op.name(): functools.partial(_by_onnxscript, op, function) for op in ops}
    return found


def _by_onnxscript(op: OpOverload, function: Callable[..., Any], g: Builder, *args: Any, **kwargs: Any) -> Any:
    fragment = Fragment(g)
    with internals.onnxscript_recorder(g.opset) as recorder:
        make = internals.onnxscript_value(recorder)
        positional, keywords = pytree.tree_map_only(
            (Tensor, Sym, Number), lambda x: fragment.input(g.tensor(x), make), (args, kwargs)
        )
        try:
            leaves, structure = pytree.tree_flatten(function(*positional, **keywords))
        except Exception as error:
            raise UnsupportedError(f"its translation failed: {first_line(error.__cause__ or error)}") from error
    if not leaves or not all(isinstance(leaf, ir.Value) for leaf in leaves):
        raise UnsupportedError("its translation must return the results of ONNX ops")
    for called in recorder.functions.values():
        fragment.define(f.to_function_proto() for f in (called, *called.function_ir.get_called_functions().values()))
    fragment.add(recorder.nodes)
    return pytree.tree_unflatten(fragment.splice(leaves, lambda: _types(op, args, kwargs)), structure)


def _types(op: OpOverload, args: Any, kwargs: Any) -> list[Like]:
    return open_sized(pytree.tree_leaves(run_without_values(op, args, kwargs)))
