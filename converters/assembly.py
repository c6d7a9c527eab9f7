"""Turns the builder's graph into an ONNX model, leaving out the nodes that no output needs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir
from onnx_ir.tensor_adapters import TorchTensor

import atenforge
from atenforge.converters.errors import ExportError
from atenforge.ops import Builder, Dim, Like, Sym, Tensor
from atenforge.ops.core.dtypes import ONNX_TYPES
from atenforge.ops.core.tensor import Graph, Node, Origin

# The lowest that has opsets 18 to 23's types and node metadata.
_IR_VERSION = 10
ORIGIN_KEYS = ("atenforge.op", "atenforge.module", "atenforge.source")


def assemble(g: Builder, outputs: Sequence[Tensor], output_names: Sequence[str] = ()) -> ir.Model:
    if len(output_names) > len(outputs):
        raise ExportError(f"got {len(output_names)} output names, but the model has {len(outputs)} outputs")
    if not outputs:
        raise ExportError("the model returns no tensor")
    g.origin = Origin()
    g.main.outputs = [g.pack(x) if x.is_complex else x for x in outputs]
    graph = _Assembler(g, output_names).main_graph()
    return ir.Model(graph, ir_version=_IR_VERSION, producer_name="atenforge", producer_version=atenforge.__version__)


def live_values(g: Builder, outputs: Sequence[Tensor]) -> set[Tensor]:
    live = {part for x in outputs for part in x.parts or [x]}
    _mark(g.main, live)
    return live


def _mark(graph: Graph, live: set[Tensor]) -> None:
    live.update(graph.outputs)
    for node in reversed(graph.nodes):
        if not live.isdisjoint(node.outputs):
            live.update(x for x in node.inputs if x is not None)
            for attribute in node.attributes.values():
                if isinstance(attribute, Graph):
                    _mark(attribute, live)


class _Assembler:
    def __init__(self, g: Builder, output_names: Sequence[str]) -> None:
        self._g = g
        self._live: set[Tensor] = set()
        self._values: dict[Tensor, ir.Value] = {}
        self._initializers: list[ir.Value] = []
        self._counter = itertools.count()
        self._dim_names: dict[Sym, ir.SymbolicDim] = {}
        self._taken = {*output_names, *(x.name for x in g.main.inputs)}
        count = len(g.main.outputs)
        defaults = ["output"] if count == 1 else [f"output_{i}" for i in range(count)]
        self._output_names = [*output_names, *map(self._unique, defaults[len(output_names) :])]

    def main_graph(self) -> ir.Graph:
        _mark(self._g.main, self._live)
        graph = self._graph(self._g.main, "main")
        for value, name in zip(graph.outputs, self._output_names, strict=True):
            value.name = name
        for value in self._initializers:
            graph.register_initializer(value)
        graph.opset_imports[""] = self._g.opset
        return graph

    def _graph(self, graph: Graph, name: str) -> ir.Graph:
        inputs = [self._define(x, x.name or self._unique(f"state_{next(self._counter)}")) for x in graph.inputs]
        nodes = [node for node in graph.nodes if not self._live.isdisjoint(node.outputs)]
        # An output must be made by a node of this graph, and be no other output.
        unclaimed = {x for node in nodes for x in node.outputs}
        outputs = []
        for x in graph.outputs:
            output = x
            if x not in unclaimed:
                nodes.append(Node("Identity", [x], {}, Origin()))
                output = self._g.value(Like(x.dtype, x.shape), nodes[-1])
                nodes[-1].outputs = [output]
            unclaimed.discard(x)
            outputs.append(output)
        converted = [self._node(node) for node in nodes]
        result = ir.Graph(inputs, [self._values[x] for x in outputs], nodes=converted, name=name)
        if graph.parent:
            for x in itertools.chain(graph.inputs, *(node.outputs for node in nodes)):
                del self._values[x]
        return result

    def _node(self, node: Node) -> ir.Node:
        name = self._unique(f"{node.label or node.op}_{next(self._counter)}")
        inputs = [None if x is None else self._use(x) for x in node.inputs]
        attributes = [self._attribute(name, key, value) for key, value in node.attributes.items()]
        outputs = [self._define(x, self._unique(f"{name}_{i}") if i else name) for i, x in enumerate(node.outputs)]
        metadata = {key: text for key, text in zip(ORIGIN_KEYS, node.origin, strict=True) if text}
        return ir.Node("", node.op, inputs, attributes, outputs=outputs, name=name, metadata_props=metadata)

    def _attribute(self, node_name: str, key: str, value: Any) -> ir.Attr:
        if isinstance(value, Graph):
            return ir.AttrGraph(key, self._graph(value, f"{node_name}_{key}"))
        return ir.AttrInt64s(key, []) if value == [] else ir.convenience.convert_attribute(key, value)

    def _use(self, x: Tensor) -> ir.Value:
        if x not in self._values:
            if x.constant is None:
                raise RuntimeError(f"{x} is used outside the branch or loop that computes it")
            name = self._unique(x.name or f"constant_{next(self._counter)}")
            value = self._define(x, name)
            value.const_value = TorchTensor(x.constant, name)  # Shares the memory until the file is written.
            self._initializers.append(value)
        return self._values[x]

    def _define(self, x: Tensor, name: str) -> ir.Value:
        tensor_type = ir.TensorType(ir.DataType(ONNX_TYPES[x.dtype]))
        value = self._values[x] = ir.Value(name=name, type=tensor_type, shape=ir.Shape([*map(self._dim, x.shape)]))
        return value

    def _dim(self, size: Dim) -> int | ir.SymbolicDim:
        if isinstance(size, int):
            return size
        if size not in self._dim_names:
            atom = size.atom
            name = atom.label if atom and atom.kind == "input" else f"size_{len(self._dim_names)}"
            while name in self._g.sizes.named and self._g.sizes.named[name] is not size:
                name += "_"
            self._dim_names[size] = ir.SymbolicDim(name)
        return self._dim_names[size]

    def _unique(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
