"""`atenforge.translation_table`: our lowerings, in the form that `torch.onnx.export` calls."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import onnx_ir as ir
import torch

from atenforge.converters.engine import aliasing, schemas
from atenforge.converters.engine.interpreter import Interpreter
from atenforge.converters.engine.torch_internals import OpOverload, composite, find_overload, onnx_tracer, schema
from atenforge.converters.engine.variables import map_nested
from atenforge.converters.output.assembly import assemble
from atenforge.ops import Builder, Tensor, UnsupportedError
from atenforge.ops.core.dtypes import TORCH_TYPES
from atenforge.ops.core.registry import lowerings
from atenforge.ops.core.targets import OPSETS
from atenforge.ops.runtimes.choice import parse_target

_DTYPES = TORCH_TYPES | {ir.DataType.COMPLEX64: torch.complex64, ir.DataType.COMPLEX128: torch.complex128}
# Their ops take or give values that are several of ONNX's, which torch can't pass from one translation to the next.
_WITH_COMPOUNDS = ("atenforge.ops.quantized_tensors.", "atenforge.ops.sparse.")


def translation_table(*, runtime: str = "onnxruntime") -> dict[Any, Callable[..., Any]]:
    """For `torch.onnx.export(..., custom_translation_table=atenforge.translation_table())`.

    torch never hands a custom table an op with complex inputs, so those stay with its own lowerings.
    """
    parse_target(runtime)
    calls = itertools.count()
    usable = (name for name, x in lowerings().items() if x.function and not x.module.startswith(_WITH_COMPOUNDS))
    ops = map(find_overload, usable)
    return {op: _translator(op, runtime, calls) for op in ops if op is not None and _belongs(op)}


def _belongs(op: OpOverload) -> bool:
    """torch opens up a composite op unless it is listed, and must still do that where the op aliases, has side
    effects or is mostly given complex tensors."""
    returns = schema(op).returns
    if not returns or not all("Tensor" in str(result.type) for result in returns):
        return False
    if any(parameter.written for parameter in schemas.parameters(op)):
        return False
    hidden_effects = torch.Tag.maybe_aliasing_or_mutating in op.tags or op.name() == "aten::instance_norm"
    spectral = op.name().startswith(("aten::fft_", "aten::istft"))
    return not (composite(op) and (aliasing.aliased_parameter(op) or hidden_effects or spectral))


def _translator(op: OpOverload, runtime: str, calls: Iterator[int]) -> Callable[..., Any]:
    def translate(*args, **kwargs):  # type: ignore[no-untyped-def]  # torch would read annotations as ONNX types.
        nodes, opset = onnx_tracer()
        if opset not in OPSETS:
            raise UnsupportedError(f"atenforge's lowerings need an opset from {OPSETS[0]} to {OPSETS[-1]}, not {opset}")
        g, given = Builder(parse_target(runtime, opset)), list[ir.Value]()
        named = dict(zip((p.name for p in schemas.parameters(op)), args, strict=False)) | kwargs
        types = {parameter.name: parameter.type for parameter in schemas.parameters(op)}
        arguments = {name: map_nested(_reader(g, given, types[name]), value) for name, value in named.items()}
        result = Interpreter(g).lower(op, schemas.bind(op, (), arguments)).result
        results = result if isinstance(result, list | tuple) else [result]
        outputs = [g.tensor([], torch.float32) if x is None else x for x in results]
        values = _splice(assemble(g, outputs).graph, given, nodes, f"atenforge_{next(calls)}") if outputs else []
        return values if isinstance(result, list | tuple) else values[0]

    # torch 2.9 holds the call against a signature, and passes over a function whose parameters it can't fill.
    translate.__signature__ = inspect.Signature()  # type: ignore[attr-defined]
    return translate


def _reader(g: Builder, given: list[ir.Value], schema_type: str) -> Callable[[Any], Any]:
    """Undoes what torch's exporter does to an argument of this type."""

    def read(value: Any) -> Any:
        if "ScalarType" in schema_type and value is not None:
            return None if value == -1 else _DTYPES[value]
        if "Layout" in schema_type and value == "torch.strided":
            return None
        if not isinstance(value, ir.Value):
            return value
        if value.dtype is None or value.shape is None:
            raise UnsupportedError(f"torch's exporter gave no type for {value.name}")
        given.append(value)
        shape = [
            size if isinstance(size, int) else size.value or f"{value.name}_{i}" for i, size in enumerate(value.shape)
        ]
        tensor: Tensor = g.input(f"input_{len(given)}", _DTYPES[value.dtype], shape)
        return tensor if "Tensor" in schema_type else g.item(tensor)

    return read


def _splice(graph: ir.Graph, inputs: Sequence[ir.Value], nodes: list[ir.Node], prefix: str) -> list[ir.Value]:
    """Moves the nodes of `graph` to `nodes`, reading `inputs` in place of the graph's own."""
    for value in graph.initializers.values():
        assert value.const_value is not None
        nodes.append(ir.node("Constant", [], {"value": value.const_value}))
        nodes[-1].outputs[0].name = f"{prefix}_{value.name}"
        value.replace_all_uses_with(nodes[-1].outputs[0])
    for own, outer in zip(graph.inputs, inputs, strict=True):
        own.replace_all_uses_with(outer)
    inner = [value for subgraph in graph.subgraphs() for value in subgraph.inputs]
    for node in graph.all_nodes():
        node.name = f"{prefix}_{node.name}"
        inner += node.outputs
    for value in inner:
        value.name = f"{prefix}_{value.name}"
        # Our names for derived sizes start afresh with each call, so they would claim false equalities.
        value.shape = value.shape and ir.Shape([size if isinstance(size, int) else None for size in value.shape])
    outputs, moved = list(graph.outputs), list(graph)
    graph.outputs.clear()
    graph.remove(moved)
    nodes += moved
    return outputs
