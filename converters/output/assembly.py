"""Turns the builder's graph into an ONNX model, leaving out the nodes that no output needs."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch

import atenforge
from atenforge.converters.errors import ExportError
from atenforge.converters.output.inlining import inline
from atenforge.converters.output.raw_data import ir_tensor, raw_bytes
from atenforge.converters.output.weights import Weight, look_up_tied_tables_by_column, rearranged_weights
from atenforge.ops import Builder, Dim, Like, Sym, Tensor
from atenforge.ops.core.backports import respelled
from atenforge.ops.core.dtypes import ONNX_TYPES
from atenforge.ops.core.edits import Edits
from atenforge.ops.core.liveness import live_nodes, live_values
from atenforge.ops.core.size_names import size_name
from atenforge.ops.core.targets import NATIVE_OPSET
from atenforge.ops.core.tensor import Graph, Node, Origin

# Nodes have metadata from this IR version on. A tool that needs an old opset would refuse it, and skips the metadata.
_MIN_IR_VERSION = 10
ORIGIN_KEYS = ("atenforge.op", "atenforge.module", "atenforge.source")


class Assembled:
    """A finished model, which shares its weights' memory until the file is written."""

    def __init__(
        self, g: Builder, outputs: Sequence[Tensor], output_names: Sequence[str] = (), default_names: Sequence[str] = ()
    ) -> None:
        self._proto, self._weights = _Assembler(g, outputs, output_names, default_names).model()
        self._functions = g.functions

    def to_ir(self) -> ir.Model:
        model = ir.serde.deserialize_model(self._proto)
        for name, weight in self._weights.items():
            value = model.graph.initializers[name]
            value.const_value = _lazily(weight, value) if weight.steps else ir_tensor(weight.compute(), name)
        if self._functions:
            inline(model, self._functions)
        return model

    def to_proto(self) -> onnx.ModelProto:
        """With the nodes and weights that `to_ir` gives, in a fraction of the time."""
        if self._functions:
            return ir.to_proto(self.to_ir())
        proto = copy.deepcopy(self._proto)
        for initializer in proto.graph.initializer:
            initializer.raw_data = raw_bytes(self._weights[initializer.name].compute())
        return proto


def assemble(g: Builder, outputs: Sequence[Tensor]) -> ir.Model:
    return Assembled(g, outputs).to_ir()


def _lazily(weight: Weight, value: ir.Value) -> ir.LazyTensor:
    assert value.dtype is not None and value.shape is not None
    return ir.LazyTensor(lambda: ir_tensor(weight.compute()), value.dtype, value.shape, name=value.name)


def _after_passes(g: Builder) -> Graph:
    """The graph to write. The builder's stays as it was built, but for nodes that none of its outputs needs."""
    edits = Edits(g)
    for graph_pass in (*g.target.passes, look_up_tied_tables_by_column):
        graph_pass(edits)
    return edits.result()


@functools.lru_cache(maxsize=4096)
def _tensor_type(dtype: torch.dtype, *shape: int | str) -> onnx.TypeProto:
    return onnx.helper.make_tensor_type_proto(ONNX_TYPES[dtype], shape)


class _Assembler:
    def __init__(
        self, g: Builder, outputs: Sequence[Tensor], output_names: Sequence[str], default_names: Sequence[str]
    ) -> None:
        if len(output_names) > len(outputs):
            raise ExportError(f"got {len(output_names)} output names, but the model has {len(outputs)} outputs")
        if not outputs:
            raise ExportError("the model returns no tensor")
        g.main.outputs = [g.pack(x) if x.is_complex else x for x in outputs]
        self._g = g
        self._main = _after_passes(g)
        self._live = live_values(self._main, self._main.outputs)
        nodes = list(live_nodes(self._main, self._live))
        self._rearranged = rearranged_weights(nodes, self._main.outputs, may_copy=g.target.copies_tied_weights)
        self._names: dict[Tensor, str] = {}
        self._weights: dict[Tensor, Weight] = {}
        self._domains: set[str] = set()
        self._counter = itertools.count()
        self._dim_names: dict[Sym, str] = {}
        self._taken = {*output_names, *(x.name for x in g.main.inputs)}
        numbered = ["output"] if len(outputs) == 1 else [f"output_{i}" for i in range(len(outputs))]
        defaults = default_names or numbered
        self._output_names = [*output_names, *map(self._unique, defaults[len(output_names) :])]

    def model(self) -> tuple[onnx.ModelProto, dict[str, Weight]]:
        """Its initializers have no data: that is beside it, by their names."""
        model = onnx.ModelProto(producer_name="atenforge")
        model.producer_version = atenforge.__version__
        model.opset_import.add(domain="", version=self._g.opset)
        model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import)
        if self._g.opset >= NATIVE_OPSET:
            model.ir_version = max(model.ir_version, _MIN_IR_VERSION)
        self._write_graph(model.graph, self._main, "main", self._output_names)
        for domain in sorted(self._domains):
            model.opset_import.add(domain=domain, version=self._g.domains.get(domain, 1))
        for x in self._weights:
            model.graph.initializer.add(name=self._names[x], data_type=ONNX_TYPES[x.dtype], dims=map(int, x.shape))
        return model, {self._names[x]: weight for x, weight in self._weights.items()}

    def _write_graph(self, proto: onnx.GraphProto, graph: Graph, name: str, output_names: Sequence[str] = ()) -> None:
        proto.name = name
        for x in graph.inputs:
            self._names[x] = x.name or self._unique(f"state_{next(self._counter)}")
            proto.input.add(name=self._names[x], type=self._type(x))
        nodes = [node for node in graph.nodes if not self._live.isdisjoint(node.outputs)]
        nodes = [node for node in nodes if node.outputs[0] not in self._rearranged]
        outputs = dict(itertools.zip_longest(self._own_outputs(graph, nodes), output_names))
        for node in nodes:
            self._write_node(proto, respelled(node, self._g.opset), outputs)
        for x in outputs:
            proto.output.add(name=self._names[x], type=self._type(x))
        if graph.parent:
            for x in itertools.chain(graph.inputs, *(node.outputs for node in nodes)):
                del self._names[x]

    def _own_outputs(self, graph: Graph, nodes: list[Node]) -> list[Tensor]:
        """An output must be made by a node of its graph, and be no other output. Adds the nodes that this takes."""
        unclaimed = {x for node in nodes for x in node.outputs}
        outputs = []
        for x in graph.outputs:
            output = x
            if x not in unclaimed:
                copy = Node("Identity", [x], {}, Origin())
                output = self._g.value(Like(x.dtype, x.shape), copy)
                copy.outputs = [output]
                # Not at the end: ONNX Runtime starts from the last node, which is the one that waits for the checks.
                makers = (i for i, node in enumerate(nodes) if any(x is y for y in node.outputs))
                nodes.insert(next(makers, -1) + 1, copy)
            unclaimed.discard(x)
            outputs.append(output)
        return outputs

    def _write_node(self, graph: onnx.GraphProto, node: Node, graph_outputs: dict[Tensor, str | None]) -> None:
        domain, _, op = node.op.rpartition("::")
        name = self._unique(f"{node.label or op}_{next(self._counter)}")
        proto = graph.node.add(op_type=op, name=name, input=["" if x is None else self._use(x) for x in node.inputs])
        if domain:
            proto.domain = domain
            self._domains.add(domain)
        for key, value in node.attributes.items():
            self._write_attribute(proto, key, value)
        for position, x in enumerate(node.outputs):
            if position in node.omitted:
                self._names[x] = ""
                proto.output.append("")
                continue
            self._names[x] = graph_outputs.get(x) or (self._unique(f"{name}_{position}") if position else name)
            proto.output.append(self._names[x])
            if x not in graph_outputs:
                graph.value_info.add(name=self._names[x], type=self._type(x))
        for key, text in zip(ORIGIN_KEYS, node.origin, strict=True):
            if text:
                proto.metadata_props.add(key=key, value=text)

    def _write_attribute(self, node: onnx.NodeProto, key: str, value: Any) -> None:
        if isinstance(value, Graph):
            self._write_graph(
                node.attribute.add(name=key, type=onnx.AttributeProto.GRAPH).g, value, f"{node.name}_{key}"
            )
        elif isinstance(value, int):
            node.attribute.add(name=key, type=onnx.AttributeProto.INT, i=value)
        elif isinstance(value, list) and all(isinstance(item, int) for item in value):
            node.attribute.add(name=key, type=onnx.AttributeProto.INTS, ints=value)
        else:
            node.attribute.append(onnx.helper.make_attribute(key, value))

    def _use(self, x: Tensor) -> str:
        if x not in self._names:
            if (constant := self._g.replaceable.get(x, x.constant)) is not None:
                weight, name = Weight(x.name, lambda: constant), x.name
            elif x in self._rearranged:
                weight = self._rearranged[x]
                # Not the weight's own name, or a tool that refits by name would put the wrong layout here.
                name = weight.source and f"{weight.source}.rearranged"
            else:
                raise RuntimeError(f"{x} is used outside the branch or loop that computes it")
            self._names[x] = self._unique(name or f"constant_{next(self._counter)}")
            self._weights[x] = weight
        return self._names[x]

    def _type(self, x: Tensor) -> onnx.TypeProto:
        return _tensor_type(x.dtype, *map(self._dim, x.shape))

    def _dim(self, size: Dim) -> int | str:
        if isinstance(size, int):
            return size
        if size not in self._dim_names:
            name = size_name(size) or f"size_{len(self._dim_names)}"
            while name in self._g.sizes.named and self._g.sizes.named[name] is not size:
                name += "_"
            self._dim_names[size] = name
        return self._dim_names[size]

    def _unique(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
